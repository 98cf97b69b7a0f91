"""The `onmt-npmi` command. Each module imports torch only when its command runs, to keep `--help` quick."""

import importlib
import importlib.util
import logging

import typer

from onmt_npmi.errors import exit_on_user_error

app = typer.Typer(
    help="Train, score and evaluate translation models on imperfect data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)

for name in "demo prepare train translate average export evaluate experiment score filter report backtranslate rate".split():
    if importlib.util.find_spec(f"onmt_npmi.cli.{name}"):
        module = importlib.import_module(f"onmt_npmi.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name, context_settings=getattr(module, "CONTEXT", None))(module.command)


def main() -> None:
    handler = logging.StreamHandler()
    logger = logging.getLogger("onmt_npmi")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    with exit_on_user_error():
        app(prog_name="onmt-npmi")
