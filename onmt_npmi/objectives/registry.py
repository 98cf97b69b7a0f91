"""From the value of `objective` to its class."""

import pkgutil
import runpy
from functools import cache

from onmt_npmi.errors import UserError
from onmt_npmi.objectives.base import Objective
from onmt_npmi.objectives.cbmi import Cbmi
from onmt_npmi.objectives.cross_entropy import CrossEntropy
from onmt_npmi.objectives.frequency import Frequency
from onmt_npmi.objectives.margin import Margin
from onmt_npmi.objectives.npmi import Npmi
from onmt_npmi.objectives.robust import Robust
from onmt_npmi.objectives.truncation import Truncation

OBJECTIVES: dict[str, type[Objective]] = {
    "ce": CrossEntropy,
    "npmi": Npmi,
    "robust": Robust,
    "cbmi": Cbmi,
    "frequency": Frequency,
    "margin": Margin,
    "truncation": Truncation,
}


def find_objective(name: str) -> type[Objective]:
    """A built-in name, or a user's class as `package.module:Class` or `path/to/file.py:Class`."""
    if name in OBJECTIVES:
        return OBJECTIVES[name]
    if ":" not in name:
        raise UserError(
            f"unknown objective '{name}'; choose from {', '.join(OBJECTIVES)}, or give file.py:Class"
        )
    return _import_objective(name)


@cache
def _import_objective(name: str) -> type[Objective]:
    place, class_name = name.rsplit(":", 1)
    try:
        found = runpy.run_path(place).get(class_name) if place.endswith(".py") else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, FileNotFoundError) as error:
        raise UserError(f"objective '{name}' could not be loaded: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Objective)):
        raise UserError(f"objective '{name}': {place} has no subclass of Objective named {class_name}")
    return found
