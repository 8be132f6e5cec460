"""The linear-chain CRF on a CPU, for training and for tagging. It is compiled, and visits only legal transitions.

`emissions` is [units, tags], for sequences that lie end to end, and `offsets` [sequences + 1] says where each starts.
`transitions` is [tags + 2, tags]: the scores from each tag (a row) to the next, then those of starting, then of ending.
Sums run in float64, whose range holds paths that trail the best by hundreds of nats.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from slgan_mt.encoding.ragged import Bools, Floats, Ints, offsets_of

IMPOSSIBLE = -1e4  # finite, because -inf turns into NaN under subtraction
_RULED_OUT = IMPOSSIBLE / 10  # a temperature may have divided it
_LEAST = 1e-280  # a smaller sum of probabilities has lost its precision


class _Steps(NamedTuple):
    """For each tag, the tags from which it can be reached in one direction."""

    offsets: Ints
    sources: Ints
    scores: Floats
    odds: Floats
    first: Floats  # [tags]: the scores at the end where this direction begins
    last: Floats

    @staticmethod
    def of(into: Floats, first: Floats, last: Floats) -> "_Steps":
        legal = ~(into < _RULED_OUT)  # NaN must reach the loss
        scores, sources = into[legal], np.ascontiguousarray(np.nonzero(legal)[1])
        return _Steps(offsets_of(legal.sum(1)), sources, scores, np.exp(scores), first, last)


class Crf:
    def __init__(self, transitions: Floats) -> None:
        self.transitions = table = np.array(transitions, np.float64)
        self._forward = _Steps.of(table[:-2].T, table[-2], table[-1])
        self._backward = _Steps.of(table[:-2], table[-1], table[-2])

    def best_path(self, emissions: Floats, offsets: Ints) -> Ints:
        return _viterbi(_plain(emissions), offsets, self._forward)

    def messages(self, emissions: Floats, offsets: Ints) -> tuple[Floats, Floats, Floats]:
        """The log weight of reaching each tag from the start and from the end, each row up to a constant; and each
        sequence's log-partition."""
        incoming, totals = _sweep(_plain(emissions), offsets, self._forward, False)
        return incoming, _sweep(_plain(emissions), offsets, self._backward, True)[0], totals

    def gradients(
        self, emissions: Floats, offsets: Ints, incoming: Floats, outgoing: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The expected counts of tags and of transitions, each sequence under its weight."""
        return _expected_counts(_plain(emissions), offsets, self._forward, incoming, outgoing, _plain(weights))

    def span_probabilities(self, emissions: Floats, offsets: Ints, path: Ints, opens: Bools) -> Floats:
        """For each unit, the probability of `path` from the last unit that `opens` up to it."""
        incoming, outgoing, _ = self.messages(emissions, offsets)
        return _chain(_plain(emissions), self.transitions, incoming, outgoing, path, opens)


def _plain(values: Floats) -> Floats:
    """Every other layout or type would be compiled afresh."""
    return np.ascontiguousarray(values, np.float32)


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(function, cache=True, nogil=True)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(function, nogil=True)


@_compiled
def _best_step(state: Floats, steps: _Steps, tag: int) -> tuple[float, int]:
    best, origin = 10 * IMPOSSIBLE, 0
    for step in range(steps.offsets[tag], steps.offsets[tag + 1]):
        score = state[steps.sources[step]] + steps.scores[step]
        if score > best:
            best, origin = score, steps.sources[step]
    return best, origin


@_compiled
def _normalise(state: Floats, odds: Floats) -> float:
    """Lowers `state` by its largest value, which is returned, and fills `odds` with its exponentials."""
    peak = float(state.max())
    for tag in range(len(state)):
        state[tag] -= peak
        odds[tag] = 0.0 if state[tag] < -700 else np.exp(state[tag])
    return peak


@_compiled
def _viterbi(emissions: Floats, offsets: Ints, steps: _Steps) -> Ints:
    units, tags = emissions.shape
    path, origins = np.zeros(units, np.int64), np.empty((np.diff(offsets).max(), tags), np.int16)
    state, following = np.empty(tags), np.empty(tags)
    for sequence in range(len(offsets) - 1):
        start, end = offsets[sequence], offsets[sequence + 1]
        for row in range(start, end):
            for tag in range(tags):
                score, origin = (steps.first[tag], 0) if row == start else _best_step(state, steps, tag)
                emission = emissions[row, tag] if np.isfinite(emissions[row, tag]) else 0.0  # the path stays legal
                following[tag], origins[row - start, tag] = score + emission, origin
            peak = following.max()
            for tag in range(tags):
                state[tag] = following[tag] - peak
        best = (state + steps.last).argmax()
        for row in range(end - 1, start - 1, -1):
            path[row], best = best, origins[row - start, best]
    return path


@_compiled
def _sweep(emissions: Floats, offsets: Ints, steps: _Steps, backwards: bool) -> tuple[Floats, Floats]:
    units, tags = emissions.shape
    messages, totals = np.empty((units, tags)), np.zeros(len(offsets) - 1)
    state, odds = np.empty(tags), np.empty(tags)
    for sequence in range(len(totals)):
        start, end = offsets[sequence], offsets[sequence + 1]
        for position in range(end - start):
            row = end - 1 - position if backwards else start + position
            for tag in range(tags):
                if position == 0 or emissions[row, tag] < _RULED_OUT:  # a masked tag has no weight to be worked out
                    messages[row, tag] = steps.first[tag] if position == 0 else 0.0
                    continue
                total = 0.0
                for step in range(steps.offsets[tag], steps.offsets[tag + 1]):
                    total += odds[steps.sources[step]] * steps.odds[step]
                messages[row, tag] = _best_step(state, steps, tag)[0] if total < _LEAST else np.log(total)
            for tag in range(tags):
                state[tag] = messages[row, tag] + emissions[row, tag]
            totals[sequence] += _normalise(state, odds)
        if end > start:
            state += steps.last
            totals[sequence] += _normalise(state, odds) + np.log(odds.sum())
    return messages, totals


@_compiled
def _expected_counts(
    emissions: Floats, offsets: Ints, steps: _Steps, incoming: Floats, outgoing: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    units, tags = emissions.shape
    d_emissions, d_transitions = np.empty((units, tags), np.float32), np.zeros((tags + 2, tags))
    state, marginals, previous, pairs = np.empty(tags), np.empty(tags), np.empty(tags), np.zeros(len(steps.odds))
    for sequence in range(len(weights)):
        start, end = offsets[sequence], offsets[sequence + 1]
        for row in range(start, end):
            for tag in range(tags):
                state[tag] = incoming[row, tag] + emissions[row, tag] + outgoing[row, tag]
            _normalise(state, marginals)
            scale = weights[sequence] / marginals.sum()
            for tag in range(tags):
                count = marginals[tag] * scale
                d_emissions[row, tag] = count
                if row == end - 1:
                    d_transitions[tags + 1, tag] += count
                if row == start:
                    d_transitions[tags, tag] += count
                elif count != 0 and incoming[row, tag] >= np.log(_LEAST):
                    share = count / np.exp(incoming[row, tag])
                    for step in range(steps.offsets[tag], steps.offsets[tag + 1]):
                        pairs[step] += previous[steps.sources[step]] * share
                state[tag] = incoming[row, tag] + emissions[row, tag]
            _normalise(state, previous)
    for tag in range(tags):
        for step in range(steps.offsets[tag], steps.offsets[tag + 1]):
            d_transitions[steps.sources[step], tag] = pairs[step] * steps.odds[step]
    return d_emissions, d_transitions


@_compiled
def _chain(
    emissions: Floats, transitions: Floats, incoming: Floats, outgoing: Floats, path: Ints, opens: Bools
) -> Floats:
    units, tags = emissions.shape
    result, state, odds = np.empty(units), np.empty(tags), np.empty(tags)
    for row in range(units):
        alone = row == 0 or opens[row]
        for tag in range(tags):
            behind = incoming[row, tag] if alone else transitions[path[row - 1], tag]
            state[tag] = behind + emissions[row, tag] + outgoing[row, tag]
        _normalise(state, odds)
        result[row] = odds[path[row]] / odds.sum() * (1.0 if alone else result[row - 1])
    return result
