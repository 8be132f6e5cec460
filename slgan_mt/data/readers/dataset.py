"""Hugging Face datasets: `hf:NAME[:CONFIG]:SPLIT`, `FOLDER[:SPLIT]` or a Parquet file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets

from slgan_mt.data.readers.paths import folder_and_split
from slgan_mt.data.sentence import HUB, UNKNOWN
from slgan_mt.errors import InputError

SAVED = (datasets.config.DATASETDICT_JSON_FILENAME, datasets.config.DATASET_STATE_JSON_FILENAME)
ROWS_AT_ONCE = 1000


def read_dataset(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Numbered rows, with names in place of the numbers of class labels."""
    dataset = _load(path)
    batches = dataset.with_format("arrow").iter(ROWS_AT_ONCE)
    for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
        yield number, _named(row, dataset.features)


def tables(path: Path) -> list[Path]:
    """The Arrow files that hold the rows, and the names of their labels."""
    return [Path(file["filename"]) for file in _load(path).cache_files]


def _load(path: Path) -> datasets.Dataset:
    datasets.disable_progress_bars()
    try:
        splits, split = _splits(path)
    except Exception as error:  # the hub, Arrow and each of the builders have errors of their own
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        advice = "check its name, or give a folder of other files as a glob"
        raise InputError(f"{path}: cannot be read as a dataset ({cause}); {advice}") from error
    if isinstance(splits, datasets.Dataset):  # saved without its name
        splits = {path.name: splits}
    if split is None and len(splits) == 1:
        [split] = splits
    if split == "dev" and split not in splits:
        split = "validation"  # what `datasets` calls the split of a file named dev
    if split not in splits:
        raise InputError(f"{path}: name one of its splits ({', '.join(splits)}) after a colon, as in NAME:train")
    return splits[split]


def _splits(path: Path) -> tuple[Any, str | None]:
    if str(path).startswith(HUB):
        name, *parts = str(path).removeprefix(HUB).split(":", 2)
        return datasets.load_dataset(name, *parts[:-1], keep_in_memory=False), parts[-1] if parts else None
    folder, split = folder_and_split(path)
    if folder.is_file():
        return datasets.load_dataset("parquet", data_files=str(folder), keep_in_memory=False), split
    is_saved = any((folder / name).exists() for name in SAVED)
    return (datasets.load_from_disk if is_saved else datasets.load_dataset)(str(folder), keep_in_memory=False), split


def _named(value: Any, feature: Any) -> Any:
    if value is None:
        return None
    if isinstance(feature, datasets.ClassLabel):
        return feature.names[value] if value >= 0 else UNKNOWN
    if isinstance(feature, dict):
        return {key: _named(each, feature[key]) for key, each in value.items()}
    if isinstance(feature, datasets.Json):  # such as doccano's [start, end, label], of mixed types
        return json.loads(value)
    if isinstance(feature, datasets.List | datasets.LargeList) and not isinstance(feature.feature, datasets.Value):
        return [_named(each, feature.feature) for each in value]
    return value
