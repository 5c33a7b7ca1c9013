"""Everything that is chosen for a training, from the recipe, the graph and the user."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn

from mmkg.errors import InputError, did_you_mean
from mmkg.former import FormerSettings
from mmkg.graph.dataset import Dataset
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.graph.modalities import MODALITIES, available_modalities
from mmkg.models.recipes import CUSTOM, FORMER, Recipe, find_recipe, sized_settings
from mmkg.models.sizing import SHORTLIST_GROWTH, usual_folds, usual_width
from mmkg.rerank import Evidence
from mmkg.rerank.own_evidence import require_evidence
from mmkg.rerank.settings import QUICK_EVIDENCE
from mmkg.runs.checkpoints import Checkpoints
from mmkg.runs.fingerprint import Fingerprint
from mmkg.runs.folder import RunFolder
from mmkg.runs.settings import GROUPS, RunSettings
from mmkg.runtime.console import name_of
from mmkg.settings import unknown_setting, unmet
from mmkg.tasks.sharding import is_sharded
from mmkg.training.callbacks import Callback
from mmkg.training.link_predictor import LinkPredictor, as_link_predictor
from mmkg.training.objective import Loss
from mmkg.training.settings import TrainingSettings

# The default model infers the relation without the towers, which then need few steps.
ANALOGY_MODELS = {
    "default": FORMER | {"batch_size": 32, "max_steps": 100},
    "r-mkg": FORMER | {"batch_size": 32, "max_steps": 3000, "validation_facts": 512},
}
LINK_PREFIX = "link_"
_SOURCES = {
    "text": "give entities a name or a description in entities.csv",
    "image": "put readable pictures at images/<id>.jpg, or name them in entities.csv",
    "number": "add numeric columns to entities.csv",
    "vector": "add a file vectors.csv, with an id and numbers in each row",
}


@dataclass(frozen=True)
class Plan:
    """`module`, `loss`, `evidence` and `callbacks` are a user's own."""

    name: str
    modalities: list[str]
    settings: RunSettings
    unread: frozenset[str]
    """The settings that have no effect on this model."""
    module: LinkPredictor | None = None
    loss: Loss | None = None
    evidence: tuple[Evidence, ...] = ()
    callbacks: tuple[Callback, ...] = ()
    is_sharded: bool = False

    @classmethod
    def make(
        cls,
        graph: KnowledgeGraph,
        model: str | nn.Module,
        modalities: str | Collection[str] | None,
        changes: Mapping[str, Any],
        defaults: Mapping[str, Any] = {},
        is_quick: bool = False,
    ) -> "Plan":
        """The user's `changes` outrank `defaults`, those the recipe's settings, and those the sized
        ones. A change that nothing would read is refused. A default model that `is_quick` is not
        widened, and has no folds and a plainer second stage."""
        changes, loss, evidence = split_modules(changes)
        if isinstance(model, str):
            name, recipe, module = model, find_recipe(model), None
            parts = ["former" if recipe.is_former else "model", "rerank"]
        else:
            name, recipe, module, parts = CUSTOM, Recipe(), as_link_predictor(model), ["rerank"]
        used = choose_modalities(graph, modalities, recipe.modalities) or ["structure"]
        if foreign := [modality for modality in used if modality not in recipe.reads]:
            raise InputError(
                f"The model {name} does not read the modality {foreign[0]!r}. It takes "
                f"{', '.join(recipe.reads)}."
            )
        usual = {**recipe.settings, **defaults, **({"rerank": True} if evidence else {})}
        own = _grouped(parts, usual | changes)
        reads_edges = module.reads_edges if module else own.model and own.model.graph_layers
        reads_all = bool(reads_edges) and not own.training.neighbours
        kind = reads_all, used != ["structure"], own.model.scorer if own.model else ""
        sized = sized_settings(graph.num_nodes, len(graph.facts), *kind)
        if name == "default" and own.model and not is_quick:
            sized |= usual_width(graph, own.model, own.training.time_limit)
            is_off = "mixer_folds" in changes and not own.rerank.mixer_folds
            # Evidence of a user's own may have learned from all training facts before it came.
            sized["mixer_folds"] = 0 if evidence or is_off else usual_folds(graph)
        if name == "default":
            sized |= (
                {"evidence": QUICK_EVIDENCE} if is_quick else {"shortlist_growth": SHORTLIST_GROWTH}
            )
        usual = getattr(graph, "encoded_with", {}) | sized | usual
        unread = _without_a_hook(module) if module else recipe.unread(own.model, used)
        usual |= dict.fromkeys(unread, 0) if module else {}
        plan = cls._checked(name, used, _grouped(parts, usual), changes, unread)
        if evidence and not plan.settings.rerank.rerank:
            raise InputError("Evidence needs a second stage. Leave out rerank=False.")
        return replace(plan, module=module, loss=loss, evidence=evidence)

    def sharded(self, graph: KnowledgeGraph) -> "Plan":
        """For processes that train together, with the entity table spread over them if it may."""
        what = self.name, self.modalities, self.settings, bool(self.evidence)
        return replace(self, is_sharded=is_sharded(graph.num_nodes, *what))

    @classmethod
    def for_analogies(
        cls,
        graph: KnowledgeGraph,
        model: str,
        modalities: str | Collection[str] | None,
        changes: Mapping[str, Any],
    ) -> "Plan":
        """Changes that start with `LINK_PREFIX` are left to the link predictor's own plan."""
        if model not in ANALOGY_MODELS:
            listed = f" The models are: {', '.join(ANALOGY_MODELS)}."
            hint = did_you_mean(str(model), ANALOGY_MODELS) or listed
            raise InputError(f"There is no analogy model {model!r}.{hint}")
        own = {
            k: v for k, v in changes.items() if model != "default" or not k.startswith(LINK_PREFIX)
        }
        usual = _grouped(
            ["former", "analogy"], getattr(graph, "encoded_with", {}) | ANALOGY_MODELS[model]
        )
        of_links = find_recipe("mkgformer").unread(None, []) | {
            "check_memory": "",
            "shard": "",
            "false_weight": "",
        }
        unread = {k: need for k, need in of_links.items() if k not in FormerSettings.model_fields}
        unread |= unmet(("name_encoder", model == "default", "--model default"))
        return cls._checked(model, choose_modalities(graph, modalities), usual, own, unread)

    @classmethod
    def _checked(
        cls,
        name: str,
        modalities: list[str],
        usual: RunSettings,
        changes: Mapping[str, Any],
        unread: Mapping[str, str],
    ) -> "Plan":
        """`unread` are settings that this model does not read, each with what it would need."""
        known = [key for kind in GROUPS.values() for key in kind.model_fields]
        settings = usual.updated(changes)
        unread = {k: need for _, g in settings if g for k, need in g.unread().items()} | {**unread}
        before, after = usual.flat(), settings.flat()
        for key in changes:
            if key.removeprefix(LINK_PREFIX) not in known:
                raise unknown_setting(key, known)
            # A value that changes nothing passes, so that a run's own settings can be given again.
            if key not in after or (key in unread and before[key] != after[key]):
                cure = f"It needs {unread[key]}" if key in after and unread[key] else "Leave it out"
                if settings.analogy and name == "default":
                    cure += f", or give it to the link predictor as {LINK_PREFIX}{key}"
                raise InputError(f"The model {name} does not read the setting {key}. {cure}.")
        return cls(name, modalities, settings, frozenset(unread))

    @property
    def training(self) -> TrainingSettings:
        return self.settings.training

    @property
    def first_stage_share(self) -> float:
        """Of the time limit. The second stage needs more if it has a scorer of its own to train."""
        if not self.settings.rerank.rerank:
            return 0.98
        has_scorer = "features" in self.settings.rerank.kinds and self.modalities != ["structure"]
        return 0.55 if has_scorer else 0.7

    def checkpoints(
        self,
        folder: RunFolder | None,
        resume: bool,
        data: Dataset,
        stage: str = "",
        questions: Mapping[str, Tensor] = {},
    ) -> Checkpoints | None:
        """They hold the first stage only, so the second may change between resumptions."""
        if folder is None:
            return None
        free = self.unread | dict(self.settings.rerank).keys() | {"name_encoder"}
        fixed = {key: value for key, value in self.settings.flat().items() if key not in free}
        fixed |= {"task": "analogies"} if self.settings.analogy else {"model": self.name}
        fixed |= {"modalities": self.modalities, "loss": name_of(self.loss) or fixed["loss"]}
        return Checkpoints(
            folder, Fingerprint(data, self.modalities, questions), fixed, resume, stage
        )

    def updated(self, changes: Mapping[str, Any]) -> "Plan":
        return replace(self, settings=self.settings.updated(changes))

    def within(self, share: float) -> "Plan":
        """With this share of the time limit."""
        return self.updated({"time_limit": self.training.within(share).time_limit})


def split_modules(
    changes: Mapping[str, Any],
) -> tuple[dict[str, Any], Loss | None, tuple[Evidence, ...]]:
    """The settings proper; a function that is given as `loss`; modules given as `evidence`."""
    rest, listed = dict(changes), changes.get("evidence", "")
    loss = rest.pop("loss") if callable(rest.get("loss")) else None
    if isinstance(loss, nn.Module) and any(w.requires_grad for w in loss.parameters()):
        raise InputError("Nothing would train the weights of this loss. Put them in the model.")
    if isinstance(listed, str):
        return rest, loss, ()
    del rest["evidence"]
    listed = list(listed) if isinstance(listed, list | tuple | nn.ModuleList) else [listed]
    own = tuple(kind for kind in listed if not isinstance(kind, str))
    if len(own) < len(listed) or not own:
        rest["evidence"] = ",".join(kind for kind in listed if isinstance(kind, str))
    require_evidence(own)
    return rest, loss, own


def _without_a_hook(module: LinkPredictor) -> dict[str, str]:
    def has(hook: str) -> bool:
        return getattr(getattr(module, hook), "__func__", None) is not getattr(LinkPredictor, hook)

    return unmet(
        ("n3", has("penalty"), "a method penalty"),
        ("relation_weight", has("score_relations"), "a method score_relations"),
        ("neighbours", module.hops, "an attribute hops"),
    )


def _grouped(parts: Collection[str], values: Mapping[str, Any]) -> RunSettings:
    names = "encoders", "training", *parts
    return RunSettings(**{name: GROUPS[name]().updated(values) for name in names})  # type: ignore[arg-type]


def choose_modalities(
    graph: KnowledgeGraph, asked: str | Collection[str] | None, usual: Collection[str] = MODALITIES
) -> list[str]:
    """Those asked for, which the data must have; by default, the usual ones that it has."""
    available = available_modalities(graph)
    if asked is None:
        return [modality for modality in usual if modality in available]
    words = [
        word.strip().lower() for word in (asked.split(",") if isinstance(asked, str) else asked)
    ]
    for word in words or [""]:
        if word not in MODALITIES:
            hint = did_you_mean(word, MODALITIES) or f" Choose among {', '.join(MODALITIES)}."
            raise InputError(f"There is no modality {word!r}.{hint}")
        if word not in available:
            raise InputError(
                f"No entity has the modality {word!r}. Leave it out of --modalities, or "
                f"{_SOURCES[word]}."
            )
    return [modality for modality in MODALITIES if modality in words]
