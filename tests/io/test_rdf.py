import re
from urllib.parse import quote

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mmkg
from mmkg.io.export import write_facts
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


PREFIXES = """
@prefix : <urn:x:> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
"""
XML = """<?xml version="1.0" encoding="ISO-8859-1"?>
<!DOCTYPE rdf:RDF [<!ENTITY x "urn:x:">]>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
  xmlns:rdfs="http://www.w3.org/2000/01/rdf-schema#" xmlns:owl="http://www.w3.org/2002/07/owl#">
<owl:Ontology rdf:about="urn:x:all"><rdfs:label>All</rdfs:label></owl:Ontology>
<owl:ObjectProperty rdf:about="&x;in"><rdfs:label>lies in</rdfs:label></owl:ObjectProperty>
<owl:AnnotationProperty rdf:about="&x;seen"><rdfs:label>seen</rdfs:label></owl:AnnotationProperty>
<owl:Class rdf:about="&x;cafe"><rdfs:label>Café à côté</rdfs:label>
  <rdfs:subClassOf rdf:resource="&x;shop"/>
  <rdfs:subClassOf><owl:Restriction><owl:onProperty rdf:resource="&x;in"/>
    <owl:someValuesFrom rdf:resource="&x;town"/></owl:Restriction></rdfs:subClassOf>
</owl:Class>
</rdf:RDF>
"""


def short(data, facts=None):
    return sorted(tuple(re.split("[:#]", id_)[-1] for id_ in own) for own in named(data, facts))


@pytest.mark.parametrize("name", ["shops.owl", "triples.rdf"])
def test_an_ontology_in_xml(tmp_path, name):
    (tmp_path / name).write_text(XML, encoding="latin-1")
    data = mmkg.load_dataset(tmp_path)
    assert short(data) == [("cafe", "in", "town"), ("cafe", "subClassOf", "shop")]
    assert data.graph.entities.names == ["Café à côté", "urn:x:shop", "urn:x:town"]
    assert "lies in" in data.graph.relations.names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XML[:-30], "line 1[01].*not RDF"),
        (XML.replace("&x;shop", "a b"), "'a b'"),
        ('<?xml version="1.0"?><Ontology xmlns="urn:owl"/>', "Save it as"),
    ],
)
def test_broken_xml_is_refused(tmp_path, text, message):
    (tmp_path / "a.owl").write_text(text)
    with pytest.raises(mmkg.InputError, match=message):
        mmkg.load_dataset(tmp_path / "a.owl")


@pytest.mark.parametrize(
    ("axiom", "facts"),
    [
        (":a a [ owl:onProperty :p ; owl:hasValue :b ] .", [("a", "p", "b")]),
        (
            ":a owl:equivalentClass [ owl:intersectionOf ( :c [ owl:onProperty :p ;"
            " owl:minQualifiedCardinality 1 ; owl:onClass :b ] ) ] .",
            [("a", "p", "b"), ("a", "subClassOf", "c")],
        ),
        (
            ":a rdfs:subClassOf [ owl:onProperty :p ; owl:qualifiedCardinality 0; owl:onClass :b].",
            [],
        ),
        (":a rdfs:subClassOf [ owl:unionOf ( :b :c ) ], [ owl:complementOf :d ] .", []),
        (":a owl:disjointWith [ owl:onProperty :p ; owl:someValuesFrom :b ] .", []),
        ('[] a owl:Axiom ; owl:annotatedSource :u ; rdfs:comment "checked" .', []),
    ],
)
def test_a_class_expression_gives_what_holds_for_each_member(tmp_path, axiom, facts):
    (tmp_path / "a.owl").write_text(f"{PREFIXES} :u :v :w . {axiom}")
    data = mmkg.load_dataset(tmp_path / "a.owl")
    assert short(data) == [*facts, ("u", "v", "w")]
    assert not data.graph.entities.is_blank.any()


def test_a_negative_assertion_is_a_false_fact(tmp_path):
    negation = "owl:sourceIndividual :w ; owl:assertionProperty :v ; owl:targetIndividual :u"
    (tmp_path / "a.ttl").write_text(f"{PREFIXES} :u :v :w . [] {negation} .")
    data = mmkg.load_dataset(tmp_path / "a.ttl")
    assert (short(data), short(data, data.false_facts)) == ([("u", "v", "w")], [("w", "v", "u")])


@pytest.mark.parametrize("bad", ["<urn:a b> <urn:r> <urn:c> .", "<urn:a> <urn:r> <urn:c>"])
def test_one_bad_statement_among_many_is_named_and_left_out(tmp_path, bad):
    lines = [f"<urn:e{n}> <urn:r> <urn:e{n + 1}> ." for n in range(200)]
    (tmp_path / "a.nt").write_text("\n".join([*lines[:50], bad, *lines[50:]]))
    data = mmkg.load_dataset(tmp_path / "a.nt")
    assert len(named(data)) == 200
    assert data.warnings[0].endswith("at line 51.")


awkward = st.text(min_size=1, max_size=6).filter(str.isascii) | st.sampled_from(
    [
        "urn:mmkg:a",
        "http://a/%zz",
        "http://a/b#c#d",
        "http://[a]",
        "_:b1",
        "image",
        "http://a/é",
        "<http://a/b>",
    ]
)


@example([("<http://a/b>", "<http://a/r>", "c")])
@example([("<http://a/b>", "r", "http://a/b")])
@given(st.lists(st.tuples(awkward, awkward, awkward), min_size=1, max_size=5, unique=True))
def test_what_the_writer_writes_reads_back(tmp_path, facts):
    frame = pd.DataFrame(facts, columns=["head", "relation", "tail"]).assign(probability=0.5)
    write_facts(frame, tmp_path / "a.nt")
    assert named(mmkg.load_dataset(tmp_path / "a.nt")) == sorted(facts)


@pytest.mark.parametrize("iri", ["file:///a/b", "HTTP://a/b", "ftp://me@a:21/b"])
def test_an_iri_is_written_as_it_is(tmp_path, iri):
    write_facts(
        pd.DataFrame([{"head": iri, "relation": "r", "tail": "a", "probability": 1}]),
        tmp_path / "a.nt",
    )
    assert (tmp_path / "a.nt").read_text().startswith(f"<{iri}> ")
    assert named(mmkg.load_dataset(tmp_path / "a.nt")) == [(iri, "r", "a")]
