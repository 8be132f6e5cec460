"""Fit examples to a budget of tokens: cut the long ones, share a batch out, or group them."""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np

from slgan_mt.encoding.examples import Example, Target
from slgan_mt.encoding.pieces import Pieces
from slgan_mt.encoding.tags import TagSet


def cut_to_fit(example: Example, tag_sets: Sequence[TagSet], budget: int) -> Iterator[Example]:
    """Parts of at most `budget` tokens, or of one window. Each unit is in one, read from the window that it had."""
    ids, windows, rows = example.pieces
    if len(ids) <= budget:
        yield example
        return
    window = int(windows[0])  # where there are several, all are equally long
    size = max(1, budget // window) * window
    for start in range(0, len(ids), size):
        own, units = ids[start : start + size], slice(*rows.searchsorted([start, start + size]))
        if len(rows[units]):
            pieces = Pieces(own, [window] * (len(own) // window), rows[units] - start)
            targets = {view: _part(target, units, tag_sets[view]) for view, target in example.targets.items()}
            yield Example(example.units.part(units), pieces, targets)


def _part(target: Target, units: slice, tags: TagSet) -> Target:
    """A span that the cut goes through is left unlabelled, since no legal path begins or ends inside one."""
    given, gold = target.given[units], target.gold[units]
    opens, closes = (
        np.append(allowed, [True] * 3)[gold] for allowed in tags.legal()[-2:]
    )  # three mask ids name no tag
    whole = np.logical_or.accumulate(opens) & np.logical_or.accumulate(closes[::-1])[::-1]
    gold = np.where(whole, gold, given)
    return Target(target.sentence, given, gold, int((gold < len(tags)).sum()))


def balance(examples: Sequence[Example], parts: int) -> list[list[Example]]:
    """Split a batch into parts of nearly equal token counts: longest first, each to the lightest part."""
    shares: list[list[Example]] = [[] for _ in range(parts)]
    loads = [(0, part) for part in range(parts)]
    for example in sorted(examples, key=lambda example: -len(example.pieces.ids)):
        load, part = loads[0]
        shares[part].append(example)
        heapq.heapreplace(loads, (load + len(example.pieces.ids), part))
    return shares


def by_token_budget(examples: Sequence[Example], budget: int) -> list[list[Example]]:
    """Batches for decoding: like lengths together, each of at most `budget` tokens or one example."""
    batches: list[list[Example]] = []
    room = 0
    for example in sorted(examples, key=lambda example: -len(example.pieces.ids)):
        if len(example.pieces.ids) > room:
            batches.append([])
            room = budget
        batches[-1].append(example)
        room -= len(example.pieces.ids)
    return batches
