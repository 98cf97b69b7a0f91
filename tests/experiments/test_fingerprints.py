from dataclasses import field, make_dataclass

import pytest

from onmt_npmi.jobs.fingerprints import fingerprint, pin_fields, pin_name


@pin_name("search")
def before(folder, *, options): ...


@pin_name("search")
def renamed(folder, *, options, later=1): ...


def options(*fields, **values):
    kind = make_dataclass("Options", fields)
    pin_fields(kind, "beam")
    return kind(**values)


@pytest.mark.parametrize(
    ("values", "arguments", "same"),
    [
        ({"beam": 5}, {}, True),
        ({"beam": 5}, {"later": 1}, True),
        ({"beam": 5}, {"later": 2}, False),
        ({"beam": 5, "penalty": 1.0}, {}, False),
        ({"beam": 5, "banned": ["a"]}, {}, False),
        ({}, {}, False),  # its default changed
    ],
)
def test_a_new_name_and_new_defaults_change_nothing(values, arguments, same):
    old = fingerprint(before, {"options": options(("beam", int, 5))}, str)
    grown = options(
        ("beam", int, 4), ("penalty", float, 0.0), ("banned", list, field(default_factory=list)), **values
    )
    assert (fingerprint(renamed, {"options": grown, **arguments}, str) == old) == same
