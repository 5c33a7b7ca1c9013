"""The evidence about a known cell is what it would be if the cell were empty."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from mmkg.io.catalogue import read_catalogue
from mmkg.io.options import ReadOptions
from mmkg.tasks.catalogue.items import Items, Vectors, View
from mmkg.tasks.catalogue.kernel import ALL, CONTENT, Comparison, _LeftOut
from mmkg.tasks.catalogue.kinds.ridge import ridge_scores
from mmkg.tasks.catalogue.model import CellModel
from mmkg.tasks.catalogue.shortlists import Shortlister, input_names
from mmkg.tasks.catalogue.terms import Terms, owners, phrases
from tests.sheets import furniture, with_gaps

SIZE = 60


@pytest.fixture(scope="module")
def items():
    catalogue = read_catalogue(with_gaps(furniture(SIZE)), ReadOptions(), None).catalogue
    x = torch.randn(SIZE, 8, generator=torch.Generator().manual_seed(0))
    return Items(catalogue, Vectors({"text": x}, {}))


@pytest.fixture(scope="module")
def kernels(items):
    """With unequal weights, as after fitting."""
    model, generator = CellModel.untrained(items), torch.Generator().manual_seed(0)
    for own in model.kernel_list.requires_grad_(False).parameters():
        own.normal_(0, 0.5, generator=generator)
    return model.kernels


def asked(items, kernels, column, rows):
    shortlister = Shortlister(items, kernels, np.arange(SIZE))
    [cells] = shortlister.cells(column, 0, np.array(rows))
    return shortlister, cells


@pytest.mark.parametrize("which", [CONTENT, ALL])
@pytest.mark.parametrize("column", ["kind", "tags"])
@pytest.mark.parametrize("also", [[], [7], [7, -1, 21, 45]], ids=["alone", "one", "several"])
def test_ridge_scores_equal_a_refit_without_the_hidden_items(items, kernels, column, which, also):
    rows, links = [0, 3, 5, 14], items.links[column]
    cells = asked(items, kernels, column, rows)[1]
    cells = replace(cells, also_hidden=torch.tensor([also] * len(rows), dtype=torch.long))
    block, kernel, known = cells.block, kernels[column], links.known.tolist()
    similarity = (
        sum(own(np.arange(SIZE))[0] for own in block.aspects.values())
        + (which == ALL) * block.links(np.arange(SIZE))[0]
    )
    regularised = kernel.matrix(similarity[known], which).double()
    y = torch.tensor([[v in links.cells[i] for v in range(len(links.values))] for i in known])
    for row, scores in zip(rows, ridge_scores(cells, which), strict=True):
        rest = [at for at, item in enumerate(known) if item not in (row, *also)]
        coefficients = torch.linalg.solve(regularised[rest][:, rest], y[rest].double())
        refit = kernel(similarity[row, rest], which).double() @ coefficients
        torch.testing.assert_close(scores.double(), refit, atol=1e-3, rtol=0)


def test_counts_of_values_leave_out_the_hidden_items(items, kernels):
    rows, links = [3, 4, 5], items.links["tags"]
    cells = asked(items, kernels, "tags", rows)[1]
    cells = replace(cells, also_hidden=torch.tensor([[6, -1]] * 3))
    counts = cells.counts(torch.arange(len(links.values)).repeat(3, 1))
    for at, row in enumerate(rows):
        others = [own for i, own in enumerate(items.catalogue.links["tags"]) if i not in (row, 6)]
        assert counts[at].tolist() == [sum(v in own for own in others) for v in links.values]
        assert cells.total[at] == sum(map(bool, others))


@pytest.mark.parametrize("row", [2, 5], ids=["empty", "known"])
def test_a_rules_figures_are_a_literal_count_of_the_other_items(items, kernels, row):
    shortlister, cells = asked(items, kernels, "country", [row])
    truth, links = furniture(SIZE), items.catalogue.links
    [rules] = (kind for kind in shortlister.evidence if kind.name == "rules")
    [reason] = rules.reasons(cells, torch.tensor([[cells.links.number(truth.country[row])]]))
    same = [i for i in cells.links.known if i != row and links["maker"][i] == links["maker"][row]]
    assert truth.maker[row] in reason.text
    assert f"{len(same)} of {len(same)} " in reason.text


@pytest.mark.parametrize("column", ["kind", "country", "tags"])
@pytest.mark.parametrize("row", [4, 11], ids=["a whole row", "a row with a gap"])
def test_a_cells_own_value_never_reaches_its_evidence(items, kernels, column, row):
    def inputs(cell):
        links = {name: list(own) for name, own in items.catalogue.links.items()}
        links[column][row] = cell
        changed = Items(replace(items.catalogue, links=links), items.vectors)
        shortlister, cells = asked(changed, kernels, column, [row])
        lists, names = shortlister(cells), input_names(shortlister.evidence)
        listed = lists.candidates[0, lists.listed[0]].tolist()
        x = {cells.links.values[value]: lists.x[0, at] for at, value in enumerate(listed)}
        return dict(zip(names, torch.stack([x[value] for value in sorted(x)]).T, strict=True))

    empty = inputs(())
    for value in items.links[column].values:
        for name, own in inputs((value,)).items():
            # These count the cell on purpose: one fewer would betray its value.
            if name not in ("values/count", "values/rareness", "values/share"):
                # The rarity of terms, which counts every row, moves the guesses a little.
                assert torch.allclose(own, empty[name], atol=2e-3), name


def test_the_gradient_of_the_left_out_scores_is_right():
    x, y = torch.randn(6, 9, dtype=torch.float64, requires_grad=True), torch.randn(6, 3).double()
    assert torch.autograd.gradcheck(lambda x: _LeftOut.apply(x @ x.T + torch.eye(6), y), x)


def test_common_and_rare_terms_give_the_plain_product_of_bags():
    texts = [f"the {'red' if n % 3 else 'tall'} jug w{n % 17}" for n in range(40)]
    view, rows = View("phrases", "name", Terms(phrases, texts)), np.arange(40)
    bags = view.terms.bags
    x = torch.zeros(40, len(view.terms.index))
    x[owners(bags), bags.term] = torch.from_numpy(bags.weight)
    comparison = Comparison([view], [2.0], rows[5:])
    assert 0 < comparison.vectors.size(1) < x.size(1)
    torch.testing.assert_close(comparison(rows)[0], 2 * x @ x[5:].T)
