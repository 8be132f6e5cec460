"""Arguments that several subcommands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slgan_mt.data.sentence import Format

AsJson = Annotated[bool, Option("--json", help="Print only JSON, with scores as fractions.")]
FileFormat = Annotated[Format | None, Option("--format", help="Told from the file if left out.")]
TagColumn = Annotated[int | None, Option(min=1, help="The tag's column, counted from 1.")]
Encoding = Annotated[str, Option(help="Such as gbk or big5.")]
Settings = Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Override the run's file.")]
RunFile = Annotated[Path | None, Option("--config", help="The run's settings. The bundled sample if left out.")]
DeepSpeedFile = Annotated[Path | None, Option("--ds_config", help="DeepSpeed's settings. ZeRO-2 if left out.")]
