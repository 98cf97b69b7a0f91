"""From a YAML file to a dataclass, whose fields say which keys there are and what each must hold."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import yaml

from onmt_npmi.errors import UserError
from onmt_npmi.text.config import describe_unknown_key, read_yaml
from onmt_npmi.text.lines import read_lines

Settings = TypeVar("Settings")

_NOUNS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path"}


@dataclass(frozen=True)
class _Place:
    path: Path
    keys: tuple[str, ...] = ()

    def __truediv__(self, key: object) -> "_Place":
        return _Place(self.path, (*self.keys, str(key)))

    def error(self, message: str) -> UserError:
        node, line = _compose(self.path), 1
        for key in self.keys:
            for name, value in node.value if isinstance(node, yaml.MappingNode) else []:
                if name.value == key:
                    node, line = value, name.start_mark.line + 1
        return UserError(f"{self.path}:{line}: {message}")


def read_settings(kind: type[Settings], path: Path) -> Settings:
    """Paths become absolute. As in OpenNMT-py's configs, they start from the working directory."""
    return _convert(read_mapping(path), kind, _Place(path))


def read_mapping(path: Path) -> dict[str, Any]:
    """YAML whose keys stay as written. Left alone, `off` becomes False, and a repeated key hides the first."""
    read_yaml(path)  # for its messages
    root = _compose(path)
    _keep_keys(root, path)
    return yaml.SafeLoader("").construct_document(root)


def key_lines(path: Path) -> Iterator[tuple[str, int]]:
    """Every key of the file, at any depth, with its line."""

    def walk(node: yaml.Node) -> Iterator[tuple[str, int]]:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else []:
            yield key.value, key.start_mark.line + 1
            yield from walk(value)

    return walk(_compose(path))


def _compose(path: Path) -> Any:
    return yaml.compose("\n".join(read_lines(path)), yaml.SafeLoader)


def _keep_keys(node: yaml.Node, path: Path) -> None:
    lines: dict[str, int] = {}
    for key, value in node.value if isinstance(node, yaml.MappingNode) else []:
        if key.value != "<<":  # YAML's merge
            line = key.start_mark.line + 1
            if key.value in lines:
                raise UserError(f"{path}:{line}: '{key.value}' was already given on line {lines[key.value]}")
            lines[key.value], key.tag = line, yaml.SafeLoader.DEFAULT_SCALAR_TAG
        _keep_keys(value, path)


def folder_names(names: Iterable[str]) -> dict[str, str]:
    """A safe and distinct folder name for each name that a user chose."""
    folders: dict[str, str] = {}
    for name in names:
        folder = re.sub(r"[^\w.]+", "-", name.lower()).strip("-.")[:100]
        if not folder:
            raise UserError(f"the name '{name}' needs a letter or a digit")
        if twin := next((other for other, taken in folders.items() if taken == folder), None):
            raise UserError(f"'{twin}' and '{name}' would share the folder {folder}; rename one of them")
        folders[name] = folder
    return folders


def _convert(value: Any, kind: Any, place: _Place) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if origin in (Union, UnionType):  # only `X | None` is in use
        return None if value is None and NoneType in parts else _convert(value, parts[0], place)
    if origin in (list, Sequence):
        return [_convert(item, parts[0], place) for item in (value if isinstance(value, list) else [value])]
    if origin is dict or is_dataclass(kind):
        if not isinstance(value := {} if value is None else value, dict):
            raise place.error(f"{place.keys[-1]} must hold lines of the form `key: value`")
        if origin is dict:
            return {key: _convert(item, parts[1], place / key) for key, item in value.items()}
        return _build(value, kind, place)
    if origin is Literal:
        if value not in parts:
            raise place.error(f"{place.keys[-1]} must be {' or '.join(parts)}, not {value!r}")
        return value
    if type(value) not in {float: (int, float), Path: (str,)}.get(kind, (kind,)):
        raise place.error(f"{place.keys[-1]} must be {_NOUNS[kind]}, not {value!r}")
    return Path(value).expanduser().absolute() if kind is Path else kind(value)


def _build(mapping: Mapping[Any, Any], kind: Any, place: _Place) -> Any:
    hints = get_type_hints(kind)
    for key in mapping:
        if key not in hints:
            hint = " (keys of onmt_train go under `settings`)" if "settings" in hints else ""
            raise (place / key).error(describe_unknown_key(key, hints) + hint)
    for field in fields(kind):
        if field.name not in mapping and field.default is field.default_factory is MISSING:
            raise place.error(f"the key '{field.name}' is missing")
    values = {key: _convert(value, hints[key], place / key) for key, value in mapping.items()}
    try:
        return kind(**values)
    except UserError as error:  # a check's message starts with its key
        raise (place / str(error).split()[0]).error(str(error)) from None
