"""What the second stage learns, and the form in which a run keeps it."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from mmkg import rerank
from mmkg.errors import InputError, loading_weights
from mmkg.paths import Rules
from mmkg.rerank import Context, Evidence, Mixer
from mmkg.rerank.kinds.lstm import conv_scorer
from mmkg.rerank.kinds.path_vector import PathVectorEvidence
from mmkg.rerank.kinds.scorer import FirstStage
from mmkg.rerank.mixer_choice import MixerChoice
from mmkg.rerank.own_evidence import OwnEvidence, copied, extra_state, load_extra_state
from mmkg.rerank.settings import RerankSettings
from mmkg.runtime.device import seeded
from mmkg.runtime.tensors import prefixed, under

RULE_ARRAYS = ("keys", "support", "predicted")


@dataclass(frozen=True)
class SecondStageRecord:
    """`choices` and `inputs` are for queries that ask for "entities" and for "relations"."""

    hops: int
    choices: dict[str, MixerChoice] = field(default_factory=dict)
    inputs: dict[str, list[str]] = field(default_factory=dict)
    """The columns of each mixer, unless mixing did not help."""
    own_evidence: dict[str, OwnEvidence] = field(default_factory=dict)
    optional: list[str] = field(default_factory=list)
    """Those of the kinds "types", "false" and "walks" that suited the data when it was fitted."""
    fold_facts: list[int] = field(default_factory=list)
    """The size of each fold of the training facts that gave examples."""


@dataclass
class SecondStage:
    settings: RerankSettings
    record: SecondStageRecord
    rules: Rules
    evidence: dict[str, Evidence]
    mixers: dict[str, Mixer] = field(default_factory=dict)

    def attached(self, context: Context) -> "SecondStage":
        """The same weights on another graph."""
        context.hops, context.rules = self.record.hops, self.rules
        evidence = {name: _sharing_tensors(kind) for name, kind in self.evidence.items()}
        for kind in evidence.values():
            kind.attach(context)
        return replace(self, evidence=evidence)

    def tensors(self) -> dict[str, Tensor]:
        rules = {name: torch.from_numpy(getattr(self.rules, name)) for name in RULE_ARRAYS}
        derived = self.evidence[FirstStage.name].context.derived.tensors()
        tensors = prefixed("rules", rules) | prefixed("derived", derived)
        for part, modules in (("evidence", self.evidence), ("mixers", self.mixers)):
            for name, module in modules.items():
                tensors |= prefixed(f"{part}/{name}", module.state_dict())
        for name in self.record.own_evidence:
            tensors |= prefixed(f"own/{name}", extra_state(self.evidence[name]))
        # A sparse tensor cannot be stored, and is left to the evidence's `fit`.
        return {name: x for name, x in tensors.items() if x.layout == torch.strided}

    @classmethod
    def restored(
        cls,
        context: Context,
        settings: RerankSettings,
        record: SecondStageRecord,
        tensors: Mapping[str, Tensor],
        evidence: Mapping[str, Evidence],
        is_fitted: bool = False,
    ) -> "SecondStage":
        """The inverse of `tensors`. The `evidence` is filled in, and need not have been fitted."""
        relations = context.flat.num_query_relations
        arrays = {name: tensors[f"rules/{name}"].numpy() for name in RULE_ARRAYS}
        context.hops, context.rules = record.hops, Rules(**arrays, num_relations=relations)
        context.derived.restore(under("derived", tensors))
        for name, kind in evidence.items():
            kind.attach(context)
            state, own = under(f"evidence/{name}", tensors), record.own_evidence.get(name)
            with loading_weights(f"The run does not fit the evidence {name}."):
                if is_fitted:
                    kind.load_state_dict(state, strict=False)
                else:
                    with seeded(context.settings.seed, context.device):
                        kind.restore(context.graph, state)
            kind.eval()
            if own and [*kind.columns] != own.columns:
                raise InputError(f"The run's evidence {name} had other columns: {own.columns}.")
            if own:
                load_extra_state(kind, under(f"own/{name}", tensors))
        stage = cls(settings, record, context.rules, dict(evidence))
        for asked, names in record.inputs.items():
            network = record.choices[asked].mixer == "network"
            stage.mixers[asked] = Mixer(names, relations if asked == "entities" else 1, {}, network)
            stage.mixers[asked].load_state_dict(under(f"mixers/{asked}", tensors))
        return stage


def _sharing_tensors(kind: Evidence) -> Evidence:
    """A copy whose parts can be replaced. A plain one would share its registers of them."""
    other = copy.copy(kind)
    other._modules, other._buffers = {**kind._modules}, {**kind._buffers}
    return other


def evidence_for(
    context: Context, settings: RerankSettings, own: Sequence[Evidence], optional: Collection[str]
) -> dict[str, Evidence]:
    """The kinds that the settings name, and copies of a user's `own`, which may replace them."""
    own, modalities = [copied(kind, context) for kind in own], context.modalities
    kinds, direct = settings.kinds, "direct" in settings.kinds
    kinds -= {"features"} if {*modalities} == {"structure"} else set()
    kinds -= set() if "text" in modalities else {"words"}
    kinds -= set() if "number" in modalities else {"numbers"}
    kinds -= {"types", "false", "walks"} - {*optional}
    kinds -= set() if settings.ridge_neighbours else {"ridge"}
    lstm = (
        PathVectorEvidence if settings.path_vector and conv_scorer(context) else rerank.LSTMEvidence
    )
    usual = (
        rerank.RuleEvidence(direct),
        lstm(settings.lstm_width, settings.window, direct, settings.lstm_steps),
        rerank.PathEvidence(direct),
        rerank.RidgeEvidence(settings.ridge_neighbours),
        rerank.FeatureEvidence(settings.feature_width, settings.feature_steps),
        rerank.PeerEvidence(),
        rerank.LikenessEvidence(),
        rerank.CountEvidence(),
        rerank.WordEvidence(),
        rerank.TypeEvidence(),
        rerank.FalseFactEvidence(),
        rerank.ProfileEvidence(),
        rerank.NumberEvidence(),
        rerank.WalkEvidence(),
    )
    return {e.name: e for e in (FirstStage(), *(e for e in usual if e.name in kinds), *own)}
