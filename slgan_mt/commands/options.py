"""Arguments that several subcommands take."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from slgan_mt.data.sentence import Format, Offsets, Scheme, Underscores
from slgan_mt.errors import InputError

AsJson = Annotated[bool, Option("--json", help="Print only JSON, with scores as fractions.")]
Encoding = Annotated[str, Option(help="Such as gbk or big5.")]
Settings = Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Override the run's file.")]
RunFile = Annotated[Path | None, Option("--config", help="The run's settings. The bundled sample if left out.")]
DeepSpeedFile = Annotated[Path | None, Option("--ds_config", help="DeepSpeed's settings. ZeRO-2 if left out.")]

ReadingOptions = dict[str, Any]  # the settings of a `Source` that the user gave
_READING = {
    "format": Annotated[Format | None, Option(help="Told from the file if left out.")],
    "column": Annotated[str | None, Option(help="The tags' column: a number from 1, a name such as xpos, or 3+4.")],
    "scheme": Annotated[Scheme | None, Option(help="Of the tags. Told from the file if left out.")],
    "encoding": Annotated[str | None, Option(help="Such as gbk or big5. UTF-8 if left out.")],
    "join": Annotated[str | None, Option(help="What stands between tokens where the file has no raw text.")],
    "offsets": Annotated[Offsets | None, Option(help="How the offsets of spans without their own text count.")],
    "tag_names": Annotated[str | None, Option(help="The names of integer tags, from 0: O,B-PER,I-PER.")],
    "entity_labels": Annotated[str | None, Option(help="The only labels that are entities: nr,ns,nt.")],
    "underscores": Annotated[Underscores | None, Option(help="What the _ inside a word such as Hà_Nội is.")],
    "documents": Annotated[bool | None, Option(help="Read each document that the file marks as one text.")],
}


def as_column(option: str) -> int | str:
    return int(option) if option.isdecimal() else option


def as_names(option: str) -> tuple[str, ...]:
    if not all(names := tuple(name.strip() for name in option.split(","))):
        raise InputError(f"{option!r} has an empty name. Put one comma between two names.")
    return names


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options for labelled files, and passes it those that were set as `reading`."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        reading = {name: value for name in _READING if (value := arguments.pop(name)) is not None}
        if "column" in reading:
            reading["column"] = as_column(reading["column"])
        reading |= {name: as_names(reading[name]) for name in ("tag_names", "entity_labels") if name in reading}
        command(**arguments, reading=reading)

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _READING.items()
    ]
    with_options.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    return with_options
