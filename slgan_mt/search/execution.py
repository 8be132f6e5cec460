"""A plan's way to Ray and back."""

import shutil

from slgan_mt import report
from slgan_mt.search.cluster import Resources, connected
from slgan_mt.search.plan import Plan
from slgan_mt.search.settings import check_inputs
from slgan_mt.search.trial_store import TrialStore


def carry_out(plan: Plan, store: TrialStore, resources: Resources) -> None:
    if plan.waiting:
        check_inputs(plan.examples)
        storage = store.runs / ".ray"  # Tune wants one that every node can write to, but nothing is read back
        with connected(resources) as fitted:
            from slgan_mt.search.tuner import tune_trials

            store.begin()
            shutil.rmtree(storage, ignore_errors=True)
            report.say(
                f"{fitted.parallel} trial(s) at once, each of {fitted.ranks} rank(s) with {fitted.cpus} CPU(s) and "
                f"{fitted.gpus:g} GPU(s). Curves: tensorboard --logdir {store.runs}"
            )
            tune_trials(store, plan, fitted, storage)
        shutil.rmtree(storage, ignore_errors=True)
    store.publish()
