"""The `slgan` command. Each subcommand imports what it needs, so that none waits for another's libraries."""

import json
import os
import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from slgan_mt import report
from slgan_mt.config import Precision, load_config, load_ds_config
from slgan_mt.data.sentence import Format, Kind, Source
from slgan_mt.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Model = Annotated[Path, Argument(help="A model's folder, or its run's.")]
AsJson = Annotated[bool, Option("--json", help="Print only JSON, with scores as fractions.")]
FileFormat = Annotated[Format | None, Option("--format", help="Told from the file if left out.")]
TagColumn = Annotated[int | None, Option(min=1, help="The tag's column, counted from 1.")]
Encoding = Annotated[str, Option(help="Such as gbk or big5.")]


@app.command()
def train(
    settings: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Override the run's file.")] = None,
    config: Annotated[Path | None, Option(help="The run's settings. The bundled sample if left out.")] = None,
    ds_config: Annotated[Path | None, Option("--ds_config", help="DeepSpeed's settings. ZeRO-2 if left out.")] = None,
    local_rank: Annotated[int, Option("--local_rank", hidden=True)] = 0,  # the deepspeed launcher passes it
) -> None:
    """Train a tagger."""
    run, deepspeed = load_config(config, settings or ()), load_ds_config(ds_config)
    from slgan_mt.training.run import train

    train(run, deepspeed)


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
    _print_scores(outcome.scores[task], as_json)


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
    _print_scores(score_files(answers, guesses, Source(train, kind, encoding=encoding) if train else None), as_json)


@app.command()
def check(
    files: list[Path],
    kind: Annotated[Kind, Option()],
    as_json: AsJson = False,
    file_format: FileFormat = None,
    column: TagColumn = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Show what is read from labelled files, with any warnings."""
    from slgan_mt.data.readers import read

    corpora = [
        read(Source(path, kind, format=file_format, column=column, encoding=encoding), cache=False) for path in files
    ]
    notes = [note for corpus in corpora for note in corpus.notes]
    sentences = [sentence for corpus in corpora for sentence in corpus.sentences]
    labels = Counter(span.label for sentence in sentences for span in sentence.spans or ())
    report.warn(notes)
    if as_json:
        print(json.dumps({"sentences": len(sentences), "spans": labels.total(), "labels": labels, "warnings": notes}))
    else:
        print(f"{len(sentences)} sentences, {labels.total()} spans")
        print(*(f"{count:9} {label}" for label, count in labels.most_common()), sep="\n")


def _print_scores(scores: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores))
    else:
        report.score_table(scores)


def main(arguments: list[str]) -> None:
    try:
        app(arguments, prog_name="slgan")
    except InputError as error:
        # Ranks fail alike, and the launcher ends them all at the first exit, so each says why.
        report.say(f"Error: {error}", "red")
        sys.exit(2)


def console(*subcommand: str) -> None:
    """`main` as a process. Python would spend seconds taking torch apart after a success, with every file closed."""
    try:
        main([*subcommand, *sys.argv[1:]])
    except SystemExit as stop:
        if stop.code:
            raise
    if (distributed := sys.modules.get("torch.distributed")) and distributed.is_initialized():
        distributed.destroy_process_group()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
