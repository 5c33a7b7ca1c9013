"""Frozen picture encoders."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from PIL.Image import Image
from torch import Tensor, nn

from mmkg.encoders.backends import layers_of, load_open_clip, load_pretrained, load_transformer
from mmkg.encoders.cache import Features
from mmkg.encoders.pictures import on_white_square
from mmkg.encoders.source import ModelSource, loading
from mmkg.runtime.products import frozen_layers

# Pictures to pooled vectors [B, D] and the middle layer's patch tokens [B, width, rows, columns].
Network = Callable[[list[Image]], tuple[Tensor, Tensor]]
# Those whose vector is their last class token, and whose patches stay in their places.
PLAIN_VITS = (
    *("vit", "vit_msn", "deit", "flava_image_model"),
    *("dinov2", "dinov2_with_registers", "dinov3_vit"),
)


class ImageEncoder:
    """Pictures to a pooled unit vector and a `grid` x `grid` map of regions, in one pass.

    The pooled vector says what a photo shows. The regions average the middle layer's patch tokens,
    which still know shapes and where they are. Without `layers`, both average the patch
    embeddings themselves. The weights load at the first call.

    The same pass gives the tokens that enter the `top` layers, from which MKGformer goes on: the
    class token, and the patches averaged into `token_grid` x `token_grid` (0 keeps them all).
    A CLIP tower that is no ViT has no such tokens, and its regions are of its last stage but one.

    Pictures are padded to a square and seen whole. With `crop`, a processor that is configured to
    cut off the borders, as DINOv2's is, does so.
    """

    def __init__(
        self,
        name: str,
        grid: int = 2,
        device: str = "cpu",
        layers: bool = True,
        top: int = 3,
        token_grid: int = 2,
        *,
        revision: str | None = None,
        crop: bool = False,
    ) -> None:
        self.source = ModelSource.find(name, revision)
        self.crop = crop
        self.grid = grid
        self.device = device
        self.identity = f"image 2 {self.source.revision} {grid} {top} {token_grid}"
        self.identity += " no layers" * (not layers) + " whole" * (
            not crop and not self.source.open_clip
        )
        self.layers, self.top, self.token_grid = layers, top, token_grid
        self._entering: list[Tensor] = []

    def __call__(self, pictures: Sequence[Image]) -> Features:
        network = self._network
        with frozen_layers():
            pooled, patches = network([on_white_square(picture) for picture in pictures])
        # Unit tokens, or the few of huge norm that every ViT has would be all a region says.
        regions = F.adaptive_avg_pool2d(F.normalize(patches.cpu()), self.grid)
        features = {"pooled": F.normalize(pooled.cpu()), "regions": regions.flatten(2).mT}
        if self._entering:
            features["tokens"] = self._pooled_tokens(self._entering.pop().cpu(), patches.shape[2:])
        return features

    def _pooled_tokens(self, tokens: Tensor, shape: torch.Size) -> Tensor:
        leading, patches = tokens.tensor_split([-shape.numel()], 1)
        if self.token_grid:
            grid = F.adaptive_avg_pool2d(patches.mT.unflatten(2, shape), self.token_grid)
            patches = grid.flatten(2).mT
        return torch.cat([leading[:, :1], patches], 1)

    def _listen_below_the_top(self, layers: Sequence[nn.Module]) -> None:
        first = layers[-self.top :][0]
        first.register_forward_pre_hook(lambda _, inputs: self._entering.append(inputs[0]))

    @cached_property
    def _network(self) -> Network:
        with loading(self.source.name):
            return self._clip_tower() if self.source.open_clip else self._transformer()

    def _clip_tower(self) -> Network:
        model, transform = load_open_clip(self.source)
        tower = model.visual.to(self.device)
        trunk, middle = getattr(tower, "trunk", tower), -2
        if hasattr(trunk, "transformer") or (
            hasattr(trunk, "blocks") and hasattr(trunk, "num_prefix_tokens")
        ):
            blocks = layers_of(tower)
            self._listen_below_the_top(blocks)
            middle = (len(blocks) - 1) // 2
        elif not self.layers:
            raise ValueError("pretrained_layers=false needs a ViT")

        def forward(pictures: list[Image]) -> tuple[Tensor, Tensor]:
            pixels = torch.stack([transform(picture) for picture in pictures]).to(self.device)
            if not self.layers:
                return _embedded_patches(tower, pixels)
            output = tower.forward_intermediates(pixels, indices=[middle])
            return output["image_features"], output["image_intermediates"][0]

        return forward

    def _transformer(self) -> Network:
        from transformers import AutoImageProcessor

        model = load_transformer(self.source, "image").to(self.device)
        if model.config.model_type not in PLAIN_VITS:
            raise ValueError("it is not a plain ViT (CLIP and SigLIP go by their hf-hub: names)")
        self._listen_below_the_top(layers_of(model))
        self.source.fetch("*processor_config.json")
        processor = load_pretrained(AutoImageProcessor, self.source)
        if not self.crop and getattr(processor, "do_center_crop", False):
            processor = load_pretrained(
                AutoImageProcessor, self.source, size=dict(processor.crop_size)
            )

        def forward(pictures: list[Image]) -> tuple[Tensor, Tensor]:
            pixels = processor(pictures, return_tensors="pt")["pixel_values"].to(self.device)
            if not self.layers:
                return _embedded_patches(model, pixels)
            output = model(pixel_values=pixels, output_hidden_states=True)
            side = pixels.size(-1) // model.config.patch_size
            tokens = output.hidden_states[len(output.hidden_states) // 2][:, -side * side :]
            return output.last_hidden_state[:, 0], tokens.transpose(1, 2).unflatten(2, (side, side))

        return forward


def _embedded_patches(model: nn.Module, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Every ViT cuts and embeds its patches with its first convolution."""
    patches = next(part for part in model.modules() if isinstance(part, nn.Conv2d))(pixels)
    return patches.mean((2, 3)), patches
