"""What trials may change in a run, and whether their inputs can be used."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from slgan_mt import report
from slgan_mt.config import RunConfig, changed, flat_settings
from slgan_mt.corpus.checks import piece_warnings
from slgan_mt.corpus.tasks import load_tasks, splits_of
from slgan_mt.errors import InputError

Settings = dict[str, Any]  # values by dotted name


def flat(config: RunConfig) -> Settings:
    return dict(flat_settings(asdict(config)))


def arguments(settings: Settings) -> list[str]:
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]


def vary(base: RunConfig, overrides: Sequence[str], folder: Path) -> RunConfig:
    """`base` with other settings, provided that it is still scored on the same sentences."""
    varied = changed(base, overrides, folder)
    before, after = flat(base), flat(varied)
    for key in [key for key in before | after if before.get(key) != after.get(key)]:
        group, task, setting = [*key.split("."), "", ""][:3]
        if key in ("output", "overwrite", "amend"):
            raise InputError(f"{key} cannot differ between trials.")
        if group == "tasks" and task in base.tasks and setting not in ("train", "weight"):
            raise InputError(f"{key} changes what is scored, so trials that differ in it cannot be compared.")
        for name, each in base.tasks.items():
            if each.dev is None and key in ("train.seed", "train.dev_share", f"tasks.{name}.train"):
                raise InputError(
                    f"{key} changes which sentences are held out for {name}, so trials that differ in it cannot be "
                    f"compared. Set tasks.{name}.dev."
                )
    return varied


def check_inputs(runs: Iterable[RunConfig]) -> None:
    """Load each distinct set of corpora and encoder, which also leaves them in their caches for the trials."""

    def inputs(run: RunConfig) -> str:
        return repr((run.tasks, run.unit, run.encoder, run.start_from, run.window, run.gan.enabled and run.gan.layers))

    notes = []
    for run in {inputs(run): run for run in runs}.values():
        tasks, warnings = load_tasks(run)
        from slgan_mt.training.assembly import assemble  # late, so that a bad file is reported without the wait

        _, spec, examples, _ = assemble(run, tasks)
        notes += warnings + piece_warnings(splits_of(tasks), spec.tokenizer) + examples.notes
    report.warn(dict.fromkeys(notes))
