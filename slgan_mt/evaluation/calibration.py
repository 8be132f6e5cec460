"""How well the probabilities of predicted spans foretell which of them are right."""

import numpy as np

from slgan_mt.encoding.ragged import Bools, Floats

TEMPERATURES = [2 ** (step / 2) for step in range(-2, 5)]  # from 0.5 to 4
BINS = 10
_LEAST = 1e-6


def best_temperature(probabilities: Floats, right: Bools) -> float:
    """The least log loss, from each span's probability at each of TEMPERATURES and a parabola through the best three.

    The targets are Platt's, just short of 0 and 1, or a small dev set with no error would ask for certainty.
    """
    if not len(right):
        return 1.0
    targets = np.where(right, 1 - 1 / (right.sum() + 2), 1 / ((~right).sum() + 2))
    clipped = probabilities.astype(np.float64).clip(_LEAST, 1 - _LEAST)
    losses = -(targets * np.log(clipped) + (1 - targets) * np.log1p(-clipped)).sum(1)
    best = int(losses.argmin())
    if not 0 < best < len(losses) - 1:
        return TEMPERATURES[best]
    curve, slope, _ = np.polyfit(np.log(TEMPERATURES[best - 1 : best + 2]), losses[best - 1 : best + 2], 2)
    return round(float(np.exp(-slope / (2 * curve))), 2)


def calibration_error(probabilities: Floats, right: Bools) -> float:
    """The gap between mean probability and share right, over bins of equal width, each weighted by its spans."""
    bins = np.minimum(probabilities * BINS, BINS - 1).astype(np.int64)
    return float(np.abs(np.bincount(bins, probabilities - right)).sum() / len(right))


def error_average_precision(probabilities: Floats, right: Bools) -> float:
    """Of finding the wrong spans by going up from the least probable. Spans that tie are found together."""
    every, wrong = np.sort(probabilities), np.sort(probabilities[~right])
    return float((wrong.searchsorted(wrong, side="right") / every.searchsorted(wrong, side="right")).mean())
