"""`onmt_train` as functions, which need no import hook."""

import logging
from argparse import Namespace
from collections.abc import Sequence

from onmt.bin import train as host_command
from onmt.utils.logging import init_logger

from onmt_npmi.host import rebind
from onmt_npmi.host.options.parsing import known_keys
from onmt_npmi.objectives.registry import find_objective


def parse(arguments: Sequence[str]) -> Namespace:
    """The options of `onmt_train ARGUMENTS`."""
    rebind.install()
    return host_command._get_parser().parse_known_args(list(arguments))[0]


def training_keys(objective: str) -> set[str]:
    """All that a config may hold with this objective."""
    rebind.install()
    return known_keys(host_command._get_parser()) | find_objective(objective).options.keys()


def train(arguments: Sequence[str]) -> None:
    """What `onmt_train ARGUMENTS` does."""
    host_command.train(parse(arguments))


def start_log(log_file: str, rank: int) -> None:
    """Rank 0 speaks for all."""
    init_logger(None if rank else log_file, log_level=logging.ERROR if rank else logging.INFO)
