"""The one table of moved modules. An import path that a release offered goes on working through it.

Python's start-up hook loads this module, so it imports nothing until an old path is asked for.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# An old module -> the modules that hold its names now. A row for a folder covers what is inside it.
HOMES = {
    "experiments.preflight": ["systems.preflight"],
    "experiments.preload": ["jobs.preload"],
    "experiments.processes": ["jobs.processes"],
    "experiments.results": ["systems.results", "systems.steps"],
    "experiments.runner": ["jobs.runner"],
    "experiments.schema": ["jobs.schema"],
    "experiments.slots": ["jobs.slots"],
    "experiments.steps": ["jobs.steps"],
    "experiments.systems": ["systems.steps"],
    "experiments.tables": ["systems.tables"],
    "experiments.training": ["systems.training"],
    "host.ctranslate2_engine": ["translation.ctranslate2_engine"],
    "host.data": ["data"],
    "host.data.encoding": ["data.encoding", "host.transforms"],
    "host.data.vocabularies": ["data.vocabularies", "host.vocabularies"],
    "host.decoding": ["translation.decoding"],
    "host.launch": ["training.launch"],
    "host.options.idle": ["settings.idle"],
    "host.options.keys": ["settings.flags", "host.options.checks"],
    "host.pair_models": ["models.pairs"],
    "host.ranks": ["ranks"],
    "host.torch_engine": ["translation.torch_engine"],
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


class OldPaths:
    """Finds and loads the modules that are gone."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if not name.startswith(_PACKAGE) or not (homes := _homes(name)):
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
        for home in reversed(homes):
            vars(module).update({name: value for name, value in vars(home).items() if name[0] != "_"})
