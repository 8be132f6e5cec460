"""`slgan sweep`: search a space for the settings with the best mean dev F1."""

from pathlib import Path
from typing import Any

from slgan_mt import report
from slgan_mt.config import RunConfig, without_tests
from slgan_mt.errors import InputError
from slgan_mt.search.charts import plot_scores
from slgan_mt.search.cluster import Resources
from slgan_mt.search.execution import carry_out
from slgan_mt.search.plan import Plan
from slgan_mt.search.space import Search, Space
from slgan_mt.search.trial_store import Trial, TrialStore
from slgan_mt.table_formats import as_markdown

USUAL_TRIALS = 30
TRIALS_SHOWN = 10


def sweep(
    base: RunConfig, ds_config: dict[str, Any], resources: Resources, space_file: Path, search: Search,
    trials: int | None, grace: int | None, retry: bool,
) -> None:  # fmt: skip
    space, store = Space(space_file, base), TrialStore(base, "sweep")
    limit = trials or (float("inf") if search == "grid" else USUAL_TRIALS)

    def propose() -> Trial | None:
        settings = space.propose(store.trials, search) if len(store.trials) < limit else None
        return store.add(settings) if settings else None

    with store.taken(space.holds):
        again = ("unfinished", "failed") if retry or not store.best else ("unfinished",)
        waiting = [trial for trial in store.trials if trial.status in again] or list(filter(None, [propose()]))
        grace = grace or max(1, base.train.epochs // 5)
        carry_out(Plan(waiting, ds_config, list(map(without_tests, space.runs)), propose, grace), store, resources)
        if not (best := store.best):
            errors = [f"Trial {trial.name} failed: {trial.error}" for trial in store.trials if trial.error]
            raise InputError(" ".join(["No trial has finished.", *errors[:1]]))
        plot_scores(store.plot, space, store.trials, best)

    ranked = sorted(store.trials, key=lambda trial: (trial is not best, -trial.score))
    rows = [
        {"trial": trial.name, "status": trial.status, "dev F1": f"{100 * trial.score:.2f}" if trial.scores else ""}
        | {"epochs": len(trial.scores), **trial.settings}
        for trial in ranked[:TRIALS_SHOWN]
    ]
    print(as_markdown(rows), end="")
    report.say(
        f"Best of {len(ranked)}: trial {best.name}\nSettings: {store.best_settings}\nModel: {store.model}\n"
        f"Every trial: {store.table}\nPlot: {store.plot}\nCurves and HParams: tensorboard --logdir {store.runs}"
    )
