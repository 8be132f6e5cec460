"""How far a run has come. With the weights and the optimizer it is the whole state: batches, learning rates and every
rank's random numbers follow from the step."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

SKIPS_IN_A_ROW = 10  # fp16 needs a few while its loss scale settles


@dataclass
class Progress:
    step: int = 0
    best_epoch: int = 0
    best_dev: dict[str, dict[str, Any]] = field(default_factory=dict)
    epochs: list[dict[str, float]] = field(default_factory=list)
    skipped: int = 0
    skipped_lately: list[list[str]] = field(default_factory=list)  # the tasks at fault in each of a run of steps

    def count_skips(self, at_fault: Sequence[list[str]]) -> list[str]:
        """Takes the tasks at fault in each step, none in a sound one. Returns those that make training hopeless."""
        for tasks in at_fault:
            self.skipped += bool(tasks)
            self.skipped_lately = [*self.skipped_lately, tasks] if tasks else []
            if len(self.skipped_lately) >= SKIPS_IN_A_ROW:
                return sorted(set().union(*self.skipped_lately))
        return []
