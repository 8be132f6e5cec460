"""Sentences as the model takes them. One that several tasks share becomes one example, and passes the encoder once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slgan_mt.data.sentence import Sentence, Unit
from slgan_mt.encoding.blocks import Block
from slgan_mt.encoding.pieces import Pieces, PieceTokenizer
from slgan_mt.encoding.ragged import Hashes, Ints, Ragged, index_in
from slgan_mt.encoding.tags import TagSet
from slgan_mt.encoding.units import Units

Shown = Literal["text", "words", "labels"]
_STRIDE = np.uint64(0x9E3779B97F4A7C15)  # between the keys of a text's repeats


class View(NamedTuple):
    """Sentences for one head, and how much of their annotation it is shown."""

    sentences: Sequence[Sentence]
    tags: TagSet
    shown: Shown


class Target(NamedTuple):
    sentence: int  # its index in the view
    given: Ints  # the mask id of each unit, as the decoder knows it
    gold: Ints  # the same, narrowed to the gold tag in training
    labelled: int  # units with a single gold tag


@dataclass(slots=True)
class Example:
    units: Units
    pieces: Pieces
    targets: dict[int, Target] = field(default_factory=dict)  # by view


class Encoded(NamedTuple):
    """What examples are cut from, with a row for each sentence of a block."""

    ids: Ragged
    units: Ragged  # start, end, and the row of `ids` where it is read
    mask_ids: Ragged  # given, gold
    labelled: Ints
    pieces: Ints  # of the units alone, without control tokens or the overlap of windows
    unknown: Ints  # of those pieces

    def example(self, row: int, text: str, tokenizer: PieceTokenizer) -> Example:
        ids, units = self.ids[row], self.units[row]
        return Example(Units(text, units[:, 0], units[:, 1]), Pieces(ids, tokenizer.windows(len(ids)), units[:, 2]), {})

    def target(self, row: int, sentence: int) -> Target:
        mask_ids = self.mask_ids[row]
        return Target(sentence, mask_ids[:, 0], mask_ids[:, 1], self.labelled.item(row))


def encode(block: Block, bounds: Ragged, tags: TagSet, shown: Shown, tokenizer: PieceTokenizer) -> Encoded:
    """`bounds` are those of the block's units."""
    units, spans = block.joined_units(bounds), block.joined_spans()
    unit_pieces = tokenizer.tokenize(units)
    by_sentence = Ragged(unit_pieces.values, unit_pieces.offsets[bounds.offsets])
    pieces, offsets = tokenizer.frame(unit_pieces, bounds.offsets)
    given = tags.from_words(units, spans) if shown == "words" and tags.kind == "pos" else tags.from_text(units)
    gold = tags.from_spans(units, spans) if shown == "labels" else given
    return Encoded(
        Ragged(pieces.ids, offsets),
        Ragged(np.column_stack([bounds.values, pieces.rows - bounds.spread(offsets[:-1])]), bounds.offsets),
        Ragged(np.column_stack([given, gold]), bounds.offsets),
        bounds.sums(gold < len(tags)),
        by_sentence.sizes,
        by_sentence.sums(unit_pieces.values == tokenizer.unknown_id),
    )


def merge(views: Sequence[Hashes]) -> NDArray[np.int32]:
    """From each view's input hashes, [examples, views]: the index of each example among a view's sentences, or -1.

    A text that one view repeats stays repeated: its second copy merges only with another view's second copy.
    """
    keys, examples_by_view = np.empty(0, np.uint64), []
    for own in map(_with_repeats_apart, views):
        examples = index_in(own, keys)
        new = examples < 0
        examples[new] = len(keys) + np.arange(new.sum())
        keys = np.concatenate([keys, own[new]])
        examples_by_view.append(examples)
    members = np.full((len(keys), len(views)), -1, dtype=np.int32)
    for view, examples in enumerate(examples_by_view):
        members[examples, view] = np.arange(len(examples))
    return members


def _with_repeats_apart(hashes: Hashes) -> Hashes:
    keys, order = hashes.copy(), hashes.argsort(kind="stable")
    ordered = hashes[order]
    repeats = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    keys[order[repeats]] += (repeats - ordered.searchsorted(ordered[repeats])).view(np.uint64) * _STRIDE
    return keys


def build_examples(views: Sequence[View], unit: Unit, tokenizer: PieceTokenizer) -> list[Example]:
    """The views' sentences, merged. One with no unit yields nothing."""
    blocks = [Block.of(list(view.sentences)) for view in views]
    by_tokens = [unit == "word" and view.shown != "text" for view in views]
    members = merge(list(map(Block.input_hashes, blocks, by_tokens)))
    examples: dict[int, Example] = {}
    for number, (view, block) in enumerate(zip(views, blocks, strict=True)):
        encoded = encode(block, block.split(unit, by_tokens[number]), view.tags, view.shown, tokenizer)
        for index in np.flatnonzero(members[:, number] >= 0).tolist():
            row = members.item(index, number)
            if index not in examples:
                examples[index] = encoded.example(row, block.texts[row], tokenizer)
            examples[index].targets[number] = encoded.target(row, row)
    return [examples[index] for index in sorted(examples) if len(examples[index].units.starts)]


def count_tokens(examples: Sequence[Example]) -> int:
    return sum(len(example.pieces.ids) for example in examples)


def count_labelled(examples: Sequence[Example], views: int) -> list[int]:
    return [sum(each.targets[view].labelled for each in examples if view in each.targets) for view in range(views)]
