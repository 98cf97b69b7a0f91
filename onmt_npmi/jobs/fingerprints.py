"""What a step was made from, as one hash. Users' folders store it, so it must outlive changes to the code."""

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

Action = TypeVar("Action", bound=Callable[..., None])

PINNED_NAMES: dict[Callable[..., None], str] = {}
PINNED_FIELDS: dict[type, list[str]] = {}


def pin_name(name: str) -> Callable[[Action], Action]:
    """An action counts by this name, whatever it is called, and an argument only away from its default."""

    def pin(action: Action) -> Action:
        PINNED_NAMES[action] = name
        return action

    return pin


def pin_fields(kind: type, names: str) -> None:
    """These fields of a dataclass always count, and a later one only away from its default.

    Never change the list. A later field's default must be what the code did without it.
    """
    PINNED_FIELDS[kind] = names.split()


def fingerprint(
    action: Callable[..., None], arguments: Mapping[str, Any], of_path: Callable[[Path], Any]
) -> str:
    def describe(value: Any) -> Any:
        if isinstance(value, Path):
            return of_path(value)
        return _counted_fields(value) if is_dataclass(value) else str(value)

    if name := PINNED_NAMES.get(action):
        defaults = {key: each.default for key, each in inspect.signature(action).parameters.items()}
        arguments = {key: value for key, value in arguments.items() if value != defaults.get(key, MISSING)}
    text = json.dumps([name or action.__name__, arguments], default=describe, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _counted_fields(value: Any) -> dict[str, Any]:
    if (pinned := PINNED_FIELDS.get(type(value))) is None:
        return vars(value)
    changed = [field.name for field in fields(value) if getattr(value, field.name) != _default(field)]
    return {name: getattr(value, name) for name in (*pinned, *changed)}


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()
