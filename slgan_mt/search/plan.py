"""The trials that a command wants, and their way to Ray and back."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from slgan_mt import report
from slgan_mt.config import RunConfig
from slgan_mt.search.cluster import Resources, connected
from slgan_mt.search.ledger import Ledger, Trial
from slgan_mt.search.settings import check_inputs


@dataclass
class Plan:
    waiting: list[Trial]
    ds_config: dict[str, Any]
    examples: list[RunConfig]  # runs that between them have every input of the trials
    propose: Callable[[], Trial | None] = lambda: None  # asked whenever there is room and none is waiting
    grace: int | None = None  # the epoch of ASHA's first rung; None stops no trial
    afterwards: Callable[[RunConfig], None] | None = None


def carry_out(plan: Plan, ledger: Ledger, resources: Resources) -> None:
    if plan.waiting:
        check_inputs(plan.examples)
        storage = ledger.runs / ".ray"  # Tune wants one that every node can write to, but nothing is read back
        with connected(resources) as fitted:
            from slgan_mt.search.tuner import tune_trials

            ledger.begin()
            shutil.rmtree(storage, ignore_errors=True)
            report.say(
                f"{fitted.parallel} trial(s) at once, each of {fitted.ranks} rank(s) with {fitted.cpus} CPU(s) and "
                f"{fitted.gpus:g} GPU(s). Curves: tensorboard --logdir {ledger.runs}"
            )
            tune_trials(ledger, plan, fitted, storage)
        shutil.rmtree(storage, ignore_errors=True)
    ledger.publish()
