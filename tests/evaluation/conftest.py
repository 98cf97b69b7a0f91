import json

import pytest
from typer.testing import CliRunner

from onmt_npmi.cli.main import app


@pytest.fixture
def table():
    def table(*arguments):
        result = CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return table


@pytest.fixture
def report(table):
    return lambda *arguments: json.loads(table(*arguments, "--json"))


@pytest.fixture
def write(tmp_path):
    def write(name, lines):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

    return write
