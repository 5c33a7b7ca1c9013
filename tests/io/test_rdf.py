import re
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from tests.graphs import drawing, named

TURTLE = """
@prefix : <http://example.org/a#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix foaf: <http://xmlns.com/foaf/0.1/> .
:jug :madeOf :clay, <http://example.org/b#clay> ;
     :part [ :madeOf :clay ] ;
     rdfs:label "Krug"@de, "Jug"@en ;
     rdfs:comment "It pours." ;
     :litres 1.5 ;
     :code "x" ;
     foaf:depiction <my%20jug.png>, <http://example.org/jug.png> .
:madeOf rdfs:label "made of" .
"""


def test_links_become_facts_and_literals_details(tmp_path):
    (tmp_path / "triples.ttl").write_text(TURTLE)
    drawing().save(tmp_path / "my jug.png")
    data = mmkg.load_dataset(tmp_path)
    graph, base = data.graph, "http://example.org/a#"
    assert graph.entities.ids == [
        "_:triples.ttl:0",
        f"{base}clay",
        f"{base}jug",
        "http://example.org/b#clay",
    ]
    assert len(named(data)) == 4
    assert graph.relations.names == ["made of", f"{base}part"]
    assert graph["entity"].texts[2] == "Jug: It pours."
    assert graph["entity"].numbers[2].tolist() == [1.5]
    assert graph["entity"].pictures[2] == (str(tmp_path.resolve() / "my jug.png"),)
    assert "1 statement unused" in data.warnings[0]
    assert "never fetched" in data.warnings[1]


names = st.text(min_size=1, max_size=5).map(lambda text: "urn:x:" + quote(text, safe="")) | st.text(
    "aé漢𠮷", min_size=1
).map("http://example.org/".__add__)


@given(st.lists(st.tuples(names, names, names), min_size=1, max_size=6, unique=True))
def test_iris_stay_whole(tmp_path, facts):
    path = tmp_path / "a.nt"
    path.write_text("".join(f"<{h}> <{r}> <{t}> .\n" for h, r, t in facts), encoding="utf-8")
    assert named(mmkg.load_dataset(path)) == sorted(facts)


def test_a_held_out_file_gives_links_only(tmp_path):
    (tmp_path / "train.nt").write_text("<urn:a> <urn:r> <urn:b> .\n")
    (tmp_path / "test.ttl").write_text('<urn:b> <urn:r> <urn:a>; <urn:x/label> "B"; <urn:kg> 5 .')
    (tmp_path / "entities.ttl").write_text('<urn:a> <urn:x/label> "A" .')
    data = mmkg.load_dataset(tmp_path)
    assert (data.graph["entity"].texts, data.graph.number_names, len(data.test)) == (
        ["A", ""],
        [],
        1,
    )
    assert "2 statements unused" in data.warnings[0]


def test_a_syntax_error_names_its_line(tmp_path):
    (tmp_path / "a.nt").write_text("<urn:a> <urn:r> <urn:b> .\n<urn:a> <urn:r> .\n")
    with pytest.raises(mmkg.InputError, match=r"a\.nt, line 2"):
        mmkg.load_dataset(tmp_path / "a.nt")


def test_a_depiction_may_not_lead_outside(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.ttl").write_text(re.sub("my%20jug", "../jug", TURTLE))
    with pytest.raises(mmkg.InputError, match="--allow-folder"):
        mmkg.load_dataset(tmp_path / "data/a.ttl")
