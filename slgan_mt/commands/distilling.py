"""`slgan distill`."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from slgan_mt import report
from slgan_mt.commands.options import DeepSpeedFile
from slgan_mt.config import load_ds_config
from slgan_mt.errors import InputError
from slgan_mt.table_formats import as_markdown

app = Typer()


@app.command()
def distill(
    run: Annotated[Path, Argument(help="The teacher: a finished run's folder.")],
    output: Annotated[Path, Option(help="The student's run folder, which loads like any model.")],
    arguments: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Such as student=large.")] = None,
    text: Annotated[list[Path] | None, Option(help="Files of unlabelled text, a text a line.")] = None,
    ds_config: DeepSpeedFile = None,
) -> None:
    """Train a small, fast student on a run's data, and on text that the run's model labels."""
    settings = [each for each in arguments or () if re.match(r"[\w.-]+=", each) and not Path(each).exists()]
    more_texts = [Path(each) for each in arguments or () if each not in settings]  # as in --text a.txt b.txt
    if more_texts and not text:
        raise InputError(f"Cannot read the argument {more_texts[0]}: write key=value, or put --text before files.")
    from slgan_mt.distill.student_run import side_by_side, student_config
    from slgan_mt.training.run import train

    config = student_config(run, [*(text or ()), *more_texts], output, settings)
    if not config.unlabelled:
        report.say("The student learns from the run's own training text. More text, given to --text, would help it.")
    metrics = train(config, load_ds_config(ds_config))
    if os.environ.get("RANK", "0") == "0":
        print(as_markdown(side_by_side(config, metrics)), end="")
