"""Rows and datasets that a program holds, written to the cache as JSON Lines, for a run to read like any file."""

import datetime
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory
from typing import Any
from uuid import UUID

from slgan_mt.corpus.cache import cache_folder
from slgan_mt.errors import InputError
from slgan_mt.storage.files import drafted, file_checksum


def as_file(data: Any, setting: str) -> Path:
    """The same rows give the same bytes, which is how a run knows its data. Line N of the file is row N, from 1."""
    if isinstance(data, Mapping):  # a DatasetDict
        raise InputError(f"{setting} takes one split, such as data['train'], out of: {', '.join(map(str, data))}.")
    if not isinstance(data, Iterable) or hasattr(data, "columns"):
        raise InputError(
            f"{setting} has the type {type(data).__name__}. Give a path, a list of rows or a datasets.Dataset."
        )
    if isinstance(format_ := getattr(data, "format", None), dict) and format_["type"] == "custom":
        raise InputError(f"{setting} has a transform, which would be ignored. Apply it with `map`.")
    folder = cache_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory() as scratch, (draft := Path(scratch, "rows")).open("w") as file:
            file.writelines(_lines(_rows(data, Path(scratch, "dataset")), setting))
            file.flush()
            if not file.tell():
                raise InputError(f"{setting} has no rows.")
            # Named after the setting, so that a reader's error says which data it means.
            path = folder / f"{re.sub(r'[^\w.-]', '_', setting):.100}-{file_checksum(draft)[:16]}.jsonl"
            with drafted(path) as copy:
                copyfile(draft, copy)
    except OSError as error:
        raise InputError(f"Cannot write the rows of {setting} to {folder}: {error}. Set HF_DATASETS_CACHE.") from None
    return path


def _rows(data: Iterable[Any], scratch: Path) -> Iterable[Any]:
    """A dataset is read as a saved one is, so that its class labels get their names."""
    if not ((datasets := sys.modules.get("datasets")) and isinstance(data, datasets.Dataset)):
        return data
    from slgan_mt.data.readers.dataset import read_dataset

    if not data.num_rows:
        return ()
    datasets.disable_progress_bars()
    data.with_format(None).save_to_disk(scratch)
    return (row for _, row in read_dataset(scratch))


def _lines(rows: Iterable[Any], setting: str) -> Iterator[str]:
    for number, row in enumerate(rows, 1):
        try:
            yield json.dumps(row, default=_plain, sort_keys=True) + "\n"
        except (TypeError, ValueError) as error:
            raise InputError(f"{setting}, row {number}: {error}") from None


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # from NumPy or torch
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | Decimal | UUID | Path | bytes):
        return str(value)  # in a field that no reader looks at
    raise TypeError(f"the type {type(value).__name__} does not fit in JSON. Convert the value, or drop its field.")
