"""Sentences as the model takes them. One that several tasks share becomes one example, and passes the encoder once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from slgan_mt.data.pieces import Pieces, Speller
from slgan_mt.data.sentence import Sentence, Unit
from slgan_mt.data.tags import TagSet
from slgan_mt.data.units import Ints, Units, split_units


class View(NamedTuple):
    """Sentences for one head, and how much of their annotation it is shown."""

    sentences: Sequence[Sentence]
    tags: TagSet
    shown: Literal["text", "words", "labels"]


class Target(NamedTuple):
    sentence: int  # its index in the view
    given: Ints  # the code of each unit, as the decoder knows it
    gold: Ints  # the same, narrowed to the gold tag in training
    labelled: int  # units with a single gold tag


@dataclass
class Example:
    units: Units
    pieces: Pieces
    targets: dict[int, Target] = field(default_factory=dict)  # by view


def build_examples(views: Sequence[View], unit: Unit, speller: Speller) -> list[Example]:
    """Merge the views by text. A text that one view repeats stays repeated; one with no unit yields nothing."""
    examples: dict[tuple[object, int], Example] = {}
    for number, view in enumerate(views):
        repeats: Counter[object] = Counter()
        for index, sentence in enumerate(view.sentences):
            words = sentence.tokens if unit == "word" and view.shown != "text" else None
            source = (sentence.text, words)
            repeats[source] += 1
            key = (source, repeats[source])
            if key not in examples:
                units = split_units(sentence.text, unit, words)
                if not units.texts:
                    continue
                examples[key] = Example(units, speller(units))
            examples[key].targets[number] = _target(view, index, examples[key].units)
    return list(examples.values())


def count_tokens(examples: Sequence[Example]) -> int:
    return sum(len(example.pieces.ids) for example in examples)


def count_labelled(examples: Sequence[Example], views: int) -> list[int]:
    return [sum(each.targets[view].labelled for each in examples if view in each.targets) for view in range(views)]


def _target(view: View, index: int, units: Units) -> Target:
    tags, spans = view.tags, view.sentences[index].spans or ()
    given = tags.from_words(units, spans) if view.shown == "words" and tags.kind == "pos" else tags.from_text(units)
    gold = tags.from_spans(units, spans) if view.shown == "labels" else given
    return Target(index, given, gold, int((gold < len(tags)).sum()))
