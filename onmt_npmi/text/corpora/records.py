"""JSON Lines and Parquet: flat, or with the languages under `translation`, as Hugging Face has them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import compress, islice
from typing import IO, Any

from onmt_npmi.errors import UserError
from onmt_npmi.text.corpora.sides import Format, Record
from onmt_npmi.text.lines import read_lines

_ROWS_AT_ONCE = 10_000


class JsonLines(Format):
    def records(self) -> Iterator[Record]:
        for number, line in self._lines():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise UserError(f"{self.path}:{number}: expected one JSON object a line, not {line[:60]!r}")
            yield number, _flat(record)

    def write(self, file: IO[bytes], wanted: Iterable[bool]) -> None:
        file.writelines(f"{line}\n".encode() for _, line in compress(self._lines(), wanted))

    def _lines(self) -> Iterator[tuple[int, str]]:
        lines = enumerate(read_lines(self.path, self.encoding, "keep"), start=1)
        return ((number, line) for number, line in lines if line.strip())


class Parquet(Format):
    def records(self) -> Iterator[Record]:
        with self._opened() as table:
            batches = table.iter_batches(_ROWS_AT_ONCE)
            records = (record for batch in batches for record in batch.to_pylist())
            for number, record in enumerate(records, start=1):
                yield number, _flat(record)

    def write(self, file: IO[bytes], wanted: Iterable[bool]) -> None:
        from pyarrow import parquet

        wanted = iter(wanted)
        with self._opened() as table, parquet.ParquetWriter(file, table.schema_arrow) as writer:
            for batch in table.iter_batches(_ROWS_AT_ONCE):
                writer.write_batch(batch.filter(list(islice(wanted, len(batch)))))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from pyarrow import ArrowException, parquet

        with self.path.open("rb") as file:
            try:
                yield parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            except (ArrowException, UnicodeError) as error:
                raise UserError(f"{self.path}: not a readable Parquet file ({error})") from None


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    if isinstance(record.get("translation"), dict):
        record.update(record.pop("translation"))
    return record
