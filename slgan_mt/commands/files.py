"""The subcommands that need labelled files and no model."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from slgan_mt import report
from slgan_mt.commands.options import AsJson, Encoding, FileFormat, TagColumn
from slgan_mt.data.sentence import Kind, Source

app = Typer()


@app.command()
def score(
    gold: Path,
    predicted: Path,
    kind: Annotated[Kind, Option()],
    train: Annotated[Path | None, Option(help="Training text or a word list, for R_oov.")] = None,
    as_json: AsJson = False,
    file_format: FileFormat = None,
    column: TagColumn = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Score one labelled file against another."""
    from slgan_mt.scoring import score_files

    answers, guesses = (
        Source(path, kind, format=file_format, column=column, encoding=encoding) for path in (gold, predicted)
    )
    report.scores(score_files(answers, guesses, Source(train, kind, encoding=encoding) if train else None), as_json)
