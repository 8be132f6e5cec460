"""Cut a training sentence that no micro-batch could hold into runs of whole windows."""

from collections.abc import Iterator, Sequence

import numpy as np

from slgan_mt.data.examples import Example, Target
from slgan_mt.data.pieces import Pieces
from slgan_mt.data.tags import TagSet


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
    opens, closes = (np.append(allowed, [True] * 3)[gold] for allowed in tags.legal()[-2:])  # three codes name no tag
    whole = np.logical_or.accumulate(opens) & np.logical_or.accumulate(closes[::-1])[::-1]
    gold = np.where(whole, gold, given)
    return Target(target.sentence, given, gold, int((gold < len(tags)).sum()))
