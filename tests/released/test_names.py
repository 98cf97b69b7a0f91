"""`names.txt` lists what the first release offered. A parameter with `=` has a default. Never edit it."""

import inspect
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest


def released():
    modules = {}
    for line in Path(__file__).with_name("names.txt").read_text().splitlines():
        if line.startswith(" "):
            modules[next(reversed(modules))].append(line.strip())
        else:
            modules[line] = []
    return modules


def check_calls(function, parameters):
    """Every way to call it that was right must still bind: by place, by name, and without the optional ones."""
    cut = parameters.index("*") if "*" in parameters else len(parameters)
    placed, named = (
        [name.rstrip("=") for name in part] for part in (parameters[:cut], parameters[cut + 1 :])
    )
    signature = inspect.signature(function)
    owner = [None] * (next(iter(signature.parameters), None) == "self")
    bound = signature.bind(*owner, *placed, **dict.fromkeys(named)).arguments
    assert [bound[name] for name in placed] == placed
    signature.bind(*owner, **{name: None for name in parameters if name[-1] not in "=*"})


@pytest.mark.parametrize(("module", "entries"), released().items(), ids=released())
def test_a_released_module_keeps_its_names_and_arguments(module, entries):
    if "triton" in module:
        pytest.importorskip("triton", minversion="3")
    imported = import_module(module)
    for entry in entries:
        name, called, parameters = entry.partition("(")
        found = reduce(getattr, name.split("."), imported)
        if called:
            check_calls(found, parameters[:-1].replace(",", " ").split())


def test_an_old_path_gives_the_same_objects():
    from onmt_npmi.objectives.quality import Quality
    from onmt_npmi.scoring import table

    from onmt_npmi.host import launch

    assert launch.train is import_module("onmt_npmi.training.launch").train
    assert Quality is import_module("onmt_npmi.quality").Quality
    assert table is import_module("onmt_npmi.cleaning.table")


def test_a_path_that_never_existed_is_not_found():
    with pytest.raises(ModuleNotFoundError):
        import_module("onmt_npmi.scoring.nothing")
