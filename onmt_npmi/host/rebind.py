"""Every name of OpenNMT-py that we rebind, each with its reason. It has no plug-in point.

This runs at the end of `import onmt`, perhaps while one of our own modules is half imported, so
imports wait until they are needed.
"""

import pkgutil
import sys
from argparse import Namespace
from functools import cache, wraps
from typing import Any

_LAUNCH = "onmt_npmi.training.launch:launch"  # by name, as this folder imports nothing above itself


@cache
def install() -> None:
    from onmt_npmi.checkpoints.format import allow_host_options

    allow_host_options()  # without it, no OpenNMT command loads a checkpoint on current torch
    _extend_training_parser()
    _keep_host_from_spawning()
    _divert_training()


def _extend_training_parser() -> None:
    """The host drops keys that it does not know. `train_opts` is bound by name, but not this part of it."""
    from onmt import opts

    add_host_options = opts._add_train_general_opts

    @wraps(add_host_options)
    def add_options(parser: Any) -> None:
        from onmt_npmi.host.options.parsing import extend_parser

        add_host_options(parser)
        extend_parser(parser)

    opts._add_train_general_opts = add_options


def _keep_host_from_spawning() -> None:
    """The host's launcher neither passes SIGTERM on nor fails when a rank does, so we start the ranks.

    This check is the last thing that we can reach before it reads `world_size`.
    """
    from onmt.utils.parse import ArgumentParser

    validate_for_host = ArgumentParser.validate_train_opts

    def validate(opt: Namespace) -> None:
        if not getattr(opt, "objective", None):
            validate_for_host(opt)
            return
        from onmt_npmi.errors import exit_on_user_error
        from onmt_npmi.host.options.checks import check_as_host

        with exit_on_user_error():
            check_as_host(validate_for_host, opt)
        opt._world_size, opt.world_size = opt.world_size, 1

    ArgumentParser.validate_train_opts = staticmethod(validate)


def _divert_training() -> None:
    """Both `onmt_train` and `python -m onmt.bin.train` end up in `train_single.main`."""
    from onmt import train_single

    train_as_host = train_single.main

    @wraps(train_as_host)
    def main(opt: Namespace, device_id: int) -> None:
        if not getattr(opt, "objective", None):
            train_as_host(opt, device_id)
            return
        from onmt_npmi.errors import exit_on_user_error

        opt.world_size = vars(opt).pop("_world_size", opt.world_size)
        with exit_on_user_error():
            pkgutil.resolve_name(_LAUNCH)(opt)

    train_single.main = main
    if command := sys.modules.get("onmt.bin.train"):  # imported before us, where there is no hook
        command.single_main = main  # type: ignore[attr-defined]
