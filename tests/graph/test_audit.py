import mmkg
from tests.graphs import SHOP, write_rows


def inspect(folder, train, valid, test):
    for name, rows in {"train": train, "valid": valid, "test": test}.items():
        write_rows(folder / f"{name}.tsv", rows)
    return mmkg.inspect(folder)


def test_leaks_and_unseen_things_are_counted(tmp_path):
    shared = ("tray", "ships to", "Köln")
    test = [SHOP[0], ("jug", "matches", "tray"), ("cup", "made from", "tin"), ("jug", "by", "tin")]
    about = inspect(tmp_path, SHOP, [shared], [*test, shared])
    assert about["audit"]["held_out"]["test"] == {
        "in_train": 1,
        "reverse_in_train": 1,
        "with_unseen_entity": 1,
        "with_unseen_relation": 1,
    }
    assert about["audit"]["valid_also_in_test"] == 1
    assert len(about["warnings"]) == 5
    assert "1 test fact of 5 also in training" in about["warnings"][0]
    assert "1 test fact of 5 also in validation, and so left out" in about["warnings"][-1]


def test_relations_that_repeat_others_are_found(tmp_path):
    pairs = [(f"a{n}", f"b{n}") for n in range(10)]
    train = [(a, "parent", b) for a, b in pairs] + [(b, "child", a) for a, b in pairs[:9]]
    train += [(b, name, f"c{b}") for _, b in pairs for name in ("owns", "has")]
    about = inspect(tmp_path, train, [("a0", "owns", "cb1")], [("b9", "child", "a9")])
    assert about["audit"]["reverse_relations"] == [["child", "parent"]]
    assert about["audit"]["near_duplicate_relations"] == [["has", "owns"]]
    assert about["audit"]["held_out"]["test"]["reverse_in_train"] == 1


def test_ids_that_differ_in_case_alone_are_named(tmp_path):
    about = inspect(tmp_path, SHOP, [("tray", "ships to", "Köln")], [("Jug", "made from", "tin")])
    assert "Ids that differ only in letter case are kept apart: Jug, jug." in about["warnings"]


def test_a_clean_graph_draws_no_warning(grouped):
    assert mmkg.inspect(grouped)["warnings"] == []
