"""The examples that a run trains on: those of `build_examples`, in its order, but cut from tables when they are due."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from slgan_mt.data.checks import piece_warnings
from slgan_mt.data.examples import Encoded, Example
from slgan_mt.data.pieces import Speller
from slgan_mt.data.ragged import Ints, index_in, offsets_of, ranges
from slgan_mt.data.sampling import draw_order
from slgan_mt.data.sentence import Unit
from slgan_mt.data.stored import Sentences, text_at
from slgan_mt.data.tasks import Task, splits_of
from slgan_mt.data.units import code_points

_KEPT = 50_000  # a set this small stays in memory once it is cut, at about 2 kB an example
_STRIDE = np.uint64(0x9E3779B97F4A7C15)  # between the keys of a text's repeats


class TrainingSet:
    def __init__(self, tasks: dict[str, Task], unit: Unit, speller: Speller) -> None:
        self._speller, self._sentences = speller, [task.train for task in tasks.values()]
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # most of the work is NumPy's, which threads can share
            tables = pool.map(lambda task: task.train.encoded(task.tags, speller), tasks.values())
            self.words = {
                name: set(task.train.remembered(["words"], partial(_words, task.train)))
                for name, task in tasks.items()
                if task.tags.kind == "ws"
            }
        self._members = _merge(self._sentences)
        self._blocks: list[list[Encoded]] = []  # by task
        self._kept: dict[int, Example] = {}
        self.tokens = np.zeros(len(self._members), dtype=np.int64)  # of each example
        self.notes = piece_warnings(splits_of(tasks), speller)
        for (name, task), table, members in zip(tasks.items(), tables, self._members.T, strict=True):
            rows = task.train.rows
            self._blocks.append([Encoded(**block) for block in table.blocks])
            tokens, units = table.column(lambda block: block["ids"].sizes)[rows], task.train.column("units")
            self.tokens[members >= 0] = tokens[members[members >= 0]]
            if missing := units.sum() - table.column(lambda block: block["labelled"])[rows].sum():
                reason = "they have no tag, or their span cuts a unit or puts whitespace inside a word"
                self.notes.append(f"{name} train: {missing} units count as unlabelled: {reason}")

    def __len__(self) -> int:
        return len(self.tokens)

    def draw(self, temperature: float, seed: int, epoch: int) -> Ints:
        """The indices of an epoch's examples, in order."""
        return draw_order(self._members >= 0, temperature, seed, epoch)

    def take(self, indices: Ints) -> list[Example]:
        if len(self) > _KEPT:
            return self._cut(indices)
        if new := [index for index in indices if index not in self._kept]:
            self._kept.update(zip(new, self._cut(np.array(new)), strict=True))
        return [self._kept[index] for index in indices]

    def _cut(self, indices: Ints) -> list[Example]:
        examples: dict[int, Example] = {}
        for task, (sentences, members) in enumerate(zip(self._sentences, self._members[indices].T, strict=True)):
            slots = np.flatnonzero(members >= 0)
            places = sentences.table.locate(sentences.rows[members[slots]])
            for slot, member, (block, row) in zip(slots.tolist(), members[slots].tolist(), places, strict=True):
                encoded = self._blocks[task][block]
                if slot not in examples:
                    examples[slot] = encoded.example(row, text_at(sentences.table.blocks[block], row), self._speller)
                examples[slot].targets[task] = encoded.target(row, member)
        return [examples[slot] for slot in range(len(examples))]


def _merge(tasks: list[Sentences]) -> NDArray[np.int32]:
    """[examples, tasks]: the index of each example among each task's sentences, or -1."""
    keys, examples_by_task = np.empty(0, np.uint64), []
    for sentences in tasks:
        own = _keys(sentences)
        examples = index_in(own, keys)
        new = examples < 0
        examples[new] = len(keys) + np.arange(new.sum())
        keys = np.concatenate([keys, own[new]])
        examples_by_task.append(examples)
    members = np.full((len(keys), len(tasks)), -1, dtype=np.int32)
    for task, examples in enumerate(examples_by_task):
        members[examples, task] = np.arange(len(examples))
    return members


def _keys(sentences: Sentences) -> NDArray[np.uint64]:
    """The second copy of a text merges only with another task's second copy, and so on."""
    keys = sentences.column("input_hash")
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    repeats = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    keys[order[repeats]] += (repeats - ordered.searchsorted(ordered[repeats])).view(np.uint64) * _STRIDE
    return keys


def _words(sentences: Sentences) -> list[str]:
    words: set[bytes] = set()
    for block, _, chosen in sentences.blocks():
        spans, points = block.joined_spans(), code_points("\n".join(block.texts))
        kept = block.spans.spread(chosen) & spans.known
        sizes = (spans.ends - spans.starts)[kept]
        buffers = [None, pa.py_buffer(4 * offsets_of(sizes)), pa.py_buffer(points[ranges(spans.starts[kept], sizes)])]
        words.update(pa.Array.from_buffers(pa.large_binary(), len(sizes), buffers).unique().to_pylist())
    return [word.decode("utf-32-le", "surrogatepass") for word in words]
