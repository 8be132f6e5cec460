"""The confidence interval of a score's mean over seeds, from what each sentence adds to the score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from slgan_mt.encoding.ragged import Ints

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    value: float
    sentences: Ints  # their hashes; one may come several times
    influence: NDArray[np.float64]  # on the value, to first order (the delta method)


def ratio(counts: Ints) -> Estimate:
    """From a row for each sentence: its hash, and what it adds to the numerator and the denominator."""
    sentences, above, below = counts.T
    total = max(below.sum(), 1)
    value = float(above.sum() / total)
    return Estimate(value, sentences, (above - value * below) / total)


def weighted(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    terms = list(zip(estimates, weights, strict=True))
    return Estimate(
        sum(weight * each.value for each, weight in terms),
        np.concatenate([each.sentences for each in estimates]),
        np.concatenate([weight * each.influence for each, weight in terms]),
    )


def half_width(by_seed: Sequence[Estimate]) -> float:
    """Of the interval around their mean, for other seeds and other sentences of the same kind.

    The spread over seeds holds all that differs between them, chance on single sentences included. What the choice of
    sentences does to every seed alike does not show in it, and is the covariance between seeds. Each part takes its own
    quantile, since the first rests on only a few values.
    """
    count, level = len(by_seed), (1 + CONFIDENCE) / 2
    of_seeds = np.var([each.value for each in by_seed], ddof=1) / count
    covariances = _variance(weighted(by_seed, [1] * count)) - sum(map(_variance, by_seed))
    of_sentences = max(0, covariances / (count * (count - 1)))
    return float(np.sqrt(stdtrit(count - 1, level) ** 2 * of_seeds + ndtri(level) ** 2 * of_sentences))


def _variance(estimate: Estimate) -> float:
    by_sentence = np.bincount(np.unique(estimate.sentences, return_inverse=True)[1], estimate.influence)
    return float(by_sentence @ by_sentence)
