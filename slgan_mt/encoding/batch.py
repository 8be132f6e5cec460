"""A batch is one flat run of pieces with offsets, and holds rows for every head.

Every row belongs to a sequence. Rows that only fill space form sequences of their own, which know no tag and carry
no loss: a head with no sentence gets two, and a batch of fixed shape gets as many as the shape needs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slgan_mt.encoding.examples import Example, count_tokens
from slgan_mt.encoding.ragged import Ints
from slgan_mt.encoding.tags import TagSet

FILLER = 64  # the longest filler sequence


@dataclass(frozen=True)
class Sequences[Array]:
    offsets: Array  # [sequences + 1]
    lengths: list[int]  # stays on the host
    longest: int  # no length is greater

    def map(self, convert: Callable[[Array], Any]) -> "Sequences[Any]":
        return Sequences(convert(self.offsets), self.lengths, self.longest)


@dataclass(frozen=True)
class TaskBatch[Array]:
    rows: Array  # [units]: where the encoder's output is read
    mask_ids: Array  # [2, units]: given, then gold
    counts: Array  # [2]: real sentences here, then labelled units in the global batch
    sentences: Sequences[Array]

    def map(self, convert: Callable[[Array], Any]) -> "TaskBatch[Any]":
        return TaskBatch(convert(self.rows), convert(self.mask_ids), convert(self.counts), self.sentences.map(convert))


@dataclass(frozen=True)
class Batch[Array]:
    pieces: Array  # [tokens]
    positions: Array  # [tokens]
    windows: Sequences[Array]
    tasks: list[TaskBatch[Array]]

    def map(self, convert: Callable[[Array], Any]) -> "Batch[Any]":
        tasks = [task.map(convert) for task in self.tasks]
        return Batch(convert(self.pieces), convert(self.positions), self.windows.map(convert), tasks)


class Shape(NamedTuple):
    """Sizes that many batches share, so that one CUDA graph serves them all."""

    rows: int
    sequences: int
    longest: int

    @staticmethod
    def fitting(examples: Sequence[Example]) -> "Shape":
        tokens = count_tokens(examples)
        windows = sum(len(example.pieces.windows) for example in examples)
        step = max(FILLER, 2 ** tokens.bit_length() // 32)  # at most 1/16 of a large batch is filler
        rows = (tokens // step + 1) * step
        # A head's sequence is a whole sentence, which may be longer than a window.
        longest = max([FILLER, *(max(len(each.units.starts), *each.pieces.windows) for each in examples)])
        return Shape(rows, _power_of_two(windows) + rows // FILLER, _power_of_two(longest))


def pack(
    examples: Sequence[Example], tag_sets: Sequence[TagSet], labelled: Sequence[int] = (), shape: Shape | None = None
) -> Batch[Ints]:
    """`labelled` is each task's count of labelled units in the global batch, by which its losses are divided."""
    windows = _sequences([length for example in examples for length in example.pieces.windows], shape)
    tokens = int(windows.offsets[-1])
    pieces = _joined([example.pieces.ids for example in examples], tokens, 0)
    positions = np.arange(tokens) - np.repeat(windows.offsets[:-1], windows.lengths)
    positions[count_tokens(examples) :] = 0
    starts = np.cumsum([0, *(len(example.pieces.ids) for example in examples)])

    tasks = []
    for view, tags in enumerate(tag_sets):
        members = [index for index, example in enumerate(examples) if view in example.targets]
        targets = [examples[index].targets[view] for index in members]
        sentences = _sequences([len(target.given) for target in targets], shape)
        units = int(sentences.offsets[-1])
        rows = np.concatenate([*(examples[index].pieces.rows + starts[index] for index in members), np.arange(units)])
        given = _joined([target.given for target in targets], units, tags.anything)
        gold = _joined([target.gold for target in targets], units, tags.anything)
        counts = np.array([len(targets), labelled[view] if labelled else 0])
        tasks.append(TaskBatch(rows[:units] % tokens, np.stack([given, gold]), counts, sentences))
    return Batch(pieces, positions, windows, tasks)


def _power_of_two(least: int) -> int:
    return 2 ** (least - 1).bit_length()


def _sequences(lengths: list[int], shape: Shape | None) -> Sequences[Ints]:
    if shape:
        whole, rest = divmod(shape.rows - sum(lengths), FILLER)
        lengths = lengths + [FILLER] * whole + [rest] * (rest > 0)
        lengths += [0] * (shape.sequences - len(lengths))
    lengths = lengths or [2]
    return Sequences(np.cumsum([0, *lengths]), lengths, shape.longest if shape else max(lengths))


def _joined(parts: list[Ints], size: int, filler: int) -> Ints:
    return np.concatenate([*parts, np.full(size - sum(map(len, parts)), filler)])
