"""The content of a link-prediction run's page."""

import torch
from torch import Tensor

from mmkg.api.run import Run
from mmkg.evaluation.metrics import asked_facts, popularity, rank_facts, summarise
from mmkg.evaluation.reliability import reliability
from mmkg.graph.audit import audit
from mmkg.graph.facts import as_queries, degrees
from mmkg.report.charts import chart
from mmkg.report.content import Bars, Card, Content, Step, by_degree, grouped, learning_curves

MOST_FACTS = 2500
MOST_FACTS_PER_MODALITY = 600
MOST_CALIBRATION_QUESTIONS = 2000
SUGGESTIONS = 150
QUESTIONS = 4000
MODALITIES = {"text": "texts", "image": "pictures", "number": "numbers", "vector": "vectors"}


def link_content(run: Run) -> Content:
    data, record = run.data, run.record
    content = Content("Missing facts", charts=learning_curves(record["history"]))
    if len(data.held_out("test")):
        _measure(run, content)
    elif record.get("final") and record["metrics"]["test"]:
        content.figures["first fit"] = record["metrics"]["test"]
    else:
        content.notes.append(str(data.why_no_figure("test")))
    found = audit(data)["warnings"]
    if record.get("final"):
        content.notes.append(
            "The run was fitted once more on all supplied facts, which leaves none of them to "
            "measure it on. The curves are those of its first fit."
        )
        found = [line for line in found if not line.startswith("There is no accuracy figure")]
    content.warnings = [*data.warnings, *found]
    content.gallery_title = "Suggestions"
    content.gallery_note = (
        "The likeliest facts that the data lacks, each with the path that raised its score most. "
        "The percentage is the chance of being among the held-out facts. Most true facts are in no "
        "data at all, so a suggestion is true more often than that."
    )
    content.cards = _cards(run)
    return content


def _measure(run: Run, content: Content) -> None:
    data, stages = run.data, run.stages
    limit = run.record["settings"].get("evaluated_facts") or MOST_FACTS
    facts, score = asked_facts(data, "test", limit), stages.scorer("entities")
    ranks, baseline = (
        rank_facts(score, data, facts, stages.device),
        rank_facts(popularity(data), data, facts),
    )
    content.figures = {"this run": summarise(ranks), "popularity baseline": summarise(baseline)}
    asker, relation, _ = as_queries(facts).T
    degree = degrees(data.train, stages.graph.num_nodes)[asker]
    if (degree == 0).any():
        content.figures["this run, asked by unseen entities"] = summarise(ranks[degree == 0])
    total = len(data.held_out("test"))
    share = "all" if len(facts) == total else f"a sample of {len(facts):,} of the"
    content.notes.append(
        f"On {share} {total:,} test facts, each asked for its tail and its head among all "
        "entities. MRR is the mean of 1 / rank; Hits@10 is the share of answers in the top ten. "
        "The baseline ranks by how often an entity answers the relation. Validation facts chose "
        "the checkpoint and fitted the mixer."
    )
    names = data.graph.relations.names
    content.bars = [
        grouped(
            "Accuracy by relation",
            "Most queries first.",
            relation // 2,
            names,
            ranks,
            baseline,
            True,
        ),
        by_degree(degree, ranks, baseline),
        *_modalities(run, asked_facts(data, "test", min(limit, MOST_FACTS_PER_MODALITY))),
    ]
    most = min(MOST_CALIBRATION_QUESTIONS, 2 * limit)
    found = reliability(score, run.calibration("entities"), data, most, stages.device)
    if bins := found["bins"]:
        said, came = ([own[key] for own in bins] for key in ("said", "came"))
        notes = [
            f"{b['count']:,} suggestions: said {b['said']:.0%}, {b['came']:.0%} came true"
            for b in bins
        ]
        title = f"Calibration: share that came true (error {found['error']:.3f})"
        content.charts.append(chart(title, "probability given", said, came, notes))


def _modalities(run: Run, facts: Tensor) -> list[Bars]:
    used = [name for name in MODALITIES if name in run.stages.modalities]
    if not used:
        return []
    variants = {"with all": run.stages} | {
        f"without {MODALITIES[name]}": run.stages.without(name) for name in used
    }
    rows: list[tuple[str, float, float | None, int]] = []
    for label, stages in variants.items():
        ranks = rank_facts(stages.scorer("entities"), run.data, facts, stages.device)
        rows.append((label, torch.mean(1 / ranks).item(), None, len(ranks)))
    note = "The same weights, with one modality hidden. Training without it would lose less."
    return [Bars("What each modality adds", note, rows)]


def _cards(run: Run) -> list[Card]:
    graph, cards = run.data.graph, []
    entities, relations = graph.entities, graph.relations
    questions = min(QUESTIONS, run.record["settings"].get("evaluated_facts") or QUESTIONS)
    for row in run.complete(SUGGESTIONS, questions=questions).itertuples():
        reason, at = [Step(entities[row.head])], row.head
        for head, relation, tail in row.path:
            backwards, at = head != at, tail if head == at else head
            reason.append(Step(entities[at], relations.names[relations[relation]], backwards))
        chain = [reason[0], Step(entities[row.tail], row.relation_name)]
        remark = "because" if row.path else row.reason
        badge = f"{row.probability:.0%}" if row.probability >= 0.01 else "<1%"
        cards.append(Card(chain, badge, remark, reason if row.path else []))
    return cards
