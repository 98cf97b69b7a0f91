"""A step is one function call that fills one folder. The folder's record says what it was made from."""

import json
import logging
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

import pooch

from onmt_npmi.errors import UserError
from onmt_npmi.files import write_json
from onmt_npmi.jobs import fingerprints

logger = logging.getLogger(__name__)

RECORD_VERSION = 1
RECORD, LOG = "step.json", "log.txt"
RETRY = "retry"  # a step leaves this file if its result will do for now, but should be tried again


@dataclass(frozen=True, kw_only=True)
class Step:
    """Stands for `action(folder, **arguments, **tuning)`.

    A `Path` among the arguments, at any depth, is either inside another step's folder, which makes this
    step wait for that one, or an input file, which counts by its content.
    """

    folder: Path
    action: Callable[..., None]
    arguments: Mapping[str, Any]
    tuning: Mapping[str, Any] | None = None  # arguments that change the speed, but not the result
    ranks: int = 0  # the processes that it trains with; 0 if it does not train


class Plan:
    """Steps in an order that they can run in, and what the disk holds of each."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps: dict[Path, Step] = {}
        for step in steps:
            if self.steps.setdefault(step.folder, step) != step:
                raise UserError(f"{step.folder}: two different jobs would write here; rename one of them")
        self.needs: dict[Path, set[Path]] = {folder: set() for folder in self.steps}
        self._outputs: dict[Path, set[Path]] = {folder: set() for folder in self.steps}  # those in use
        self._digests: dict[Path, str] = {}
        self._stamps: dict[Path, str] = {}  # of the finished steps
        for step in self.steps.values():
            for path in _paths(step.arguments):
                if maker := self._maker(path):
                    self.needs[step.folder].add(maker)
                    self._outputs[maker].add(path)
                elif path not in self._digests:
                    self._digests[path] = pooch.file_hash(str(path))

    def is_ready(self, step: Step) -> bool:
        return self.needs[step.folder] <= self._stamps.keys()

    def is_finished(self, step: Step) -> bool:
        if step.folder not in self._stamps and self.is_ready(step):
            record = _read_record(step.folder)
            whole = record.get("stamp") and all(path.exists() for path in self._outputs[step.folder])
            if (
                whole
                and record["fingerprint"] == self._fingerprint(step)
                and not (step.folder / RETRY).exists()
            ):
                self._stamps[step.folder] = record["stamp"]
        return step.folder in self._stamps

    def begin(self, step: Step) -> None:
        """Keep what an interrupted try left. Set aside what other settings made, until they come back."""
        folder, fingerprint = step.folder, self._fingerprint(step)
        if _read_record(folder).get("fingerprint") != fingerprint:
            if folder.exists():
                aside = set_aside(folder)
                if step.ranks:
                    logger.info(f"{folder}: its config or data changed; the earlier run is now {aside}")
            if _superseded(folder, fingerprint).exists():
                _superseded(folder, fingerprint).rename(folder)
        if not self.is_finished(step):
            write_json(folder / RECORD, {"version": RECORD_VERSION, "fingerprint": fingerprint})
            (folder / RETRY).unlink(missing_ok=True)

    def finish(self, step: Step, seconds: float) -> None:
        """A new stamp outdates all that was made from an earlier result of this step."""
        stamp = self._stamps[step.folder] = uuid.uuid4().hex
        record = {"fingerprint": self._fingerprint(step), "stamp": stamp, "seconds": round(seconds, 2)}
        write_json(step.folder / RECORD, {"version": RECORD_VERSION, **record})

    def _maker(self, path: Path) -> Path | None:
        return next((folder for folder in (path, *path.parents) if folder in self.steps), None)

    def _fingerprint(self, step: Step) -> str:
        def of_path(path: Path) -> Any:
            maker = self._maker(path)
            return [self._stamps[maker], str(path.relative_to(maker))] if maker else self._digests[path]

        return fingerprints.fingerprint(step.action, step.arguments, of_path)


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif is_dataclass(value):
        yield from _paths([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _paths(item)


def set_aside(folder: Path) -> Path:
    """Move a step's folder to where `Plan.begin` looks for it, should its settings come back."""
    aside = _superseded(folder, _read_record(folder).get("fingerprint") or uuid.uuid4().hex)
    shutil.rmtree(aside, ignore_errors=True)  # the same work, superseded before
    aside.parent.mkdir(exist_ok=True)
    return folder.rename(aside)


def _superseded(folder: Path, fingerprint: str) -> Path:
    return folder.parent / "superseded" / f"{folder.name}-{fingerprint[:12]}"


def _read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    record = read_json(path) if path.exists() else {}
    if record.get("version", RECORD_VERSION) > RECORD_VERSION:
        raise UserError(f"{path}: format {record['version']} needs a newer onmt-npmi")
    return record


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON: {error}") from None
