import copy

import pytest
import torch
import transformers

import mmkg
from mmkg.encoders.attach import EncoderSettings
from mmkg.encoders.image import ImageEncoder
from mmkg.former import CueLayer, Former, FormerSettings, PromptInput
from mmkg.former.adapters import squared_updates
from mmkg.former.backbones import JointEncoder, Pictures, Text
from mmkg.former.block import key_bias
from mmkg.former.pretrained import load_towers
from mmkg.former.towers import NO_WORD
from tests.graphs import drawing
from tests.towers import save_tiny_flava

BACKBONES = ("mkgformer", "flava", "vilbert")
LOW_RANK = ("lora", "rslora", "dora", "lora-fa")


def former(tiny, awake=False, **changes):
    """`awake` fills the branches that start at zero, as training would."""
    torch.manual_seed(0)
    towers = load_towers(tiny["text_encoder"], tiny["image_encoder"], 2, joint=False)
    model = Former(towers, 4, FormerSettings(**changes)).eval()
    for name, weights in model.named_parameters():
        if awake and name.startswith("backbone") and not weights.any():
            weights.data.normal_(std=0.1)
    return model


def things(seed, pictured=(True, False, True)):
    generator = torch.Generator().manual_seed(seed)
    words = torch.randint(8, 40, (3, 4), generator=generator)
    words[torch.arange(4) >= torch.tensor([[0], [4], [2]])] = NO_WORD
    token, picture = (torch.randn(*shape, generator=generator) for shape in ((3, 64), (3, 5, 16)))
    return PromptInput(0.05 * token, words, picture, torch.tensor(pictured))


def answer(model, *shown):
    return model.ask_analogy(*(shown or map(things, range(3)))).answer


def test_the_text_tower_computes_what_bert_does(tiny):
    towers = load_towers(tiny["text_encoder"], None, 2, joint=False)
    ids, mask = torch.randint(8, 40, (2, 6)), torch.arange(6) < torch.tensor([[6], [3]])
    x = towers.norm(towers.words(ids) + towers.positions.weight[:6] + towers.segments.weight[0])
    for block in towers.text:
        x = block(x, key_bias(mask)).x
    bert = transformers.BertModel.from_pretrained(tiny["text_encoder"])
    torch.testing.assert_close(x[mask], bert(ids, mask.long()).last_hidden_state[mask])


def test_clips_top_layers_go_on_from_the_cached_tokens():
    names = EncoderSettings()
    towers = load_towers(names.text_encoder, names.image_encoder, 3, joint=False)
    x, wanted = (
        ImageEncoder(names.image_encoder, top=top, token_grid=0)([drawing()])["tokens"]
        for top in (3, 1)
    )
    for block in towers.vision[:2]:
        x = block(x, torch.zeros(1, 1, 1, 50)).x
    torch.testing.assert_close(x, wanted, atol=2e-4, rtol=1e-4)


def test_a_flava_checkpoint_computes_what_its_class_does(tmp_path):
    folder = save_tiny_flava(tmp_path)
    flava, towers = (
        transformers.FlavaModel.from_pretrained(folder),
        load_towers(folder, folder, 2, True),
    )
    ids, pixels = torch.randint(8, 40, (2, 6)), torch.randn(2, 3, 64, 64)
    mask, patches = torch.ones(2, 6, dtype=torch.bool), flava.image_model.embeddings(pixels)
    text = Text(flava.text_model.embeddings(ids), mask, torch.zeros(2, 1, 6, 6))
    pictures = Pictures(torch.arange(2), patches, torch.ones(2, 17, dtype=torch.bool))
    wanted = flava(ids, pixels).multimodal_embeddings[:, -6:]
    torch.testing.assert_close(JointEncoder(towers)(towers, text, pictures), wanted)
    assert ImageEncoder(folder, top=1)([drawing()])["tokens"].shape == (1, 5, 16)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_a_state_depends_on_its_own_pictures_and_not_on_the_batch(tiny, backbone):
    model, shown = former(tiny, awake=True, backbone=backbone), list(map(things, range(3)))
    whole = answer(model, *shown)
    for row in range(3):
        alone = (PromptInput(*(field[row : row + 1] for field in own)) for own in shown)
        torch.testing.assert_close(answer(model, *alone)[0], whole[row], atol=1e-4, rtol=0)
    others = [own._replace(picture=own.picture.flip(2)) for own in shown]
    changed = (answer(model, *others) - whole).abs().amax(1) > 1e-4
    assert changed.tolist() == [True, False, True]


@pytest.mark.parametrize("adapter", LOW_RANK)
def test_an_untrained_adapter_changes_no_output(tiny, adapter):
    torch.testing.assert_close(
        answer(former(tiny, adapter=adapter)), answer(former(tiny, adapter="none"))
    )


def test_qlora_holds_four_bits_a_weight_and_starts_at_the_quantised_model(tiny):
    model = former(tiny, adapter="qlora")
    weight = model.towers.text[0].expand.weight
    assert (weight.dtype, weight.numel()) == (torch.uint8, 64 * 64 // 2)
    with model.towers.disable_adapter():
        without = answer(model)
    torch.testing.assert_close(answer(model), without)
    assert torch.cosine_similarity(without, answer(former(tiny, adapter="none"))).min() > 0.95


@pytest.mark.parametrize(("adapter", "scale"), [("lora", 2), ("rslora", 16 / 8**0.5)])
def test_the_update_is_scaled_and_regularised_as_the_paper_says(tiny, adapter, scale):
    model = former(tiny, adapter=adapter, frobenius=0.5)
    adapted = {name: part for name, part in model.towers.named_modules() if hasattr(part, "lora_B")}
    assert len(adapted) == 2 * (3 + 2)
    assert {name.rpartition(".")[2] for name in adapted} == {"query", "value"}
    layer, x = model.towers.text[0].query, torch.randn(2, 64)
    layer.lora_B["default"].weight.data.normal_()
    update = layer.lora_B["default"].weight @ layer.lora_A["default"].weight
    torch.testing.assert_close(layer(x), layer.base_layer(x) + scale * x @ update.T)
    torch.testing.assert_close(squared_updates(model.towers), update.square().sum())
    torch.testing.assert_close(model.regulariser(), 0.5 * update.square().sum())


def test_cues_follow_the_equations_and_ignore_padding():
    layer, tokens = CueLayer(6, 4, cues=2), torch.randn(1, 3, 6)
    hidden = torch.nn.functional.elu(layer.encoder(tokens[:, :2].mean(1)))
    tokens[:, 2] = torch.nan
    found = layer(tokens, torch.tensor([[True, True, False]]))
    torch.testing.assert_close(found, layer.norm(layer.project(hidden).view(1, 2, 4)))


def test_a_users_mask_token_stays_text(tiny):
    towers = load_towers(tiny["text_encoder"], None, 2, joint=False)
    assert towers.blueprint["special"]["mask"] not in copy.deepcopy(towers).tokenize(["[MASK]"], 8)


def test_mkgformer_predicts_links_and_opens_without_its_encoders(gallery, tiny, tmp_path):
    options = {"model": "mkgformer", "epochs": 15}
    run = mmkg.train(gallery, tmp_path, **options, **tiny)
    tails = run.ranks().query("asked == 'tail'")
    assert (1 / tails["rank"]).mean() > 0.6
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mmkg.models.former_links.load_towers", None)
        assert mmkg.load(tmp_path).evaluate() == run.evaluate()
    assert run.embeddings().shape == (83, 64)

    # Nothing of the answer is in the query: its picture's tokens are read only when it asks.
    graph = copy.copy(run.stages.context.flat)
    asked = [torch.tensor([x]) for x in (run.data.graph.entities["red"], 1)]
    graph.x_image_tokens = torch.randn_like(graph.x_image_tokens)
    scores = run.model.score(run.model.embed(run.model.prepare(graph)), *asked)
    torch.testing.assert_close(scores, run.stages.first_stage(*asked))


def test_only_a_former_takes_an_adapter(grouped):
    with pytest.raises(mmkg.InputError, match="default does not read the setting adapter"):
        mmkg.train(grouped, adapter="dora")
