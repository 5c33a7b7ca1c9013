"""The content of an analogy run's page."""

import torch

from mmkg.evaluation.breakdowns import by_degree, by_relation, grouped
from mmkg.evaluation.metrics import summarise
from mmkg.graph.audit import audit
from mmkg.graph.facts import degrees
from mmkg.report.content import FIRST_FIT, Card, Content, Step, bars, for_a_run, learning_curves
from mmkg.runtime.tensors import sampled
from mmkg.tasks.analogy.metrics import HITS, ranks_of
from mmkg.tasks.analogy.questions import FORMS, PICTURE, Questions
from mmkg.tasks.analogy.terms import AnalogyQueries
from mmkg.tasks.run import Run

CARDS = 100


def analogy_content(run: Run) -> Content:
    analogies, data = run.solver.analogies, run.data
    content = Content("Analogies", charts=learning_curves(run.record.history))
    found = audit(data)["warnings"] if analogies.is_drawn else []
    content.warnings = [*data.warnings, *for_a_run(found, run.record.final)]
    asked, stored = analogies.questions["test"], run.record.metrics["test"]
    if not stored or not (len(asked) or run.record.final):
        content.notes.append("There is no accuracy figure: too few facts could be held out.")
        return content

    rows = {
        "this run": stored,
        "this run, seen pairs": stored["seen"],
        "this run, novel pairs": stored["novel"],
        "with shuffled examples": stored["shuffled_examples"],
        "look-up table": stored["look_up"],
    }
    content.figures = {label: row for label, row in rows.items() if row["queries"]}
    if run.record.final:
        content.notes.append(f"{FIRST_FIT}.")
        return content

    others = analogies.other_answers("train", "valid", "test")
    counts = torch.bincount(analogies.pairs[:, 2], minlength=len(data.graph.entities)).float()
    popular = counts[analogies.candidates]
    ranks = ranks_of(run.solver.score, asked, analogies, others)
    baseline = ranks_of(lambda some: popular.repeat(len(some), 1), asked, analogies, others)
    content.figures["popularity baseline"] = summarise(baseline, HITS)
    content.notes.append(
        f"On {len(asked):,} test questions, among {len(analogies.candidates):,} candidates. A pair "
        "of C and its answer is seen if training shows it, so the novel pairs measure reasoning. "
        "The baseline ranks by how often an entity is an answer in training."
    )
    form = AnalogyQueries.of(run.solver.flat, asked).c.form.cpu()
    degree = degrees(data.train, len(counts))[asked.given[:, 2]]
    breakdowns = {
        "by_form": grouped(form, FORMS, ranks, baseline),
        "by_degree": by_degree(degree, ranks, baseline),
    }
    if analogies.is_drawn:
        names = data.graph.relations.names
        breakdowns["by_relation"] = by_relation(asked.relation, names, ranks, baseline)
    content.bars = bars(breakdowns)
    content.gallery_title = "Test analogies"
    content.gallery_note = "Drawn at random: C with the run's best answer, and then the example."
    named = asked[~data.graph.entities.is_blank[asked.answer]]
    content.cards = _cards(run, sampled(named, CARDS)) if len(named) else []
    return content


def _cards(run: Run, asked: Questions) -> list[Card]:
    analogies, graph, cards = run.solver.analogies, run.data.graph, []
    queries = AnalogyQueries.of(run.solver.flat, asked)
    scores, chances = run.solver(run.solver.infer(queries)), queries.relations
    others = analogies.other_answers("train", "valid", "test")
    row, column = others.of(asked.given[:, 2], asked.relation)
    is_other = column != asked.answer[row]
    scores[row[is_other], column[is_other]] = -torch.inf
    scores[analogies.barred(asked.given[:, 2], chances)] = -torch.inf
    for at, best in enumerate(analogies.candidates[scores.argmax(1)].tolist()):
        if scores[at].max() == -torch.inf:
            continue
        a, b, c = (
            (int(asked.given[at, place]), bool(terms.form[at] == PICTURE))
            for place, terms in enumerate(queries.terms)
        )
        name, backwards = "is to", False
        if chances is not None:
            relation, backwards = int(chances[at].argmax()) // 2, bool(chances[at].argmax() % 2)
            name = graph.relations.names[relation]
        wanted = int(asked.answer[at])
        remark = "as" if best == wanted else f"(the answer is {graph.entities.names[wanted]}) as"
        chain = [Step(c[0], picture_only=c[1]), Step(best, name, backwards)]
        example = [Step(a[0], picture_only=a[1]), Step(b[0], name, backwards, b[1])]
        cards.append(Card(chain, "right" if best == wanted else "missed", remark, example))
    return cards
