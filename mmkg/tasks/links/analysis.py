"""What test facts tell beyond a run's figures. A `--final` run keeps its first fit's."""

from mmkg.evaluation.breakdowns import DIRECTIONS, Rows, by_degree, by_relation
from mmkg.evaluation.figures import Figures
from mmkg.evaluation.metrics import asked_facts, popularity, rank_facts, summarise
from mmkg.evaluation.reliability import reliability
from mmkg.graph.facts import as_queries, degrees
from mmkg.runs.record import Analysis
from mmkg.tasks.run import Run

MOST_FACTS = 2500
MOST_FACTS_PER_MODALITY = 600
MOST_CALIBRATION_QUESTIONS = 2000
MODALITIES = {"text": "texts", "image": "pictures", "number": "numbers", "vector": "vectors"}


def analysis(run: Run) -> Analysis | None:
    data, stages = run.data, run.stages
    if data.why_no_figure("test"):
        return None
    limit = run.record.settings.training.evaluated_facts or MOST_FACTS
    facts, score = asked_facts(data, "test", limit), stages.scorer("entities")
    ranks = rank_facts(score, data, facts, stages.device)
    baseline = rank_facts(popularity(data), data, facts)
    figures = {}
    for label, own in {"this run": ranks, "popularity baseline": baseline}.items():
        figures[label] = summarise(own)
        for direction, end, half in zip(DIRECTIONS, ("tail", "head"), own.chunk(2), strict=True):
            figures[f"{label}, {direction} (finding the {end})"] = summarise(half)
    entity, relation, _ = as_queries(facts).T
    degree = degrees(data.train, len(data.graph.entities))[entity]
    if (degree == 0).any():
        figures["this run, asked by unseen entities"] = summarise(ranks[degree == 0])
    most = min(MOST_CALIBRATION_QUESTIONS, 2 * limit)
    return Analysis(
        len(facts),
        len(data.held_out("test")),
        {label: Figures(own) for label, own in figures.items()},
        by_relation(relation, data.graph.relations.names, ranks, baseline),
        by_degree(degree, ranks, baseline),
        _without_each_modality(run, min(limit, MOST_FACTS_PER_MODALITY)),
        reliability(score, run.record.calibration["entities"], data, most, stages.device),
        has_directions=True,
    )


def _without_each_modality(run: Run, most_facts: int) -> Rows:
    used = [name for name in MODALITIES if name in run.stages.modalities]
    variants = {f"without {MODALITIES[name]}": run.stages.without(name) for name in used}
    facts, rows = asked_facts(run.data, "test", most_facts), Rows()
    for label, stages in ({"with all": run.stages} | variants).items() if used else ():
        ranks = rank_facts(stages.scorer("entities"), run.data, facts, stages.device)
        rows.append((label, summarise(ranks)["mrr"], None, len(ranks)))
    return rows
