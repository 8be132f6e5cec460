"""From windows of pieces to each head's CRF, in batches of bounded size. The back ends supply the encoder."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from slgan_mt.decoding.crf import IMPOSSIBLE, Crf
from slgan_mt.encoding.batch import Batch, Sequences
from slgan_mt.encoding.ragged import Bools, Floats, Ints, offsets_of, ranges
from slgan_mt.errors import InputError
from slgan_mt.storage.spec import ModelSpec, Weights, as_array

_MOST_LOGITS = 2**22  # that the CRFs take at once


class Lattice(Protocol):
    """One head's CRF over a flat batch."""

    @property
    def emissions(self) -> Any: ...

    def best_path(self) -> Ints: ...

    def probabilities(self, path: Ints, opens: Bools, temperature: float) -> Floats:
        """For each unit, the probability of `path` from the opening of its span up to it.

        The temperature divides the score of every path, so the best one stays the best.
        """


class _CpuLattice(NamedTuple):
    emissions: Floats
    offsets: Ints
    crfs: dict[float, Crf]  # by temperature

    def best_path(self) -> Ints:
        return self.crfs[1].best_path(self.emissions, self.offsets)

    def probabilities(self, path: Ints, opens: Bools, temperature: float) -> Floats:
        if temperature not in self.crfs:
            self.crfs[temperature] = Crf(self.crfs[1].transitions / temperature)
        return self.crfs[temperature].span_probabilities(self.emissions / temperature, self.offsets, path, opens)


class Network(ABC):
    def __init__(self, spec: ModelSpec, weights: Weights) -> None:
        self.token_budget = 2048 if spec.is_student else 1024  # in a batch, which stays in a CPU's cache
        self._columns = offsets_of([len(tags) for tags in spec.heads.values()]).tolist()
        self.unit_budget = min(16384, _MOST_LOGITS // self._columns[-1])  # that the CRFs take at once
        self._penalties = {head: np.float32(IMPOSSIBLE) * ~tags.allowed() for head, tags in spec.heads.items()}
        self._crfs = {}
        for number, (head, tags) in enumerate(spec.heads.items()):
            try:
                parts = [as_array(weights[f"heads.{number}.crf.{part}transitions"]) for part in ("", "start_", "end_")]
                self._crfs[head] = {1.0: Crf(np.where(tags.legal(), np.vstack(parts), IMPOSSIBLE))}
            except (KeyError, ValueError) as error:
                raise InputError(f"The model's weights do not fit its description. {str(error)[:300]}") from None

    def logits(self, pieces: Ints, lengths: Ints, rows: Ints | None = None) -> dict[str, Any]:
        """Each head's [tokens or `rows`, tags], for windows of these lengths. Those of like length go together."""
        starts, order = offsets_of(lengths), np.argsort(-lengths, kind="stable")
        tokens, parts, done = ranges(starts[order], lengths[order]), [], 0
        for run in runs(lengths[order], self.token_budget):
            sizes = lengths[order[run]]
            windows = Sequences(offsets_of(sizes), sizes.tolist(), int(sizes[0]))
            own = pieces[tokens[done : (done := done + windows.offsets[-1])]]
            parts.append(self._forward(Batch(own, ranges(np.zeros_like(sizes), sizes), windows, [])))
        places = np.empty_like(tokens)
        places[tokens] = np.arange(len(tokens))
        logits = self._gather(parts, places if rows is None else places[rows])
        return {head: logits[:, self._columns[n] : self._columns[n + 1]] for n, head in enumerate(self._crfs)}

    def lattice(self, head: str, logits: Any, mask_ids: Ints, offsets: Ints, forbidden: Bools | None = None) -> Lattice:
        emissions = logits + self._penalties[head][mask_ids]
        if forbidden is not None:
            emissions[forbidden] += IMPOSSIBLE
        return _CpuLattice(emissions, offsets, self._crfs[head])

    def crf(self, head: str) -> Crf:
        return self._crfs[head][1]

    @abstractmethod
    def _forward(self, batch: Batch[Ints]) -> Any:
        """The logits [tokens, tags of every head]."""

    def _gather(self, parts: list[Any], rows: Ints) -> Any:
        return np.concatenate(parts)[rows]


def runs(sizes: Ints, budget: int) -> Iterator[slice]:
    """Consecutive items, each run of them within the budget or of one item."""
    totals, start = np.cumsum(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(totals.searchsorted(totals[start] - sizes[start] + budget, side="right")))
        yield slice(start, stop)
        start = stop
