"""Choosing where to compute."""

import torch

from mmkg.errors import InputError, first_line


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, if it works. By default a CUDA GPU where there is one, else the CPU."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.empty(0, device=name).device
        if device.type not in ("cpu", "cuda"):
            raise RuntimeError("only the CPU and CUDA are supported")
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"The device {str(name)!r} cannot be used: {first_line(error)}. Try --device cpu."
        ) from error
    return device
