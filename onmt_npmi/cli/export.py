"""`onmt-npmi export`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from onmt_npmi.errors import UserError


class Format(str, Enum):
    PYTORCH = "pytorch"
    CTRANSLATE2 = "ctranslate2"


class Quantization(str, Enum):
    INT8 = "int8"
    FLOAT16 = "float16"


def command(
    model: Annotated[Path, typer.Option(help="A checkpoint, ours or a stock one.")],
    out: Annotated[Path, typer.Option(help="The folder to write. For pytorch it may be a NAME.pt instead.")],
    format: Annotated[Format, typer.Option(help="What will run the model.")] = Format.PYTORCH,
    quantization: Annotated[
        Quantization | None, typer.Option(help="Smaller CTranslate2 weights, which change some translations.")
    ] = None,
) -> None:
    """Export a model for inference, with its tokenizer."""
    if quantization and format is not Format.CTRANSLATE2:
        raise UserError("--quantization needs --format ctranslate2")

    from onmt_npmi.checkpoints.export import export_ctranslate2, export_pytorch, server_config

    if format is Format.CTRANSLATE2:
        export_ctranslate2(model, out, quantization.value if quantization else None)
        typer.echo(f"Wrote {out}")
    else:
        config = export_pytorch(model, out)
        typer.echo(f"Wrote {out}. To use it with OpenNMT-py alone, run this in {config.parent.resolve()}:")
        typer.echo(f"  onmt_translate -config {config.name} -src IN -output OUT")
        if (served := server_config(config.with_suffix(""))).exists():
            typer.echo(f"  onmt_server --model_config {served.name} --ip 127.0.0.1")
