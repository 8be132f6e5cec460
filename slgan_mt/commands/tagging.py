"""The subcommands that use a trained model."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from slgan_mt import report
from slgan_mt.commands.options import AsJson, Encoding, FileFormat, TagColumn
from slgan_mt.config import Precision
from slgan_mt.data.sentence import Source
from slgan_mt.errors import InputError

app = Typer()

Model = Annotated[Path, Argument(help="A model's folder, or its run's.")]


@app.command()
def evaluate(
    model: Model,
    file: Path,
    task: Annotated[str, Option(help="The name of one of the model's tasks.")],
    as_json: AsJson = False,
    file_format: FileFormat = None,
    column: TagColumn = None,
    encoding: Encoding = "utf-8",
    join: Annotated[str | None, Option(help="What stands between tokens where the file has no raw text.")] = None,
    precision: Precision = "auto",
) -> None:
    """Score a model on a labelled file. Column and join default to those that the task was trained with."""
    with redirect_stdout(sys.stderr):
        from slgan_mt.data.tasks import read_labelled
        from slgan_mt.tagging.evaluation import Evaluation, TestSet
        from slgan_mt.tagging.tagger import Tagger

        tagger = Tagger.from_pretrained(model, precision=precision)
        blueprint = tagger.blueprint
        if task not in blueprint.tasks:
            raise InputError(f"{model} has no task {task!r}. Its tasks are {', '.join(blueprint.tasks)}.")
        column = column or blueprint.reading[task]["column"]
        join = blueprint.reading[task]["join"] if join is None else join
        corpus = read_labelled(
            Source(file, blueprint.tasks[task].kind, blueprint.unit, file_format, column, encoding, join)
        )
        report.warn(corpus.notes)
        outcome = Evaluation(blueprint, {task: TestSet(task, corpus.sentences)}, tagger.device).run(tagger)
    report.scores(outcome.scores[task], as_json)
