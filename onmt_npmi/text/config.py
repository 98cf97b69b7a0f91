"""YAML files that users write."""

import difflib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import yaml

from onmt_npmi.errors import UserError
from onmt_npmi.text.lines import read_lines

# OpenNMT-py's keys that name a file of pretrained embeddings.
EMBEDDING_FILE_KEYS = (
    *("both_embeddings", "src_embeddings", "tgt_embeddings", "pre_word_vecs_enc", "pre_word_vecs_dec"),
)


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's top-level mapping. A syntax error names its line."""
    try:
        content = yaml.safe_load("\n".join(read_lines(path, None)))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}:{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path}:1: expected lines of the form `key: value`")
    return content


def nearest_name(name: str, known: Collection[str]) -> str | None:
    """The known name that `name` most likely stands for: a near spelling, or one that it begins."""
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
    longer = sorted((other for other in known if other.startswith(name)), key=len)
    return next(iter(close + longer + difflib.get_close_matches(name, known, n=1)), None)


def describe_unknown_key(key: str, known: Collection[str]) -> str:
    nearest = nearest_name(key, known)
    return f"unknown key '{key}'" + (f"; did you mean '{nearest}'?" if nearest else "")


def refuse_unknown_keys(keys: Iterable[str], known: Collection[str], where: Path | str) -> None:
    for key in keys:
        if key not in known:
            raise UserError(f"{where}: {describe_unknown_key(str(key), known)}")
