"""Sentences as the model takes them. One that several tasks share becomes one example, and passes the encoder once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from slgan_mt.data.blocks import Block
from slgan_mt.data.pieces import Pieces, Speller
from slgan_mt.data.ragged import Ints, Ragged
from slgan_mt.data.sentence import Sentence, Unit
from slgan_mt.data.tags import TagSet
from slgan_mt.data.units import Units

Shown = Literal["text", "words", "labels"]


class View(NamedTuple):
    """Sentences for one head, and how much of their annotation it is shown."""

    sentences: Sequence[Sentence]
    tags: TagSet
    shown: Shown


class Target(NamedTuple):
    sentence: int  # its index in the view
    given: Ints  # the code of each unit, as the decoder knows it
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
    codes: Ragged  # given, gold
    labelled: Ints
    pieces: Ints  # of the units alone, without control tokens or the overlap of windows
    unknown: Ints  # of those pieces

    def example(self, row: int, text: str, speller: Speller) -> Example:
        ids, units = self.ids[row], self.units[row]
        return Example(Units(text, units[:, 0], units[:, 1]), Pieces(ids, speller.windows(len(ids)), units[:, 2]), {})

    def target(self, row: int, sentence: int) -> Target:
        codes = self.codes[row]
        return Target(sentence, codes[:, 0], codes[:, 1], self.labelled.item(row))


def encode(block: Block, bounds: Ragged, tags: TagSet, shown: Shown, speller: Speller) -> Encoded:
    """`bounds` are those of the block's units."""
    units, spans = block.joined_units(bounds), block.joined_spans()
    spelled = speller.spell(units)
    by_sentence = Ragged(spelled.values, spelled.offsets[bounds.offsets])
    pieces, offsets = speller.frame(spelled, bounds.offsets)
    given = tags.from_words(units, spans) if shown == "words" and tags.kind == "pos" else tags.from_text(units)
    gold = tags.from_spans(units, spans) if shown == "labels" else given
    return Encoded(
        Ragged(pieces.ids, offsets),
        Ragged(np.column_stack([bounds.values, pieces.rows - bounds.spread(offsets[:-1])]), bounds.offsets),
        Ragged(np.column_stack([given, gold]), bounds.offsets),
        bounds.sums(gold < len(tags)),
        by_sentence.sizes,
        by_sentence.sums(spelled.values == speller.unknown_id),
    )


def build_examples(views: Sequence[View], unit: Unit, speller: Speller) -> list[Example]:
    """Merge the views by text. A text that one view repeats stays repeated; one with no unit yields nothing."""
    examples: dict[tuple[object, int], Example] = {}
    for number, view in enumerate(views):
        sentences, by_tokens = list(view.sentences), unit == "word" and view.shown != "text"
        block = Block.of(sentences)
        encoded = encode(block, block.split(unit, by_tokens), view.tags, view.shown, speller)
        repeats: Counter[object] = Counter()
        for row in np.flatnonzero(encoded.units.sizes).tolist():
            text, tokens, _ = sentences[row]
            source = (text, tokens if by_tokens else None)
            repeats[source] += 1
            key = (source, repeats[source])
            if key not in examples:
                examples[key] = encoded.example(row, text, speller)
            examples[key].targets[number] = encoded.target(row, row)
    return list(examples.values())


def count_tokens(examples: Sequence[Example]) -> int:
    return sum(len(example.pieces.ids) for example in examples)


def count_labelled(examples: Sequence[Example], views: int) -> list[int]:
    return [sum(each.targets[view].labelled for each in examples if view in each.targets) for view in range(views)]
