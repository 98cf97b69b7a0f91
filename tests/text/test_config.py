import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from onmt_npmi.errors import UserError
from onmt_npmi.text.config import compose_yaml, edit_yaml, read_yaml

COMMENTED = """\
# The corpus.
data:
  train:
    path_src: a

# The schedule.
dropout: [0.1]

# The end.
steps: 5  # few
"""


def chain(link, length):
    return "a0: &a0 {k: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {link.replace('*', f'*a{n}')}\n" for n in range(length)
    )


@pytest.mark.parametrize("read", [read_yaml, compose_yaml])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (chain("[*, *, *, *, *, *, *, *, *, *]", 12), r":7: the aliases"),
        (chain("{<<: [*, *, *, *, *, *, *, *, *, *]}", 12), r":7: the aliases"),
        (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 100}]", r":2: the aliases"),
        ("a: 1\nb: &b [*b]", r":2: the aliases"),
        (chain("[*]", 1000), r":50: .* nested over 50 levels"),
        ("a: " + "[" * 40_000 + "]" * 40_000, r":1: .* nested over 50 levels"),
        ("a:\n" + "- " * 5000 + "b", r":2: .* nested over 50 levels"),
        ("a: 1\nb: *c", r":2: not valid YAML: found undefined alias"),
    ],
    ids=range(8),
)
def test_a_file_past_the_limits_is_refused_with_its_line(tmp_path, read, text, message):
    (tmp_path / "x.yaml").write_text(text)
    with pytest.raises(UserError, match=rf"x\.yaml{message}"):
        read(tmp_path / "x.yaml")


def test_a_false_date_is_refused_with_its_line(tmp_path):
    (tmp_path / "x.yaml").write_text("a: 1\nout: 2024-13-01")
    with pytest.raises(UserError, match=r"x\.yaml:2: .*put it in quotes"):
        read_yaml(tmp_path / "x.yaml")


def test_many_corpora_can_share_their_keys(tmp_path):
    corpora = "".join(f"c{n}: {{<<: *shared}}\n" for n in range(300))
    (tmp_path / "x.yaml").write_text(f"shared: &shared {{transforms: [sentencepiece]}}\n{corpora}")
    assert read_yaml(tmp_path / "x.yaml")["c299"] == {"transforms": ["sentencepiece"]}


def test_an_edit_keeps_comments_and_order():
    edited = edit_yaml(
        COMMENTED, {"new": "no", "steps": 7, "dropout": [0.3], "data": {"train": {"path_src": "b"}}}
    )
    assert edited == COMMENTED.replace(": a", ": b").replace("0.1", "0.3").replace("5", "7") + "new: 'no'\n"


scalars = st.sampled_from(["no", "1e5", "0o7", "1:30", "~", 1e-9, 1e22, 2.9, None, True]) | st.text(
    "aä #:'\n中"
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["train", "no"]), inner),
    max_leaves=4,
)


@example({"steps": [{}, "no", "no"], "data": {"train": {"path_src": {"a": [1, 2]}}}})
@given(st.dictionaries(st.sampled_from(["data", "dropout", "steps", "new"]), values))
def test_edited_values_read_back_as_given(changes):
    assert yaml.safe_load(edit_yaml(COMMENTED, changes)) == yaml.safe_load(COMMENTED) | changes
