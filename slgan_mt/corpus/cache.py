"""Arrow tables, written block by block and mapped into memory, in the cache folder of `datasets`.

An entry is named after all that shapes it, so none is ever stale. One that is damaged, or cannot be written, only
costs time.
"""

import hashlib
import json
import os
import time
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import numpy as np
import pyarrow as pa
from huggingface_hub.constants import HF_HOME
from numpy.typing import NDArray
from xxhash import xxh3_128

from slgan_mt.config import PACKAGE
from slgan_mt.encoding.ragged import Ints, Ragged, offsets_of
from slgan_mt.errors import InputError
from slgan_mt.storage.files import drafted, lock

MOST_BYTES, MOST_DAYS = 20e9, 30  # in the cache, and for which an entry stays unused
Columns = Mapping[str, Any]  # each an array or a Ragged, with the same rows
# Is given a function that writes a block, and returns the table's facts: anything that JSON can hold.
Build = Callable[[Callable[[Columns], None]], Any]


class Table:
    """The blocks are views of a file, so they take memory only while the system has it to spare."""

    def __init__(self, stem: Path, key: str | None) -> None:
        path = stem.with_suffix(".arrow")
        checksum, facts = json.loads(stem.with_suffix(".json").read_bytes())
        if checksum != _checksum(path, facts):
            raise ValueError(f"{path} is damaged")
        self.key, self.facts = key, facts
        self._derived: dict[str, Table] = {}
        batches = list(pa.ipc.open_stream(pa.memory_map(str(path)))) if path.stat().st_size else []
        self.blocks: list[Columns] = [{name: _view(each[name]) for name in each.column_names} for each in batches]
        self.offsets = offsets_of([len(each) for each in batches])

    def derived(self, inputs: list[Any], build: Build) -> "Table":
        """The table that this one and `inputs` determine, mapped once."""
        if (name := json.dumps(inputs)) not in self._derived:
            self._derived[name] = cached([self.key, name] if self.key else None, build)
        return self._derived[name]

    def column(self, name: str) -> NDArray[Any]:
        """A value for every row, in memory; of a Ragged, the size."""
        parts = (block[name] for block in self.blocks)
        return np.concatenate([part.sizes if isinstance(part, Ragged) else part for part in parts])

    def locate(self, rows: Ints) -> Iterator[tuple[int, int]]:
        """The block of each row, and its row there."""
        blocks = self.offsets.searchsorted(rows, side="right") - 1
        return zip(blocks.tolist(), (rows - self.offsets[blocks]).tolist(), strict=True)


def cached(inputs: list[Any] | None, build: Build) -> Table:
    """The table that `inputs` determine. Of several processes that want it, one builds it. None keeps nothing."""
    key = None if inputs is None else hashlib.sha256(_code() + json.dumps(inputs).encode()).hexdigest()
    if key:
        stem = cache_folder() / key
        with suppress(OSError):
            return _load(stem) or _build_once(stem, build)
    try:
        with TemporaryDirectory() as folder:  # a mapped file outlasts its name
            return _build(Path(folder, "table"), key, build)
    except OSError as error:
        raise InputError(f"Cannot write the prepared data to {gettempdir()}: {error}. Set TMPDIR.") from None


def cache_folder() -> Path:
    return Path(os.environ.get("HF_DATASETS_CACHE", Path(HF_HOME, "datasets"))) / "slgan_mt"


def trim(most_bytes: float = MOST_BYTES) -> int:
    """Remove what has long been unused, and then the least recently used. Returns the bytes that are left."""
    entries: dict[str, list[tuple[Path, os.stat_result]]] = defaultdict(list)
    for path in cache_folder().glob("*"):
        with suppress(OSError):  # another process may have just renamed or removed it
            status = path.stat()
            entries[path.stem].append((path, status))
    used = {key: max(status.st_mtime for _, status in files) for key, files in entries.items()}
    total = left = 0
    for key in sorted(entries, key=used.__getitem__, reverse=True):
        total += sum(status.st_size for _, status in entries[key])
        if total < most_bytes and time.time() - used[key] < MOST_DAYS * 86400:
            left = total
        else:
            for path, _ in entries[key]:
                path.unlink(missing_ok=True)  # a run that has mapped it keeps it
    return left


def _load(stem: Path) -> Table | None:
    with suppress(OSError, TypeError, ValueError):
        table = Table(stem, stem.name)
        with suppress(OSError):  # a cache that can only be read still serves
            os.utime(stem.with_suffix(".json"))
        return table
    return None


def _build_once(stem: Path, build: Build) -> Table:
    stem.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the text of every corpus
    trim()
    with lock(stem.with_suffix(".lock")):
        return _load(stem) or _build(stem, stem.name, build)


def _build(stem: Path, key: str | None, build: Build) -> Table:
    from datasets.arrow_writer import ArrowWriter  # this takes a second, which a run from the cache is spared

    # The checksum tells what a loss of power has damaged. A process that has mapped the old file keeps it.
    with drafted(stem.with_suffix(".arrow"), stem.with_suffix(".partial"), durable=False) as draft:
        with draft.open("wb") as file, ArrowWriter(stream=file, writer_batch_size=2**31 - 1) as writer:
            facts = build(lambda block: writer.write_table(pa.table({name: _arrow(block[name]) for name in block})))
        stem.with_suffix(".json").write_text(json.dumps([_checksum(draft, facts), facts]))
    return Table(stem, key)


def _checksum(path: Path, facts: Any) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: xxh3_128(json.dumps(facts).encode()))
    return digest.hexdigest()


@cache
def _code() -> bytes:
    """The packages that shape a table, and the libraries that know about text."""
    versions = [unicodedata.unidata_version, *map(version, ("regex", "tokenizers"))]
    sources = sorted(path for name in ("data", "encoding", "corpus") for path in (PACKAGE / name).rglob("*.py"))
    sources.append(PACKAGE / "training" / "pseudo_labels.py")
    return b"".join([repr(versions).encode(), *map(Path.read_bytes, sources)])


def _arrow(column: Ragged | NDArray[Any]) -> pa.Array:
    if isinstance(column, Ragged):
        return pa.LargeListArray.from_arrays(column.offsets, _arrow(column.values))
    flat = pa.array(column.ravel())
    return flat if column.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, column.shape[1])


def _view(array: pa.Array) -> Any:
    if pa.types.is_large_list(array.type):
        return Ragged(_view(array.values), _view(array.offsets))
    if pa.types.is_fixed_size_list(array.type):
        return _view(array.values).reshape(-1, array.type.list_size)
    return np.frombuffer(array.buffers()[1], str(array.type), len(array))  # `to_numpy` would import pandas
