"""`onmt-npmi train`."""

import typer

CONTEXT = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def command(context: typer.Context) -> None:
    """Train, with the arguments of onmt_train: -config X.yaml."""
    from onmt_npmi.training.launch import train

    train(context.args)
