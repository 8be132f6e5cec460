"""The examples that a run trains on, cut from tables when they are due. A sentence that tasks share is one."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from slgan_mt.corpus.heads import Head
from slgan_mt.corpus.sampling import draw_order
from slgan_mt.corpus.sentences import Sentences, text_at
from slgan_mt.encoding.examples import Encoded, Example, Target, merge
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.ragged import Ints, offsets_of, ranges
from slgan_mt.encoding.units import code_points

_KEPT = 50_000  # a set this small stays in memory once it is cut, at about 2 kB an example


class TrainingSet:
    def __init__(self, heads: Mapping[str, Head], tokenizer: PieceTokenizer) -> None:
        self.tokenizer, self._sentences = tokenizer, [head.sentences for head in heads.values()]
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # most of the work is NumPy's, which threads can share
            tables = pool.map(lambda head: head.sentences.encoded(head.tags, tokenizer), heads.values())
        key = "twin_hash" if tokenizer.canonical else "input_hash"  # a run begun under format 1 keeps its batches
        self._members = merge([sentences.column(key) for sentences in self._sentences])
        self._blocks: list[list[Encoded]] = []  # by head
        self._kept: dict[int, Example] = {}
        self.tokens = np.zeros(len(self._members), dtype=np.int64)  # of each example
        self.notes = []
        for name, sentences, table, members in zip(heads, self._sentences, tables, self._members.T, strict=True):
            self._blocks.append([Encoded(**block) for block in table.blocks])
            self.tokens[members >= 0] = table.column("ids")[sentences.rows][members[members >= 0]]
            missing = sentences.column("units").sum() - table.column("labelled")[sentences.rows].sum()
            if missing and sentences.layouts:  # where a model has labelled them, that is by design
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
        # Where the tasks punctuate a sentence differently they take turns, so that every head learns each way.
        present = self._members[indices] >= 0  # [examples, tasks]
        readers = (present.cumsum(1) > (indices % present.sum(1))[:, None]).argmax(1)
        targets: list[dict[int, Target]] = [{} for _ in indices]
        for task, (sentences, members) in enumerate(zip(self._sentences, self._members[indices].T, strict=True)):
            slots = np.flatnonzero(members >= 0)
            places = sentences.table.locate(sentences.rows[members[slots]])
            for slot, member, (block, row) in zip(slots.tolist(), members[slots].tolist(), places, strict=True):
                encoded = self._blocks[task][block]
                if readers[slot] == task:
                    examples[slot] = encoded.example(row, text_at(sentences.table.blocks[block], row), self.tokenizer)
                targets[slot][task] = encoded.target(row, member)
        return [Example(examples[slot].units, examples[slot].pieces, own) for slot, own in enumerate(targets)]


def words_of(sentences: Sentences) -> set[str]:
    return set(sentences.remembered(["words"], _words))


def _words(sentences: Sentences) -> list[str]:
    words: set[bytes] = set()
    for block, _, chosen in sentences.blocks():
        spans, points = block.joined_spans(), code_points("\n".join(block.texts))
        kept = block.spans.spread(chosen) & spans.known
        sizes = (spans.ends - spans.starts)[kept]
        buffers = [None, pa.py_buffer(4 * offsets_of(sizes)), pa.py_buffer(points[ranges(spans.starts[kept], sizes)])]
        words.update(pa.Array.from_buffers(pa.large_binary(), len(sizes), buffers).unique().to_pylist())
    return [word.decode("utf-32-le", "surrogatepass") for word in words]
