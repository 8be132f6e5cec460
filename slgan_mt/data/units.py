"""Cut a text into units, the positions that get one tag each. Whitespace is never a unit."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from slgan_mt.data.sentence import Bounds, Unit

Ints = NDArray[np.int64]

_CLUSTER = regex.compile(r"\X")
_WORD = regex.compile(
    r"""
      https?://\S*[\w/]
    | (?:\p{L}\.){2,}                                    # U.S.
    | (?i: \w+(?=n['’]t\b) | n['’]t\b )                  # do n't
    | (?i: ['’](?:s|d|m|ll|re|ve)\b )                    # we 're
    | \w+ (?: (?: - | (?<=\d)[.,:/](?=\d) | ['’](?=\w{3}) ) \w+ )*    # well-known, 1,000.5, O'Brien
    | (?!\s)\X
    """,
    regex.VERBOSE,
)


class Units(NamedTuple):
    texts: list[str]
    starts: Ints
    ends: Ints

    @property
    def after_space(self) -> NDArray[np.bool_]:
        """Whether each unit follows whitespace or opens the text."""
        return self.starts > np.concatenate([[-1], self.ends[:-1]])


def split_units(text: str, unit: Unit, words: Sequence[Bounds] | None = None) -> Units:
    """Grapheme clusters, or words. Given `words` count for word units only: characters never depend on them."""
    if unit == "word":
        bounds = [match.span() for match in _WORD.finditer(text)] if words is None else words
        starts, ends = np.array(bounds, dtype=np.int64).reshape(-1, 2).T
        return Units([text[start:end] for start, end in bounds], starts, ends)
    clusters = _CLUSTER.findall(text)
    sizes = np.fromiter(map(len, clusters), np.int64, len(clusters))
    visible = ~np.fromiter(map(str.isspace, clusters), np.bool_, len(clusters))
    ends = sizes.cumsum()
    return Units(list(compress(clusters, visible.tolist())), (ends - sizes)[visible], ends[visible])
