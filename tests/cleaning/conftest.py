import pytest

from onmt_npmi.text.lines import read_parallel


@pytest.fixture(scope="session")
def model(tiny_run):
    return tiny_run.last(1)[0]


@pytest.fixture(scope="session")
def pairs(tiny):
    return list(read_parallel([tiny.folder / "train.de", tiny.folder / "train.en"]))[:40]
