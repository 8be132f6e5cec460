"""`slgan audit`."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from slgan_mt import report
from slgan_mt.commands.options import AsJson, DeepSpeedFile, ReadingOptions, reading_options
from slgan_mt.commands.output import write
from slgan_mt.config import RunConfig, load_config, load_ds_config
from slgan_mt.errors import InputError

app = Typer()

SHOWN = 50


@app.command()
@reading_options
def audit(
    run: Annotated[Path, Argument(help="A run's folder, or its settings file.")],
    reading: ReadingOptions,
    arguments: Annotated[
        list[str] | None, Argument(metavar="[FILE]... [KEY=VALUE]...", help="The task's training file if left out.")
    ] = None,
    task: Annotated[str | None, Option(help="One of the run's tasks, if it has several.")] = None,
    out_of_fold: Annotated[bool, Option("--out-of-fold", help="Even if little of the file is training data.")] = False,
    top: Annotated[int | None, Option(min=1, help=f"Findings to list: {SHOWN}, or all in JSON and CSV.")] = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print only CSV.")] = False,
    ds_config: DeepSpeedFile = None,
) -> None:
    """Rank a file's labels by how likely they are to be wrong, and suggest fixes.

    Training data is judged out of fold, for which the run is trained once for each of train.folds.
    """
    settings = [each for each in arguments or () if re.match(r"[\w.-]+=", each) and not Path(each).exists()]
    files = [each for each in arguments or () if each not in settings]
    config, deepspeed = run_config(run, settings), load_ds_config(ds_config)
    if task is None and len(config.tasks) == 1:
        (task,) = config.tasks
    if task not in config.tasks:
        raise InputError(f"Set --task to one of the run's tasks: {', '.join(config.tasks)}.")
    from slgan_mt.audit.folds import assign
    from slgan_mt.corpus.tasks import labelled_sentences
    from slgan_mt.data.readers import checksum

    source = replace(
        config.tasks[task].source(
            (files if files[1:] else files[0]) if files else config.tasks[task].train, config.unit
        ),
        **reading,
    )
    contents, sentences = checksum(source), labelled_sentences(source)
    report.warn(sentences.notes)
    from slgan_mt import table_formats
    from slgan_mt.audit import listing

    findings = listing.ranked(assign(config, task, sentences, deepspeed, out_of_fold), task)
    if checksum(source) != contents:  # its lines are read again, perhaps hours later
        raise InputError(f"{source.name} changed during the audit, so the findings no longer fit it. Run this again.")
    rows = listing.rows(findings[: top or (None if as_json or as_csv else SHOWN)], source)
    if as_json:
        print(json.dumps({"sentences": len(sentences), "findings": rows}))
    elif as_csv:
        write([table_formats.as_csv(list(listing.flattened(rows, source.kind)))] if rows else [], None)
    else:
        write(listing.lines(rows, source.kind), None)
    report.say(f"Listed {len(rows)} of {len(findings)} disagreements with the labels of {len(sentences)} sentences.")


def run_config(run: Path, settings: list[str]) -> RunConfig:
    from slgan_mt.training.folder import saved_settings

    if run.is_file():
        return load_config(run, settings, saved_settings)
    folder = run.resolve().parent if run.name == "model" and not (run / "config.yaml").exists() else run.resolve()
    if not (folder / "config.yaml").is_file():
        raise InputError(
            f"{run} is neither a run's folder nor its settings file. A model alone cannot tell what it was trained on; "
            "`slgan evaluate --html` shows where it differs from a file."
        )
    config = load_config(folder / "config.yaml", settings, lambda config: saved_settings(config, folder))
    return replace(config, output=str(folder))  # the folder may have moved
