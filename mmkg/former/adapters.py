"""Which of the towers' weights learn, and how: through `peft`."""

from typing import Any

import torch
from torch import Tensor, nn

from mmkg.encoders.source import hub_offline
from mmkg.errors import InputError
from mmkg.former.block import Block
from mmkg.former.settings import FormerSettings

ADAPTED = ("query", "value")


# peft imports bitsandbytes if it is installed, which asks the hub for a kernel on some CPUs.
@hub_offline()
def adapt(towers: nn.Module, settings: FormerSettings) -> Any:
    """The towers, with an adapter on each layer's query and value maps and all else frozen."""
    kind = settings.adapter
    towers.requires_grad_(kind == "full")
    if kind in ("full", "none"):
        return towers
    from peft import LoraConfig, get_peft_model

    if kind == "qlora":
        _quantise(towers)
    config = LoraConfig(
        r=settings.adapter_rank,
        lora_alpha=settings.adapter_alpha,
        target_modules=list(ADAPTED),
        init_lora_weights="gaussian",
        use_rslora=kind == "rslora",
        use_dora=kind == "dora",
    )
    adapted = get_peft_model(towers, config)
    for name, parameter in adapted.named_parameters():
        if kind == "lora-fa" and "lora_A" in name:
            parameter.requires_grad_(False)
    return adapted


def tower_optimizer(
    towers: Any, settings: FormerSettings, rate: float
) -> torch.optim.Optimizer | None:
    """`rate` is for adapters. Pretrained weights bear only a lower one."""
    learning = [parameter for parameter in towers.parameters() if parameter.requires_grad]
    if not learning:
        return None
    if settings.adapter == "lora-fa":
        from peft.optimizers import create_lorafa_optimizer

        return create_lorafa_optimizer(towers, lr=rate)
    rate = settings.backbone_learning_rate if settings.adapter == "full" else rate
    return torch.optim.AdamW(learning, rate, fused=True)


def squared_updates(towers: nn.Module) -> Tensor:
    """The sum of ||B A||_F^2 over the adapters, R-MKG's equation 10."""
    layers: list[Any] = [module for module in towers.modules() if hasattr(module, "lora_B")]
    pairs = ((layer.lora_A["default"].weight, layer.lora_B["default"].weight) for layer in layers)
    # trace(B^T B A A^T), which never forms the full update.
    return sum((((b.T @ b) * (a @ a.T)).sum() for a, b in pairs), torch.zeros(()))


def _quantise(towers: Any) -> None:
    try:
        from bitsandbytes.nn import Linear4bit, Params4bit
    except ImportError:
        raise InputError(
            "The adapter qlora needs bitsandbytes. Install mmkg with its extra 'qlora'."
        ) from None

    def load_packed(layer: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        """bitsandbytes saves the scales beside a weight, but does not read them back."""
        name = f"{prefix}weight"
        if name in state:
            scales = {key: state.pop(key) for key in list(state) if key.startswith(f"{name}.")}
            layer.weight = Params4bit.from_prequantized(
                state[name].clone(), scales, device=layer.weight.device, module=layer
            )

    for block in [module for module in towers.modules() if isinstance(module, Block)]:
        for name, dense in list(block.named_children()):
            if isinstance(dense, nn.Linear):
                sizes = dense.in_features, dense.out_features
                packed = Linear4bit(*sizes, compute_dtype=torch.float32, quant_type="nf4")
                packed.load_state_dict(dense.state_dict())
                # On such CPUs it would repack the weights for inference, and then fail to train.
                packed.support_avx512bf16_for_cpu = False
                packed.register_load_state_dict_pre_hook(load_packed)
                setattr(block, name, packed.requires_grad_(False).to("cpu"))
    # Without this, peft takes the layers for dense ones.
    towers.is_loaded_in_4bit = True
