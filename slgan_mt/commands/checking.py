"""`slgan check`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from slgan_mt import report
from slgan_mt.commands.options import AsJson, ReadingOptions, RunFile, reading_options
from slgan_mt.config import load_config
from slgan_mt.data.sentence import Kind, Source, Unit
from slgan_mt.errors import InputError

if TYPE_CHECKING:
    from slgan_mt.encoding.pieces import PieceTokenizer

app = Typer()

Checked = tuple[list[dict[str, Any]], list[str]]  # a summary of each split, and the warnings


@app.command()
@reading_options
def check(
    reading: ReadingOptions,
    arguments: Annotated[list[str] | None, Argument(metavar="[FILE... | KEY=VALUE...]")] = None,
    kind: Annotated[Kind | None, Option(help="What the files are labelled for.")] = None,
    unit: Annotated[Unit | None, Option(help="Chosen from the text if left out.")] = None,
    encoder: Annotated[str | None, Option(help="A hub name or a folder, for the share of unknown pieces.")] = None,
    config: RunFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what is read from labelled files, or from all the files of a run, and what may be wrong with it.

    Files are compared with those that have "train" in their name, or else with the first.
    """
    arguments = arguments or []
    if kind and arguments and not config:
        from slgan_mt.language import Sample, choose_unit

        unit = unit or choose_unit([Sample.of(Source(Path(arguments[0]), kind, **reading))])
        sources = [Source(Path(path), kind, unit, **reading) for path in arguments]
        splits, notes = _check_files(sources, encoder)
    elif kind or unit or encoder or reading or not (config or all("=" in argument for argument in arguments)):
        raise InputError("Give either FILE... --kind ws|pos|ner, or --config RUN.yaml with only key=value settings.")
    else:
        splits, notes = _check_run(config, arguments)
    if as_json:
        totals = {key: sum(split[key] for split in splits) for key in ("sentences", "spans")}
        labels = sum((Counter(split["labels"]) for split in splits), Counter[str]())
        print(json.dumps(totals | {"labels": labels, "warnings": notes, "splits": splits}))
    else:
        print(*(report.printable(line) for split in splits for line in _lines(split)), sep="\n", flush=True)
    report.warn(notes)


def _check_files(sources: list[Source], encoder: str | None) -> Checked:
    from slgan_mt.corpus.checks import Split, data_warnings, piece_warnings, summaries
    from slgan_mt.corpus.sentences import store
    from slgan_mt.encoding.tags import TagSet

    trains = ["train" in source.file.name.lower() for source in sources]
    trains[0] |= not any(trains)
    tags = TagSet(sources[0].kind, sources[0].unit, ())
    stored = [store(source, keep=False) for source in sources]
    splits = [
        Split(source.name, tags, sentences, sentences if training else None)
        for source, sentences, training in zip(sources, stored, trains, strict=True)
    ]
    tokenizer = _tokenizer(encoder, tags.unit) if encoder else None
    return summaries(splits, tokenizer), data_warnings(splits) + (
        piece_warnings(splits, tokenizer) if tokenizer else []
    )


def _check_run(path: Path | None, settings: list[str]) -> Checked:
    """Prepares the run's data exactly as training does, which then finds it in the cache."""
    from slgan_mt.corpus.checks import piece_warnings, summaries
    from slgan_mt.corpus.heads import Head, by_level
    from slgan_mt.corpus.tasks import load_tasks, splits_of
    from slgan_mt.corpus.training_set import TrainingSet

    config = load_config(path, settings)
    tasks, notes = load_tasks(config)
    tokenizer = _tokenizer(config.encoder, config.unit, config.window, config.start_from)
    heads, splits = by_level({name: Head(task.tags, task.train) for name, task in tasks.items()}, {}), splits_of(tasks)
    return summaries(splits, tokenizer), notes + piece_warnings(splits, tokenizer) + TrainingSet(heads, tokenizer).notes


def _tokenizer(encoder: str, unit: Unit, window: int | None = None, start_from: str | None = None) -> "PieceTokenizer":
    """Only transformers knows how it sets up a tokenizer, and it imports torch to do so."""
    from slgan_mt.model.pretrained import Pretrained
    from slgan_mt.training.warm_start import StartingModel

    return (StartingModel(start_from) if start_from else Pretrained(encoder)).tokenizer(window, unit)


def _lines(split: dict[str, Any]) -> Iterator[str]:
    from slgan_mt.data.readers import Layout

    yield f"{split['name']}{' (training data)' * split['trains']}"
    for file, layout in split["files"].items():
        yield f"  {'read as' if file == split['name'] else f'{file}:'} {Layout(**layout)}"
    yield "  {sentences} sentences, {spans} spans, {units} units".format_map(split)
    yield "  units a sentence: median {median}, 99% up to {p99}, longest {longest}".format_map(split["lengths"])
    if "pieces" in split:
        pieces = "  {pieces} pieces, {unknown_share:.2%} unknown; {windowed} sentences take several windows"
        yield pieces.format_map(split)
    yield f"  labels: {', '.join(f'{label} {count}' for label, count in split['labels'].items())}"
