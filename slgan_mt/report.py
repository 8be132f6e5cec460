"""What the terminal shows. Progress and warnings go to standard error, and results to standard output."""

import json
import re
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Self

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

SCORE_NAMES = {"precision": "P", "recall": "R", "f1": "F1", "r_oov": "R_oov", "gold_words_f1": "F1 on gold words"}
SCORE_NAMES |= {"raw_text_f1": "F1 from raw text", "unseen_f1": "F1 on unseen"}
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LINE_SECONDS = 30  # between lines of progress, where there is no terminal to redraw


def _console(stderr: bool) -> Console:
    # Labels and paths are the user's text, so none of it may be read as markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """With the characters that steer a terminal, or that it cannot be sent, written as escapes."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str, style: str = "") -> None:
    _console(stderr=True).print(printable(message), style=style, soft_wrap=True)


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Warning: {note}", "yellow")


def launch(facts: dict[str, Any], step: int) -> None:
    """A run's first lines."""
    kernels, graphs = ("on" if facts[key] else "off" for key in ("kernels", "graphs"))
    say("Encoder {encoder}, unit {unit}".format_map(facts))
    say(f"Device {facts['device']}, precision {facts['precision']}, Triton kernels {kernels}, CUDA graphs {graphs}")
    say(f"Training with {facts['layout']}" + f", from the checkpoint at step {step}" * bool(step))


def run_table(metrics: dict[str, Any]) -> None:
    rows = {f"{split} {name}": scores for split in ("dev", "test") for name, scores in metrics[split].items()}
    _table(rows, f"Best on dev: epoch {metrics['best_epoch']} of {len(metrics['epochs'])}")


def scores(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
    else:
        _table({f"  {label}": each for label, each in result.get("labels", {}).items()} | {"all": result})


def _table(rows: dict[str, dict[str, Any]], title: str | None = None) -> None:
    keys = [key for key in SCORE_NAMES if any(key in scores for scores in rows.values())]
    headers = [Column(header, justify="right") for header in (*map(SCORE_NAMES.__getitem__, keys), "gold spans")]
    table = Table("", *headers, title=title, box=SIMPLE_HEAD)
    for name, scores in rows.items():
        figures = [f"{100 * scores[key]:.2f}" if key in scores else "" for key in keys]
        table.add_row(printable(name), *figures, str(scores["gold"]))
    _console(stderr=False).print(table)


class ProgressBar:
    """A bar with the time left on a terminal, and a line now and then in a log."""

    def __init__(self, total: int, done: int, shown: bool, counted: str = "step") -> None:
        self._console = _console(stderr=True)
        self._console.quiet, self._counted = not shown, counted
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "left"
        self._bar = Progress(
            *columns, console=self._console, transient=True, refresh_per_second=2, speed_estimate_period=300,
            disable=not (shown and self._console.is_terminal),
        )  # fmt: skip
        self._task = self._bar.add_task("", total=total, completed=done)
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def advance(self, description: str) -> None:
        self._bar.update(self._task, advance=1, description=description)
        if self._bar.disable and time.monotonic() - self._last_line > _LINE_SECONDS:
            (task,), self._last_line = self._bar.tasks, time.monotonic()
            left = "" if task.time_remaining is None else f", {timedelta(seconds=task.time_remaining)} left"
            self._console.print(f"{description}, {self._counted} {task.completed}/{task.total}{left}")

    def dev_scores(self, epoch: int, scores: dict[str, dict[str, Any]], mean: float, best: bool) -> None:
        listed = ", ".join(f"{name} {100 * each['f1']:.2f}" for name, each in scores.items())
        self._console.print(f"epoch {epoch}: dev F1 {listed}; mean {100 * mean:.2f}" + " (best)" * best, soft_wrap=True)
