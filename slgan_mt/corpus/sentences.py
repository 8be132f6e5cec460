"""A source's sentences, read once into a table and kept out of memory."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, compress, pairwise
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from slgan_mt.corpus.cache import Columns, Table, cached
from slgan_mt.data.readers import Reader, checksum
from slgan_mt.data.readers.paths import expand
from slgan_mt.data.sentence import UNKNOWN, Sentence, Source, Span
from slgan_mt.encoding.blocks import Block, inner_wording_hashes, wording_hashes
from slgan_mt.encoding.examples import Encoded, encode
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.ragged import Hashes, Ints, Ragged, index_in, offsets_of
from slgan_mt.encoding.tags import TagSet
from slgan_mt.errors import InputError

BLOCK = 2**16  # characters
Located = tuple[Sentence, str, int]  # with its file and line


class Sentences(Sequence[Sentence]):
    """Some rows of a table. Texts are compared by 64-bit hashes, which two of ten million share once in 370,000."""

    def __init__(self, table: Table, rows: Ints, held_out: bool = False) -> None:
        self.table, self.rows, self.held_out = table, rows, held_out  # from a training file
        self.notes: list[str] = table.facts["notes"]
        self.layouts: dict[str, dict[str, Any]] = table.facts["layouts"]  # by file

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Sentence: ...
    @overload
    def __getitem__(self, index: slice) -> list[Sentence]: ...
    def __getitem__(self, index: int | slice) -> Sentence | list[Sentence]:
        found = [self._sentence(*place) for place in self.table.locate(np.atleast_1d(self.rows[index]))]
        return found if isinstance(index, slice) else found[0]

    def __iter__(self) -> Iterator[Sentence]:
        for start in range(0, len(self), 1000):
            yield from self[start : start + 1000]

    def where(self, kept: NDArray[np.bool_], held_out: bool = False) -> "Sentences":
        return Sentences(self.table, self.rows[kept], held_out or self.held_out)

    def labelled(self) -> "Sentences":
        return self.where(self.column("labelled") > 0)

    def column(self, name: str) -> NDArray[Any]:
        """A value for each sentence; of a Ragged, the size."""
        return self.table.column(name)[self.rows]

    @property
    def wordings(self) -> Hashes:
        return self.column("wording_hash")

    def among(self, wordings: Hashes) -> NDArray[np.bool_]:
        return index_in(self.wordings, wordings) >= 0

    @property
    def inner_wordings(self) -> Hashes:
        """Of the texts, and of the sentences within them."""
        inner = self._inner_wordings()
        return inner.values[inner.spread(np.concatenate(self._chosen()))]

    def holding(self, wordings: Hashes) -> NDArray[np.bool_]:
        """Whether each text, or a sentence within it, has one of these wordings."""
        inner = self._inner_wordings()
        return inner.sums(index_in(inner.values, wordings) >= 0)[self.rows] > 0

    def place(self, index: int) -> tuple[str, int]:
        """The file and line of a sentence."""
        ((block, row),) = self.table.locate(self.rows[[index]])
        file, line = self.table.blocks[block]["place"][row].tolist()
        return self.table.facts["files"][file], line

    def blocks(self) -> Iterator[tuple[Block, Ragged, NDArray[np.bool_]]]:
        """Each block of the table, its units, and which of its rows are among these sentences."""
        for columns, chosen in zip(self.table.blocks, self._chosen(), strict=True):
            data, offsets = columns["text"].values.tobytes(), columns["text"].offsets.tolist()
            texts = [data[start:end].decode(errors="surrogatepass") for start, end in pairwise(offsets)]
            yield (
                Block(texts, columns["tokens"], columns["spans"], self.table.facts["labels"]),
                columns["units"],
                chosen,
            )

    def texts(self) -> Iterator[str]:
        return chain.from_iterable(compress(block.texts, chosen) for block, _, chosen in self.blocks())

    @cached_property
    def labels(self) -> Counter[str]:
        """How many spans have each label."""
        names = self.table.facts["labels"]
        counts = np.zeros(len(names), dtype=np.int64)
        for columns, chosen in zip(self.table.blocks, self._chosen(), strict=True):
            counts += np.bincount(columns["spans"].values[:, 2][columns["spans"].spread(chosen)], minlength=len(names))
        return +Counter({name: int(count) for name, count in zip(names, counts, strict=True) if name != UNKNOWN})

    def encoded(self, tags: TagSet, tokenizer: PieceTokenizer) -> Table:
        """An `Encoded` for each block of the whole table, so that runs that hold out other sentences share it."""

        def build(write: Callable[[Columns], None]) -> None:
            for block, bounds, _ in self.blocks():
                ids, units, mask_ids, *counts = encode(block, bounds, tags, "labels", tokenizer)
                write(
                    Encoded(ids.astype(np.int32), units.astype(np.int32), mask_ids.astype(np.int16), *counts)._asdict()
                )

        return self.table.derived(["encoded", tags.labels, tags.spaces_in_words, tokenizer.identity], build)

    def remembered(self, inputs: list[Any], compute: Callable[["Sentences"], Any]) -> Any:
        """What these sentences and `inputs` determine, from the cache if it is there."""
        return self.table.derived([xxh3_128_hexdigest(self.rows.tobytes()), *inputs], lambda _: compute(self)).facts

    def _inner_wordings(self) -> Ragged:
        """For each row of the whole table."""

        def build(write: Callable[[Columns], None]) -> None:
            for block, _, _ in self.blocks():
                rows = list(map(inner_wording_hashes, block.texts))
                write({"wordings": Ragged.of(np.concatenate(rows), rows)})

        table = self.table.derived(["inner wordings"], build)
        values = np.concatenate([columns["wordings"].values for columns in table.blocks])
        return Ragged(values, offsets_of(table.column("wordings")))

    def _chosen(self) -> list[NDArray[np.bool_]]:
        chosen = np.zeros(self.table.offsets[-1], dtype=bool)
        chosen[self.rows] = True
        return np.split(chosen, self.table.offsets[1:-1])

    def _sentence(self, block: int, row: int) -> Sentence:
        columns, labels = self.table.blocks[block], self.table.facts["labels"]
        spans = [Span(start, end, labels[number]) for start, end, number in columns["spans"][row].tolist()]
        tokens = tuple(zip(*columns["tokens"][row].T.tolist(), strict=True))
        return Sentence(text_at(columns, row), tokens, tuple(spans) if columns["labelled"][row] else None)


def store(source: Source, *, keep: bool = True) -> Sentences:
    """Every sentence of a source. With `keep`, it is read only if the cache lacks it."""
    contents = checksum(source) if keep else None

    def build(write: Callable[[Columns], None]) -> dict[str, Any]:
        reader = Reader(source)
        facts = _write_sentences(reader, TagSet(source.kind, source.unit, ()), write)
        facts |= {"notes": reader.notes, "layouts": {file: layout._asdict() for file, layout in reader.layouts.items()}}
        if contents and checksum(source) != contents:
            raise InputError(f"{source.name} changed while it was being read. Try again.")
        return facts

    table = cached([repr(source), repr(expand(source.path)), contents] if keep else None, build)
    return Sentences(table, np.arange(table.offsets[-1]))


def store_derived(
    origins: Sequence[Sentences], inputs: list[Any], tags: TagSet, derive: Callable[[], Iterable[Sentence]]
) -> Sentences:
    """The sentences that `origins` and `inputs` determine, with spans of the kind of `tags`."""

    def build(write: Callable[[Columns], None]) -> dict[str, Any]:
        located = ((sentence, "", 0) for sentence in derive())
        return _write_sentences(located, tags, write) | {"notes": [], "layouts": {}}

    keys = [[each.table.key, xxh3_128_hexdigest(each.rows.tobytes())] for each in origins]
    table = cached([keys, inputs] if all(key for key, _ in keys) else None, build)
    return Sentences(table, np.arange(table.offsets[-1]))


def text_at(columns: Columns, row: int) -> str:
    return str(columns["text"][row], "utf-8", "surrogatepass")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A block is many tuples and no cycles; searching it for them again and again would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def _write_sentences(source: Iterable[Located], tags: TagSet, write: Callable[[Columns], None]) -> dict[str, Any]:
    files: dict[str, int] = {}
    labels: Sequence[str] = []
    for located in _in_blocks(source):
        sentences = [sentence for sentence, _, _ in located]
        block = Block.of(sentences, labels)
        labels = block.labels
        places = [(files.setdefault(file, len(files)), line) for _, file, line in located]
        labelled = [sentence.spans is not None and len(sentence.tokens) > 0 for sentence in sentences]
        write(_columns(block, tags) | {"place": np.array(places), "labelled": np.array(labelled, dtype=np.uint8)})
    return {"files": list(files), "labels": labels}


def _in_blocks(source: Iterable[Located]) -> Iterator[list[Located]]:
    block, size = [], 0
    for located in source:
        block.append(located)
        if (size := size + len(located[0].text) + 1) >= BLOCK:
            yield block
            block, size = [], 0
    if block:
        yield block


def _columns(block: Block, tags: TagSet) -> dict[str, Any]:
    bounds, spans, text = block.split(tags.unit, by_tokens=True), block.joined_spans(), block.utf8()
    units = block.joined_units(bounds)
    cutting, forbidden = (TagSet(tags.kind, tags.unit, (), spaces).forbidden(units, spans) for spaces in (True, False))
    return {
        "text": text,
        "tokens": block.tokens,
        "spans": block.spans,
        "units": bounds.astype(np.int32),
        "text_hash": text.hashes(),
        "wording_hash": wording_hashes(block.texts),
        "input_hash": block.input_hashes(by_tokens=tags.unit == "word"),
        "twin_hash": block.twin_hashes() ^ bounds.hashes(),
        "spans_hash": block.spans.hashes(),
        # Counts of spans.
        "cutting": block.spans.sums(cutting),  # that cut a unit
        "spaced": block.spans.sums(forbidden & ~cutting),  # that are words with whitespace inside
        "overlaps": block.spans.sums(spans.starts < np.maximum.accumulate(np.append(0, spans.ends))[:-1]),
        "unknown": block.spans.sums(~spans.known),
    }
