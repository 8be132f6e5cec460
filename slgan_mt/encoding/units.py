"""Cut a text into units, the positions that get one tag each. Whitespace is never a unit.

No unit reaches across a line break, so many texts can be cut at once as the lines of one.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from slgan_mt.data.sentence import Bounds, Unit
from slgan_mt.data.splitting import CLUSTER, split_text
from slgan_mt.encoding.ragged import Ints, offsets_of

_CLINGING = regex.compile(r"[^\p{GCB=Other}\p{GCB=Control}\p{GCB=LV}\p{GCB=LVT}\n]|\p{InCB=Linker}")


class Units(NamedTuple):
    text: str
    starts: Ints
    ends: Ints

    @property
    def texts(self) -> list[str]:
        return slices(self.text, self.starts, self.ends)

    def part(self, units: slice) -> "Units":
        return Units(self.text, self.starts[units], self.ends[units])

    @property
    def after_space(self) -> NDArray[np.bool_]:
        """Whether each unit follows whitespace or opens the text."""
        return self.starts > np.concatenate([[-1], self.ends[:-1]])


def split_units(text: str, unit: Unit, words: Sequence[Bounds] | Ints | None = None) -> Units:
    """Grapheme clusters, syllables or words. Given `words` count for word units only: no other depends on them."""
    if unit != "char":
        if words is None or unit != "word":
            words = split_text(text, unit)
        return Units(text, *np.asarray(words, dtype=np.int64).reshape(-1, 2).T)
    points = code_points(text)
    clinging, inked = (table.take(points, mode="clip") for table in _character_tables())
    # Two characters that do not cling are always apart, so only the few others and their neighbours need the rules.
    edged = np.concatenate([[False], clinging, [False]])
    near = np.flatnonzero(edged[:-2] | clinging | edged[2:])
    clusters = CLUSTER.findall(_text_of(points[near]))
    opens = np.ones(len(points) + 1, dtype=bool)
    opens[near] = False
    opens[near[offsets_of(np.fromiter(map(len, clusters), np.int64))[:-1]]] = True
    cuts = np.flatnonzero(opens)
    visible = np.diff(offsets_of(inked)[cuts]) > 0
    return Units(text, cuts[:-1][visible], cuts[1:][visible])


def slices(text: str, starts: Ints, ends: Ints) -> list[str]:
    return [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _text_of(points: NDArray[np.uint32]) -> str:
    return points.tobytes().decode("utf-32-le", "surrogatepass")


@cache
def _character_tables() -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """By code point: whether it may join a neighbour, and whether it is no space. The last stands for all above it."""
    plane = _text_of(np.arange(2**16, dtype="<u4"))
    clinging = np.zeros(len(plane) + 1, dtype=bool)
    clinging[[*(match.start() for match in _CLINGING.finditer(plane)), -1]] = True
    return clinging, ~np.array([*map(str.isspace, plane), False])
