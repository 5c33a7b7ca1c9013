"""Using any graph layer, PyG's too, on a graph with typed edges."""

from inspect import Parameter, signature
from weakref import WeakKeyDictionary

from torch import Tensor, nn
from torch_geometric.nn import MessagePassing, Sequential

NOT_FOR_TYPES = ("edge_weight", "edge_attr", "size")
# Reading a signature at every call would show in a small graph's steps.
_SIGNATURES: WeakKeyDictionary[nn.Module, tuple[list[str], list[str]]] = WeakKeyDictionary()


def apply_layer(layer: nn.Module, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
    """Call the layer with as much of the graph as it asks for.

    It gets the types as its argument `edge_type`, or as a required third one. The optional third
    of PyG's layers is for something else: `edge_weight`, `edge_attr` or `size`.
    """
    if layer not in _SIGNATURES:
        _SIGNATURES[layer] = _arguments(layer)
    names, required = _SIGNATURES[layer]
    third = required[2] if len(required) > 2 else None
    if "edge_type" in names and third != "edge_type":
        return layer(x, edge_index, edge_type=edge_type)
    is_pygs = type(layer).__module__.startswith("torch_geometric.")
    if third and not (is_pygs and third in NOT_FOR_TYPES):
        return layer(x, edge_index, edge_type)
    return layer(x, edge_index) if len(required) > 1 or "edge_index" in names else layer(x)


def _arguments(layer: nn.Module) -> tuple[list[str], list[str]]:
    """The names of all its arguments, and of those that are positional and required."""
    layer = getattr(layer, "_orig_mod", layer)  # torch.compile hides the signature.
    if isinstance(layer, Sequential):
        return [*layer.signature.param_dict], [*layer.signature.param_dict]
    # A `forward(*args)` hands them on to its base class's, if there is one.
    inherited = (vars(base).get("forward") for base in type(layer).__mro__[1:])
    for forward in (layer.forward, *(own.__get__(layer) for own in inherited if own)):
        found = signature(forward).parameters
        if all(own.kind is not Parameter.VAR_POSITIONAL for own in found.values()):
            positional = [own for own in found.values() if own.kind < Parameter.KEYWORD_ONLY]
            return [*found], [own.name for own in positional if own.default is Parameter.empty]
    return [], ["x", "edge_index", "edge_type"]


def count_hops(module: nn.Module) -> int:
    """How many edges away it reads: its own `hops`, or else those of the PyG layers in it."""
    if hasattr(module, "hops"):
        return int(module.hops)  # type: ignore[arg-type]
    if isinstance(module, MessagePassing):
        # Such as SGConv and GatedGraphConv, which propagate several times.
        return int(getattr(module, "K", getattr(module, "num_layers", 1)))
    return sum(map(count_hops, module.children()))


def switch_off_caches(model: nn.Module) -> None:
    """With `cached=True` a layer keeps the first edges that it saw, and so would read the answers
    that each later step hides."""
    for layer in model.modules():
        if isinstance(layer, MessagePassing) and getattr(layer, "cached", False):
            layer.cached = False
            vars(layer).update({name: None for name in vars(layer) if name.startswith("_cached_")})
