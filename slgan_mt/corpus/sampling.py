"""Which examples each step sees. Every rank works this out alone, and all agree."""

import numpy as np
from numpy.typing import NDArray

from slgan_mt.encoding.ragged import Ints


def draw_order(belongs: NDArray[np.bool_], temperature: float, seed: int, epoch: int) -> Ints:
    """As many examples as there are, shuffled, with each task's share going as its size to the power 1/temperature.

    `belongs` is [examples, tasks]. The draw is systematic: an example due 2.3 times comes 2 or 3 times, and at
    temperature 1 each comes once.
    """
    random = np.random.default_rng([seed, epoch])
    order = random.permutation(len(belongs))
    if temperature != 1:
        boosts = belongs.sum(0) ** (1 / temperature - 1)  # [tasks]
        due = (belongs @ boosts / belongs.sum(1))[order].cumsum()  # an example of several tasks takes their mean
        marks = (np.arange(len(order)) + random.random()) / len(order) * due[-1]
        order = random.permutation(order[due.searchsorted(marks)])
    return order
