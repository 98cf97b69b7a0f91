import gzip
from collections import Counter
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_npmi.errors import UserError
from onmt_npmi.text.testsets import Segment, read_systems, read_test_set

SOURCE_SGML = """<srcset setid="t" srclang="any">
<doc docid="a" genre="news" origlang="de">
<p>
<seg id="1">Salz & Pfeffer</seg>
<seg id="2">1 < 2</seg>
</p>
</doc>
<DOC docid='b' genre=talk origlang="en">
<SEG id=1> Hallo </SEG>
</DOC>
</srcset>
"""
# The documents come in the other order.
REFERENCE_SGML = """<refset setid="t" trglang="en">
<doc sysid="ref" docid="b"><seg id="1">Hello</seg></doc>
<doc sysid="ref" docid="a"><seg id="1">salt &amp; pepper</seg><seg id="2">1 < 2 &copy</seg></doc>
</refset>
"""
XML = """<?xml version='1.0' encoding='utf-8'?>
<dataset id="t"><collection id="general">
<doc id="a" origlang="de" domain="news">
  <src lang="de"><p><seg id="1">Tür</seg></p></src>
  <ref lang="en" translator="A"><p><seg id="1">door</seg></p></ref>
  <ref lang="en" translator="B"><p><seg id="1">gate</seg></p></ref>
  <hyp lang="en" system="one"><p><seg id="1">doors</seg></p></hyp>
  <hyp lang="en" system="two"><p><seg id="1"/></p></hyp>
</doc>
<doc id="suite" testsuite="extra"><src lang="de"><p><seg id="1">Zusatz</seg></p></src></doc>
<doc id="b" origlang="en" domain="social">
  <src lang="de"><p><seg id="1">Haus</seg></p></src>
  <ref lang="en" translator="A"><p><seg id="1">house</seg></p></ref>
  <hyp lang="en" system="one"><p><seg id="1">home</seg></p></hyp>
  <hyp lang="en" system="two"><p><seg id="1">hut</seg></p></hyp>
</doc>
</collection></dataset>
"""


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding, newline="")
        return tmp_path / name

    return write


def test_sgml_files_are_matched_by_id(write):
    test_set = read_test_set(src=write("src.sgm", SOURCE_SGML), refs=[write("ref.sgm", REFERENCE_SGML)])
    assert [tuple(vars(segment).values()) for segment in test_set.segments] == [
        ("Salz & Pfeffer", ("salt & pepper",), "a", "de", "news"),
        ("1 < 2", ("1 < 2 &copy",), "a", "de", "news"),
        ("Hallo", ("Hello",), "b", "en", "talk"),
    ]
    system = write("out.sgm", REFERENCE_SGML.replace("refset", "tstset").replace('"ref"', '"mine"'))
    assert read_systems(system, test_set) == {"mine": ["salt & pepper", "1 < 2 &copy", "Hello"]}


def test_xml_holds_source_references_and_systems(write):
    path = write("all.xml", XML)
    test_set = read_test_set(refs=[path])
    assert test_set.reference_names == ("A", "B")
    assert test_set.segments == [
        Segment(
            source="Tür", references=("door", "gate"), document="a", original_language="de", domain="news"
        ),
        Segment(
            source="Haus", references=("house", None), document="b", original_language="en", domain="social"
        ),
    ]
    assert read_systems(path, test_set) == {"one": ["doors", "home"], "two": ["", "hut"]}
    assert read_systems(write("plain.txt", "x\n\n"), test_set) == {"plain.txt": ["x", ""]}


def test_xml_as_windows_saves_it(write, tmp_path):
    expected = read_test_set(refs=[write("clean.xml", XML)]).segments
    assert read_test_set(refs=[write("bom.xml", XML.replace("\n", "\r\n"), "utf-8-sig")]).segments == expected
    wide = write("wide.xml", XML.replace("utf-8", "utf-16"), "utf-16")
    assert read_test_set(refs=[wide], encoding="utf-16").segments == expected
    (tmp_path / "all.xml.gz").write_bytes(gzip.compress(XML.encode()))
    assert read_test_set(refs=[tmp_path / "all.xml.gz"]).segments == expected


def test_plain_text_takes_its_labels_from_a_side_file(write):
    docs = write("docs.tsv", '"d1"\t"DE"\t"news"\tnote\nd1\t\tnews\nd2\n\t\t\n\n')
    test_set = read_test_set(refs=[write("ref", "a\n\n<seg> c\n")], docs=docs)
    assert [tuple(vars(segment).values()) for segment in test_set.segments] == [
        (None, ("a",), "d1", "de", "news"),
        (None, ("",), "d1", None, "news"),
        (None, ("<seg> c",), "d2", None, None),
    ]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("one\ntwo\n", r"src.sgm has 3 lines and .*ref has 2"),
        (REFERENCE_SGML.replace('"b"', '"c"'), r"segment 1 of document 'c' is in .*ref but not in"),
        (REFERENCE_SGML.replace('<seg id="1">Hello</seg>', ""), "no reference for segment 3"),
        (REFERENCE_SGML.replace('id="2"', 'id="1"'), "ref:3: document 'a' has segment 1 twice"),
        (REFERENCE_SGML.replace("Hello</seg>", "Hello"), "ref:2: <seg> is never closed"),
        (XML.replace("door<", "door & <"), "ref:5: not valid XML"),
        ("<refset></refset>", "found no reference"),
    ],
)
def test_a_faulty_reference_is_refused(write, reference, message):
    with pytest.raises(UserError, match=message):
        read_test_set(src=write("src.sgm", SOURCE_SGML), refs=[write("ref", reference)])


@pytest.mark.parametrize(
    ("docs", "message"),
    [("d1\n", "has 2 lines and .*docs has 1"), ("d1,de,news\nd2,de,news\n", "docs:1: expected document id")],
)
def test_a_faulty_side_file_is_refused(write, docs, message):
    with pytest.raises(UserError, match=message):
        read_test_set(refs=[write("ref", "a\nb\n")], docs=write("docs", docs))


def test_a_system_may_not_skip_a_segment(write):
    path = write("all.xml", XML.replace('<seg id="1">hut</seg>', ""))
    with pytest.raises(UserError, match=r"document 'b' .* \(two\)"):
        read_systems(path, read_test_set(refs=[path]))


def test_a_source_is_never_taken_for_its_own_reference(write):
    source = write("src.sgm", SOURCE_SGML)
    assert read_test_set(refs=[source]).segments[0].source is None


@given(st.lists(st.text("ab <>&\"'é\u2028;/", max_size=12).map(str.strip), min_size=1, max_size=4))
def test_escaped_text_survives_both_formats(tmp_path_factory, lines):
    segments = "".join(f'<seg id="{i}">{escape(line)}</seg>\n' for i, line in enumerate(lines))
    path = tmp_path_factory.mktemp("formats") / "ref"
    for layout in (
        '<refset><doc docid="d">{}</doc></refset>',
        '<dataset><doc id="d"><ref>{}</ref></doc></dataset>',
    ):
        path.write_text(layout.format(segments), encoding="utf-8")
        assert [segment.references[0] for segment in read_test_set(refs=[path]).segments] == lines


def test_published_sgml_and_xml(public_data):
    folder = public_data / "testset-formats"
    sgml = read_test_set(
        src=folder / "newstest2014-csen-src.en.sgm", refs=[folder / "newstest2014-csen-ref.cs.sgm"]
    )
    assert len(sgml.segments) == 3003
    languages = {segment.document: segment.original_language for segment in sgml.segments}
    assert Counter(languages.values()) == {"cs": 73, "en": 68}

    path = folder / "newstest2021.de-fr.all.xml"
    systems = read_systems(path, read_test_set(refs=[path]))
    assert [len(lines) for lines in systems.values()] == [1000] * 9
