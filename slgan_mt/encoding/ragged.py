"""Rows of different lengths in one flat array, so that a whole block of sentences is one NumPy call."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from xxhash import xxh3_64_intdigest

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]
Bools = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


@dataclass(frozen=True, slots=True)
class Ragged:
    values: NDArray[Any]
    offsets: Ints  # [rows + 1]

    @staticmethod
    def of(values: NDArray[Any], rows: Sequence[Sized]) -> "Ragged":
        """`values` cut into the lengths of `rows`."""
        return Ragged(values, offsets_of(np.fromiter(map(len, rows), np.int64, len(rows))))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> NDArray[Any]:
        return self.values[self.offsets.item(row) : self.offsets.item(row + 1)]

    @property
    def sizes(self) -> Ints:
        return sizes_of(self.offsets)

    def hashes(self) -> Hashes:
        return np.array([xxh3_64_intdigest(self[row].tobytes()) for row in range(len(self))], dtype=np.uint64)

    def astype(self, dtype: DTypeLike) -> "Ragged":
        return Ragged(self.values.astype(dtype), self.offsets)

    def spread(self, by_row: NDArray[Any]) -> NDArray[Any]:
        """For each value, what its row has."""
        return np.repeat(by_row, self.sizes)

    def sums(self, by_value: NDArray[Any]) -> Ints:
        """For each row, the total of what its values have."""
        return np.diff(offsets_of(by_value)[self.offsets])


def offsets_of(sizes: ArrayLike) -> Ints:
    offsets = np.concatenate([[0], sizes], dtype=np.int64, casting="unsafe")
    return offsets.cumsum(out=offsets)


def sizes_of(offsets: Ints) -> Ints:
    """`np.diff` and `np.roll` take ten times as long on the few values of one sentence."""
    return offsets[1:] - offsets[:-1]


def rolled(values: NDArray[Any], shift: int) -> NDArray[Any]:
    return np.concatenate([values[-shift:], values[:-shift]])


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """The indices of several slices, end to end."""
    offsets = offsets_of(sizes)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes)


def numbered(keys: Ints) -> tuple[Ints, Ints]:
    """`np.unique` with its inverse, without sorting, for keys up to a few million."""
    if len(keys) < 1000:  # these sort sooner than the table is cleared
        distinct = np.array(sorted(set(keys.tolist())), dtype=np.int64)
        return distinct, distinct.searchsorted(keys)
    present = np.zeros(keys.max(initial=0) + 1, dtype=bool)
    present[keys] = True
    distinct, numbers = np.flatnonzero(present), np.empty(len(present), dtype=np.int64)
    numbers[distinct] = np.arange(len(distinct))
    return distinct, numbers[keys]


def index_in(values: NDArray[Any], among: NDArray[Any]) -> Ints:
    """Where each value stands in `among`, or -1. It takes less memory than `np.isin`."""
    if not len(among):
        return np.full(len(values), -1)
    order = among.argsort()
    found = order.take(among[order].searchsorted(values), mode="clip")
    found[among[found] != values] = -1
    return found
