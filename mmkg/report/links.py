"""The content of a link-prediction run's page."""

from mmkg.graph.audit import audit
from mmkg.report.charts import chart
from mmkg.report.content import FIRST_FIT, Card, Content, Step, bars, for_a_run, learning_curves
from mmkg.runs.record import Analysis
from mmkg.tasks.links.analysis import analysis
from mmkg.tasks.run import Run

SUGGESTIONS = 150
QUESTIONS = 4000
JOINT = "Each figure is for tails and heads together: this run did not store them apart."


def link_content(run: Run) -> Content:
    data, record = run.data, run.record
    content = Content("Missing facts", charts=learning_curves(record.history))
    own = analysis(run)
    if measured := own or record.first_fit:
        _add_figures(content, measured)
        content.notes.append(_directions(run) if measured.has_directions else JOINT)
    else:
        content.notes.append("There is no accuracy figure: no test fact could be held out.")
    if record.final and measured and not own:
        content.notes.append(f"{FIRST_FIT}, and the suggestions come from that.")
    content.warnings = [*data.warnings, *for_a_run(audit(data)["warnings"], record.final)]
    content.gallery_title = "Suggestions"
    content.gallery_note = (
        "The likeliest facts that the data lacks, each with what raised its score most. The "
        "percentage estimates the chance that it is true, from how well known facts are predicted."
    )
    content.cards = _cards(run)
    return content


def _add_figures(content: Content, measured: Analysis) -> None:
    ranked, total = measured.ranked_facts, measured.test_facts
    share = "all" if ranked == total else f"a sample of {ranked:,} of the"
    content.notes.append(
        f"On {share} {total:,} test facts, each asked for its tail and its head among all "
        "entities. MRR is the mean of 1 / rank; Hits@10 is the share of answers in the top ten. "
        "The baseline ranks by how often an entity answers the relation. Validation facts chose "
        "the checkpoint and fitted the mixer."
    )
    breakdowns = dict(vars(measured))
    if not measured.has_directions:
        breakdowns["by_relation_jointly"] = breakdowns.pop("by_relation")
    content.figures, content.bars = {**measured.figures}, bars(breakdowns)
    if bins := measured.reliability.bins:
        said, came = [b.said for b in bins], [b.came for b in bins]
        notes = [
            f"{b.count:,} suggestions: said {b.said:.0%}, {b.came:.0%} came true" for b in bins
        ]
        title = f"Calibration: share that came true (error {measured.reliability.error:.3f})"
        content.charts.append(chart(title, "probability given", said, came, notes))


def _directions(run: Run) -> str:
    """Shown on a fact of the commonest relation."""
    graph, facts = run.data.graph, run.data.train
    head, relation, tail = facts[facts[:, 1] == facts[:, 1].bincount().argmax()][0].tolist()
    names, link = graph.entities.names, graph.relations.names[relation]
    return (
        f"Forwards fills in a blank, as in “{names[head]} → {link} → ?”. In reverse asks what has "
        f"a value, as in “? → {link} → {names[tail]}”, which is far harder where many share it. "
        "Go by the direction that you will ask in."
    )


def _cards(run: Run) -> list[Card]:
    graph, cards = run.data.graph, []
    entities, relations = graph.entities, graph.relations
    questions = min(QUESTIONS, run.record.settings.training.evaluated_facts or QUESTIONS)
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
