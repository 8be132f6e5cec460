"""`slgan compare`: train each variant with each seed, and tell how far it differs from the first."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Literal

from slgan_mt import report
from slgan_mt.config import RunConfig
from slgan_mt.errors import InputError
from slgan_mt.search.cluster import Resources
from slgan_mt.search.counts import Column, read_counts, write_counts
from slgan_mt.search.execution import carry_out
from slgan_mt.search.intervals import CONFIDENCE, Estimate, half_width, ratio, weighted
from slgan_mt.search.plan import Plan
from slgan_mt.search.settings import Settings, flat, vary
from slgan_mt.search.trial_store import Trial, TrialStore
from slgan_mt.table_formats import Rows, as_csv, as_latex, as_markdown

USUAL_VARIANTS = (
    "BERT-CRF: gan.enabled=false",
    "SLGAN, paper: gan.enabled=true gan.fusion=paper gan.lambda_=1",
    "SLGAN, aligned: gan.enabled=true gan.fusion=aligned",
)


def compare(
    base: RunConfig, ds_config: dict[str, Any], resources: Resources, texts: Sequence[str], seeds: int,
    split: Literal["test", "dev"], to: Literal["markdown", "csv", "latex"],
) -> None:  # fmt: skip
    variants, store = read_variants(texts or USUAL_VARIANTS, base), TrialStore(base, "compare")
    with store.taken():
        trials: dict[str, list[Trial]] = {name: [] for name in variants}
        for seed in range(base.train.seed, base.train.seed + seeds):
            for name, settings in variants.items():
                seeded = settings | {"train.seed": seed}
                trials[name].append(next((t for t in store.trials if t.settings == seeded), None) or store.add(seeded))
        waiting = [trial for row in zip(*trials.values(), strict=True) for trial in row if trial.status != "finished"]
        carry_out(Plan(waiting, ds_config, list(map(store.run, waiting)), afterwards=write_counts), store, resources)
        for name, runs in trials.items():
            if failed := next((trial for trial in runs if trial.error), None):  # a mean without it would flatter
                raise InputError(f"Trial {failed.name}, of {name}, failed: {failed.error} This command tries it again.")
        scores = {name: [_estimates(base, store.runs / t.name, split) for t in runs] for name, runs in trials.items()}

    rows = summarise(scores)
    print(as_csv(rows) if to == "csv" else (as_latex if to == "latex" else as_markdown)(paper_table(rows)), end="")
    report.say(
        f"Mean ± SD over {seeds} seeds, and differences with {CONFIDENCE:.0%} confidence intervals over seeds and "
        f"sentences. Every trial: {store.table}"
    )


def read_variants(texts: Sequence[str], base: RunConfig) -> dict[str, Settings]:
    """From `NAME: key=value ...`, of which either part may be left out, to what each changes in the run."""
    variants: dict[str, Settings] = {}
    own = flat(base)
    for text in texts:
        named = re.fullmatch(r"([^=:]+)(?::(.*))?", text, re.DOTALL)
        name, overrides = (named[1].strip(), named[2] or "") if named else (text.strip(), text)
        try:
            varied = flat(vary(base, shlex.split(overrides), Path.cwd()))
        except ValueError as error:
            raise InputError(f"Variant {text!r}: {error}") from None
        settings = {key: value for key, value in varied.items() if value != own.get(key)}
        if "train.seed" in settings:
            raise InputError(f"Variant {text!r}: every variant takes the same seeds, which count up from the run's.")
        for other, others in variants.items():
            if name == other or settings == others:
                same = "name" if name == other else "settings"
                raise InputError(f"Variants {other!r} and {name!r} have the same {same}. Write NAME: key=value ...")
        variants[name] = settings
    return variants


def summarise(scores: dict[str, list[dict[Column, Estimate]]]) -> Rows:
    """A row for each variant and column, from the scores of each variant's seeds."""
    first, rows = next(iter(scores.values())), []
    # R_oov is missing from a run that knows every word.
    columns = [column for column in first[0] if all(column in run for runs in scores.values() for run in runs)]
    for name, runs in scores.items():
        for column in columns:
            values = [run[column].value for run in runs]
            row: dict[str, Any] = dict(zip(("variant", "task", "split", "measure"), (name, *column), strict=True))
            row |= {"seeds": len(runs), "mean": fmean(values), "sd": stdev(values)}
            if runs is not first:
                gains = [weighted([a[column], b[column]], [1, -1]) for a, b in zip(runs, first, strict=True)]
                gain, half = fmean(each.value for each in gains), half_width(gains)
                row |= {"difference": gain, "low": gain - half, "high": gain + half}
            rows.append(row)
    return rows


def paper_table(rows: Rows) -> Rows:
    """In percent: a line for each variant, and then one for each difference."""
    means: dict[str, dict[str, str]] = {}
    gains: dict[str, dict[str, str]] = {}
    for row in rows:
        name, column = row["variant"], " ".join(filter(None, (row["task"], row["split"], row["measure"])))
        means.setdefault(name, {"variant": name})[column] = f"{100 * row['mean']:.2f} ± {100 * row['sd']:.2f}"
        if "difference" in row:
            gain = "{:+.2f} [{:+.2f}, {:+.2f}]".format(*(100 * row[key] for key in ("difference", "low", "high")))
            gains.setdefault(name, {"variant": f"{name} − {rows[0]['variant']}"})[column] = gain.replace("-", "−")
    return [*means.values(), *gains.values()]


def _estimates(base: RunConfig, folder: Path, split: str) -> dict[Column, Estimate]:
    shown = [
        (key, "test" if tests else "dev")
        for name, task in base.tasks.items()
        for tests in [task.tests(name) if split == "test" else {}]
        for key in tests or [name]
    ]
    by_sentence = read_counts(folder)
    estimates = {
        column: ratio(counts) for each in shown for column, counts in by_sentence.items() if column[:2] == each
    }
    if len(shown) > 1:
        estimates["mean", "", "F1"] = weighted(
            [estimates[*each, "F1"] for each in shown], [1 / len(shown)] * len(shown)
        )
    return estimates
