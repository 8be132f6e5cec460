"""Vary a batch, so that a model cannot learn its sentences by heart: swap entities of one label, and hide pieces."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from slgan_mt.encoding.examples import Example, Target
from slgan_mt.encoding.pieces import Pieces, PieceTokenizer
from slgan_mt.encoding.ragged import Ints
from slgan_mt.encoding.tags import TagSet
from slgan_mt.encoding.units import Units


class _Part(NamedTuple):
    """Some units of an example."""

    example: Example
    first: int
    after: int


def masked(example: Example, share: float, mask_id: int, random: Generator) -> Example:
    """With the first piece of that share of its units hidden."""
    ids, rows = example.pieces.ids.copy(), example.pieces.rows
    ids[rows[random.random(len(rows)) < share]] = mask_id
    return replace(example, pieces=example.pieces._replace(ids=ids))


def swapped(
    batch: Sequence[Example], share: float, tag_sets: Sequence[TagSet], tokenizer: PieceTokenizer, random: Generator
) -> list[Example]:
    """With that share of the entities replaced by others of the batch, which bring their tags for every task."""
    entities = [_entities(example, tag_sets) for example in batch]
    donors = defaultdict(list)
    for own in entities:
        for label, entity in own:
            donors[label, *entity.example.targets].append(entity)
    result = []
    for example, own in zip(batch, entities, strict=True):
        parts, done = [], 0
        for label, entity in own:
            if random.random() < share:
                alike = donors[label, *example.targets]
                parts += [_Part(example, done, entity.first), alike[random.integers(len(alike))]]
                done = entity.after
        if parts:
            spliced = _spliced([*parts, _Part(example, done, len(example.pieces.rows))], tag_sets, tokenizer)
            example = spliced if len(spliced.pieces.ids) <= tokenizer.window else example
        result.append(example)
    return result


def _entities(example: Example, tag_sets: Sequence[TagSet]) -> list[tuple[str, _Part]]:
    """Those of its first task of that kind, where every task is known to have a boundary at both of their ends."""
    view = next((view for view in example.targets if tag_sets[view].kind == "ner"), None)
    if view is None or len(example.pieces.windows) > 1:
        return []
    opens, closes = np.logical_and.reduce(
        [tag_sets[each].ends(target.gold) for each, target in example.targets.items()]
    )
    tags, gold = tag_sets[view], example.targets[view].gold
    firsts, lasts = tags.extents(np.minimum(gold, len(tags) - 1))  # which takes an unlabelled unit for O
    extents = zip(firsts.tolist(), lasts.tolist(), strict=True)
    return [
        (tags.label_of[gold[first]], _Part(example, first, last + 1))
        for first, last in extents
        if opens[first] and closes[last]
    ]


def _spliced(parts: Sequence[_Part], tag_sets: Sequence[TagSet], tokenizer: PieceTokenizer) -> Example:
    pieces: list[Ints] = []
    sizes: list[Ints] = []
    for example, first, after in parts:
        ids, _, rows = example.pieces
        bounds = np.append(rows, len(ids) - len(tokenizer.after))[first : after + 1]
        pieces.append(ids[bounds[0] : bounds[-1]])
        sizes.append(np.diff(bounds))
    ids = np.concatenate([tokenizer.before, *pieces, tokenizer.after], dtype=np.int64, casting="unsafe")
    rows = np.concatenate([[len(tokenizer.before)], *sizes]).cumsum()[:-1]
    targets = {}
    for view, target in parts[0].example.targets.items():
        given = np.concatenate([example.targets[view].given[first:after] for example, first, after in parts])
        gold = np.concatenate([example.targets[view].gold[first:after] for example, first, after in parts])
        targets[view] = Target(target.sentence, given, gold, int((gold < len(tag_sets[view])).sum()))
    return Example(Units("", rows, rows), Pieces(ids, [len(ids)], rows), targets)  # training needs no text
