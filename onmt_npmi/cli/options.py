"""Options that several commands share."""

from typing import Annotated

import typer

Encoding = Annotated[str, typer.Option(help="Encoding of the text files, such as cp1252 or utf-16.")]
Device = Annotated[str, typer.Option(help="cpu, cuda, cuda:N, or auto for a GPU where there is one.")]
