"""`slgan sweep`: search a space for the settings with the best mean dev F1."""

from pathlib import Path
from typing import Any

from slgan_mt import report
from slgan_mt.config import RunConfig
from slgan_mt.errors import InputError
from slgan_mt.search.charts import plot_scores
from slgan_mt.search.cluster import Resources
from slgan_mt.search.ledger import Ledger, Trial
from slgan_mt.search.plan import Plan, carry_out
from slgan_mt.search.settings import without_tests
from slgan_mt.search.space import Search, Space
from slgan_mt.search.tables import as_markdown

USUAL_TRIALS = 30
TRIALS_SHOWN = 10


def sweep(
    base: RunConfig, ds_config: dict[str, Any], resources: Resources, space_file: Path, search: Search,
    trials: int | None, grace: int | None, retry: bool,
) -> None:  # fmt: skip
    space, ledger = Space(space_file, base), Ledger(base, "sweep")
    limit = trials or (float("inf") if search == "grid" else USUAL_TRIALS)

    def propose() -> Trial | None:
        settings = space.propose(ledger.trials, search) if len(ledger.trials) < limit else None
        return ledger.add(settings) if settings else None

    with ledger.taken(space.holds):
        again = ("unfinished", "failed") if retry or not ledger.best else ("unfinished",)
        waiting = [trial for trial in ledger.trials if trial.status in again] or list(filter(None, [propose()]))
        grace = grace or max(1, base.train.epochs // 5)
        carry_out(Plan(waiting, ds_config, list(map(without_tests, space.runs)), propose, grace), ledger, resources)
        if not (best := ledger.best):
            errors = [f"Trial {trial.name} failed: {trial.error}" for trial in ledger.trials if trial.error]
            raise InputError(" ".join(["No trial has finished.", *errors[:1]]))
        plot_scores(ledger.plot, space, ledger.trials, best)

    ranked = sorted(ledger.trials, key=lambda trial: (trial is not best, -trial.score))
    rows = [
        {"trial": trial.name, "status": trial.status, "dev F1": f"{100 * trial.score:.2f}" if trial.scores else ""}
        | {"epochs": len(trial.scores), **trial.settings}
        for trial in ranked[:TRIALS_SHOWN]
    ]
    print(as_markdown(rows), end="")
    report.say(
        f"Best of {len(ranked)}: trial {best.name}\nSettings: {ledger.best_settings}\nModel: {ledger.model}\n"
        f"Every trial: {ledger.table}\nPlot: {ledger.plot}\nCurves and HParams: tensorboard --logdir {ledger.runs}"
    )
