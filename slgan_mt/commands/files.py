"""The subcommands that need labelled files and no model."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from slgan_mt import report
from slgan_mt.commands.options import AsJson, ReadingOptions, as_column, reading_options
from slgan_mt.data.sentence import Kind, Source, Target, Unit
from slgan_mt.errors import InputError

if TYPE_CHECKING:
    from slgan_mt.data.readers import Reader

app = Typer()

Kinds = Literal["ws", "pos", "ner", "ws,pos", "ws,ner", "pos,ner", "ws,pos,ner"]
SUFFIXES: dict[str, Target] = {".conllu": "conllu", ".conll": "conll", ".jsonl": "jsonl"}


@app.command()
@reading_options
def score(
    gold: Path,
    predicted: Path,
    kind: Annotated[Kind, Option()],
    reading: ReadingOptions,
    train: Annotated[Path | None, Option(help="Training text or a word list, for R_oov.")] = None,
    predicted_column: Annotated[str | None, Option(help="If not that of --column.")] = None,
    predicted_encoding: Annotated[str | None, Option(help="If not that of --encoding.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score one labelled file against another."""
    from slgan_mt.evaluation.scoring import score_files

    answers = Source(gold, kind, **{"join": "", **reading})  # whitespace is not compared
    column = as_column(predicted_column) if predicted_column else answers.column
    guesses = replace(answers, path=predicted, column=column, encoding=predicted_encoding or answers.encoding)
    if guesses == answers and column:
        report.warn([f"Column {column} is scored against itself. Name the other with --predicted-column."])
    words = Source(train, kind, encoding=answers.encoding, underscores=answers.underscores) if train else None
    report.scores(score_files(answers, guesses, words, on_read=_show), as_json)


@app.command()
@reading_options
def convert(
    files: Annotated[list[Path], Argument(help="Files, quoted globs or datasets.")],
    kind: Annotated[Kinds, Option(help="The labels to carry over.")],
    reading: ReadingOptions,
    to: Annotated[Target | None, Option(help="Told from the output's suffix if left out.")] = None,
    output: Annotated[Path | None, Option(help="Standard output if left out. FOLDER:SPLIT for a dataset.")] = None,
    to_scheme: Annotated[
        Literal["iob1", "iob2", "bioes", "bilou", "bmes"] | None,
        Option(help="Of the tags written. iob2 for entities and bmes for words if left out."),
    ] = None,
    unit: Annotated[
        Unit | None, Option(help="word puts spaces between tokens. Told from the text if left out.")
    ] = None,
) -> None:
    """Write labelled files in another format."""
    from slgan_mt.data import conversion
    from slgan_mt.data.readers import Reader
    from slgan_mt.data.readers.lines import plain_suffix
    from slgan_mt.storage.files import replacing

    kinds: list[Kind] = kind.split(",")  # type: ignore[assignment]
    for setting in ("column", "tag_names"):
        if setting in reading and kinds[1:] and kinds != ["ws", "pos"]:
            raise InputError(f"--{setting.replace('_', '-')} names the tags of one kind. Convert one kind at a time.")
    if not (to := to or SUFFIXES.get(plain_suffix(output or Path()))):
        raise InputError("Name the format to write, such as --to conllu.")
    output = conversion.destination(tuple(files), output, to)
    source = Source(tuple(files), kinds[-1], **reading)
    source = replace(source, unit=unit or conversion.detect_unit(source))
    readers = {each: Reader(replace(source, kind=each, column=None, tag_names=None)) for each in kinds}
    readers[source.kind] = Reader(source)
    lines = conversion.convert(readers, to, to_scheme)
    if output:
        with replacing(output) as out:
            out.writelines(lines)
    else:
        sys.stdout.buffer.writelines(map(str.encode, lines))
    for reader in readers.values():
        _show(reader)


def _show(reader: "Reader") -> None:
    for file, layout in reader.layouts.items():
        report.say(f"{file}: {reader.source.kind} read with {layout}")
    report.warn(reader.notes)
