"""The one table of moved modules. An import path that a release offered goes on working through it.

Python's start-up hook loads this module, so it imports nothing until an old path is asked for.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# An old module -> the modules that hold its names now. A row for a folder covers what is inside it.
HOMES = {
    "experiments.preload": ["jobs.preload"],
    "experiments.processes": ["jobs.processes"],
    "experiments.runner": ["jobs.runner"],
    "experiments.schema": ["jobs.schema"],
    "experiments.slots": ["jobs.slots"],
    "experiments.steps": ["jobs.steps"],
    "host.ctranslate2_engine": ["translation.ctranslate2_engine"],
    "host.data": ["data"],
    "host.decoding": ["translation.decoding"],
    "host.launch": ["training.launch"],
    "host.pair_models": ["models.pairs"],
    "host.ranks": ["ranks"],
    "host.training": ["training"],
    "host.training.signals": ["signals"],
    "host.translator": ["translation.translator"],
    "objectives.quality": ["quality"],
    "objectives.running": ["quality.running"],
    "scoring": ["cleaning"],
}

_PACKAGE = "onmt_npmi."


def _homes(module: str) -> list[str]:
    """By the longest row that covers the module. Empty if it never moved."""
    folder, rest = module.removeprefix(_PACKAGE), ""
    while folder and folder not in HOMES:
        folder, _, name = folder.rpartition(".")
        rest = f".{name}{rest}"
    return [f"{_PACKAGE}{home}{rest}" for home in HOMES.get(folder, [])]


def forward(module: str) -> "Callable[[str], object]":
    """The `__getattr__` of a module whose names, or some of them, are elsewhere now."""

    def find(name: str) -> object:
        from importlib import import_module

        for home in map(import_module, _homes(module)):
            if home.__name__ != module and hasattr(home, name):
                return getattr(home, name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


class OldPaths:
    """Finds and loads the modules that are gone."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if not name.startswith(_PACKAGE) or name in (homes := _homes(name)) or not homes:
            return None
        from importlib.util import find_spec, spec_from_loader

        home = find_spec(homes[0])
        is_folder = home is not None and home.submodule_search_locations is not None
        return home and spec_from_loader(name, self, is_package=is_folder)  # type: ignore[arg-type]

    def create_module(self, spec: "ModuleSpec") -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        from importlib import import_module

        homes = [import_module(home) for home in _homes(module.__name__)]
        if len(homes) == 1 and not hasattr(module, "__path__"):
            sys.modules[module.__name__] = homes[0]  # the very module, so that a patch of it takes effect
            return
        names = [name for home in homes for name in vars(home) if not name.startswith("_")]
        vars(module).update(__getattr__=forward(module.__name__), __all__=names)
