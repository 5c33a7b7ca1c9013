"""What the second stage learns, and the form in which a run keeps it."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from mmkg import rerank
from mmkg.errors import InputError
from mmkg.paths import Rules
from mmkg.rerank import Context, Evidence, Mixer
from mmkg.rerank.kinds.scorer import FirstStage
from mmkg.rerank.mixer_fit import MixerChoice
from mmkg.rerank.settings import RerankSettings
from mmkg.runtime.tensors import prefixed, under

RULE_ARRAYS = ("keys", "support", "predicted")


@dataclass(frozen=True)
class OwnEvidence:
    """What a run knows of a user's class."""

    class_name: str
    columns: list[str]


@dataclass(frozen=True)
class SecondStageRecord:
    """`choices` and `inputs` are for queries that ask for "entities" and for "relations"."""

    hops: int
    choices: dict[str, MixerChoice] = field(default_factory=dict)
    inputs: dict[str, list[str]] = field(default_factory=dict)
    """The columns of each mixer, unless mixing did not help."""
    own_evidence: dict[str, OwnEvidence] = field(default_factory=dict)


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
        evidence = {name: copy.copy(kind) for name, kind in self.evidence.items()}
        for kind in evidence.values():
            kind.attach(context)
        return replace(self, evidence=evidence)

    def tensors(self) -> dict[str, Tensor]:
        rules = {name: torch.from_numpy(getattr(self.rules, name)) for name in RULE_ARRAYS}
        tensors = prefixed("rules", rules)
        for part, modules in (("evidence", self.evidence), ("mixers", self.mixers)):
            for name, module in modules.items():
                tensors |= prefixed(f"{part}/{name}", module.state_dict())
        return tensors

    @classmethod
    def restored(
        cls,
        context: Context,
        settings: RerankSettings,
        record: SecondStageRecord,
        tensors: Mapping[str, Tensor],
        own: Sequence[Evidence] = (),
    ) -> "SecondStage":
        """The inverse of `tensors`. `own` are a user's modules, to be filled in."""
        relations = context.flat.num_query_relations
        arrays = {name: tensors[f"rules/{name}"].numpy() for name in RULE_ARRAYS}
        context.hops, context.rules = record.hops, Rules(**arrays, num_relations=relations)
        stage = cls(
            settings, record, context.rules, evidence_for(settings, context.modalities, own)
        )
        for name, kind in stage.evidence.items():
            kind.attach(context)
            kind.restore(context.graph, under(f"evidence/{name}", tensors))
            kind.eval()
            if name in record.own_evidence and [*kind.columns] != record.own_evidence[name].columns:
                wanted = record.own_evidence[name].columns
                raise InputError(f"The run's evidence {name} had other columns: {wanted}.")
        for asked, names in record.inputs.items():
            network = record.choices[asked].mixer == "network"
            stage.mixers[asked] = Mixer(names, relations if asked == "entities" else 1, {}, network)
            stage.mixers[asked].load_state_dict(under(f"mixers/{asked}", tensors))
        return stage


def evidence_for(
    settings: RerankSettings, modalities: Collection[str], own: Sequence[Evidence]
) -> dict[str, Evidence]:
    """The kinds that the settings name, by name, and a user's `own`, which may replace them."""
    kinds, direct = settings.kinds, "direct" in settings.kinds
    kinds -= {"features"} if {*modalities} == {"structure"} else set()
    kinds -= set() if "text" in modalities else {"words"}
    usual = (
        rerank.RuleEvidence(direct),
        rerank.LSTMEvidence(settings.lstm_width, settings.window, direct),
        rerank.PathEvidence(direct),
        rerank.FeatureEvidence(settings.feature_width, settings.feature_steps),
        rerank.PeerEvidence(),
        rerank.LikenessEvidence(),
        rerank.CountEvidence(),
        rerank.WordEvidence(),
    )
    return {e.name: e for e in (FirstStage(), *(e for e in usual if e.name in kinds), *own)}
