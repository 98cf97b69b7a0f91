"""The flags that we add to `onmt_train`, as arguments of argparse's `add_argument`."""

from argparse import ArgumentTypeError
from collections.abc import Mapping, Sequence
from dataclasses import Field, fields
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from onmt_npmi.objectives import Option
from onmt_npmi.objectives.registry import OBJECTIVES
from onmt_npmi.settings.keys import Kept
from onmt_npmi.settings.training import TrainingSettings, keys_kept

Flags = dict[str, dict[str, Any]]  # by the key's name

_TRUE, _FALSE = ("true", "yes", "on", "1", "t", "y"), ("false", "no", "off", "0", "f", "n")


def objective_keys(options: Mapping[str, Option]) -> Flags:
    return {
        name: {
            "help": option.help.replace("%", "%%"),
            "type": _truth if isinstance(option.default, bool) else type(option.default),
            "default": option.default,
        }
        for name, option in options.items()
    }


def _truth(text: str) -> bool:
    if text.lower() not in _TRUE + _FALSE:
        raise ArgumentTypeError(f"must be true or false (or yes, no, on, off, 1, 0), not '{text}'")
    return text.lower() in _TRUE


def _flag(field: Field[Any]) -> dict[str, Any]:
    key, kind = field.metadata["key"], field.type
    flag = {"help": key.help.replace("%", "%%"), "default": field.default}
    if kind is bool:
        return flag | {"action": "store_true"}
    if NoneType in get_args(kind):
        kind = get_args(kind)[0]
    if get_origin(kind) is Sequence:
        flag |= {"nargs": key.count, "default": None if field.default is None else list(field.default)}  # type: ignore[arg-type]
        kind = get_args(kind)[0]
    return flag | ({"choices": list(get_args(kind))} if get_origin(kind) is Literal else {"type": kind})


BUILT_IN_OPTIONS = objective_keys(
    {name: option for kind in OBJECTIVES.values() for name, option in kind.options.items()}
)
KEYS: Flags = {
    field.name: _flag(field)
    for field in fields(TrainingSettings)
    if field.metadata and field.metadata["key"].help
} | BUILT_IN_OPTIONS
WEIGHT_KEYS = {name: KEYS[name] for name in sorted(keys_kept(Kept.WITH_OBJECTIVE))} | BUILT_IN_OPTIONS
LM_SHAPE_KEYS = {name: KEYS[name] for name in sorted(keys_kept(Kept.WITH_LANGUAGE_MODELS))}
