"""What keeps a user's evidence true to its run: copies, checks, and a test of its output."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from mmkg.errors import InputError, first_line
from mmkg.rerank.context import Context
from mmkg.rerank.evidence import Evidence, inputs_of
from mmkg.rerank.kinds.scorer import ScorerEvidence
from mmkg.rerank.queries import Queries
from mmkg.runtime.tensors import prefixed, sampled, under

PROBES = 32


@dataclass(frozen=True)
class OwnEvidence:
    """What a run's record says of a user's class."""

    class_name: str
    columns: list[str]


def require_evidence(own: Iterable[object]) -> None:
    taken = {"embedding", "direct"}
    for kind in own:
        if not isinstance(kind, Evidence):
            raise InputError(f"Evidence is a kind's name or an instance of Evidence, not {kind!r}.")
        if kind.name in taken or not kind.name.isidentifier():
            raise InputError(f"The name {kind.name!r} is taken or no identifier. Choose another.")
        taken.add(kind.name)
        usual = ScorerEvidence.forward, ScorerEvidence.columns
        if isinstance(kind, ScorerEvidence) and (type(kind).forward, kind.columns) != usual:
            raise InputError(f"{kind.name} is a ScorerEvidence, which defines only logits.")


def copied(kind: Evidence, context: Context) -> Evidence:
    """A copy on this `context`. The original may serve another run, on other facts."""
    # Tensors that carry a gradient's history cannot be copied as they are.
    tensors = (x for part in kind.modules() for x in _attributes(part).values() if not x.is_leaf)
    memo: dict[int, object] = {id(x): x.detach().clone() for x in tensors}
    memo |= {id(kind.context): context} if "context" in vars(kind) else {}
    try:
        other = copy.deepcopy(kind, memo)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"{kind.name} must survive copy.deepcopy: {first_line(error)}.") from error
    other.attach(context)
    return other


def extra_state(kind: Evidence) -> dict[str, Tensor]:
    """What a run keeps beside the state dict: plain tensor attributes, and a sample of output."""
    flat = kind.context.flat
    edges = sampled(torch.arange(flat.num_edges), PROBES)
    (entity, answer), relation = flat.edge_index.cpu()[:, edges], flat.edge_type.cpu()[edges]
    output = inputs_of(kind, Queries(entity, relation), answer.expand(len(edges), -1))
    return prefixed("attributes", _attributes(kind)) | {"output": output}


def load_extra_state(kind: Evidence, stored: Mapping[str, Tensor]) -> None:
    """Refuses a module that then gives other numbers than those on which the mixer was fitted."""
    now = _attributes(kind)
    for name, x in under("attributes", stored).items():
        setattr(kind, name, x.to(now[name].device) if name in now else x)
    found, wanted = extra_state(kind)["output"], stored["output"]
    if found.shape != wanted.shape or not torch.allclose(found, wanted, rtol=0.01, atol=0.001):
        raise InputError(
            f"The evidence {kind.name} gives other numbers than those that the run was fitted on. "
            "Build it with the same arguments, draw nothing at random in forward, and keep what "
            "fit draws or learns in tensors."
        )


def _attributes(module: torch.nn.Module) -> dict[str, Tensor]:
    return {name: x for name, x in vars(module).items() if isinstance(x, Tensor)}
