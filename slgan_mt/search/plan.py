"""The trials that a command wants."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from slgan_mt.config import RunConfig
from slgan_mt.search.trial_store import Trial


@dataclass
class Plan:
    waiting: list[Trial]
    ds_config: dict[str, Any]
    examples: list[RunConfig]  # runs that between them have every input of the trials
    propose: Callable[[], Trial | None] = lambda: None  # asked whenever there is room and none is waiting
    grace: int | None = None  # the epoch of ASHA's first rung; None stops no trial
    afterwards: Callable[[RunConfig], None] | None = None
