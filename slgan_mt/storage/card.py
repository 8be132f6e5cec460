"""The model card. It names files without their folders, and quotes no training text."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from slgan_mt.report import SCORE_NAMES, printable
from slgan_mt.storage.spec import BARE_CARD, ModelSpec

_USAGE = """
```python
from slgan_mt import Tagger

Tagger.from_pretrained(FOLDER_OR_HUB_NAME)(TEXT)
```

A span's `score` is its probability under its task's CRF, at the temperature below, which was fitted on dev.
"""


def model_card(
    settings: Mapping[str, Any], spec: ModelSpec, metrics: Mapping[str, Any], trained: Mapping[str, int]
) -> str:
    """`settings` are the run's by dotted name, and `trained` counts each task's training sentences."""
    tasks = [
        (name, tags.kind, trained.get(name, 0), f"{spec.temperature(name):.2f}", " ".join(spec.labels(name)))
        for name, tags in spec.tasks.items()
    ]
    names = {
        key: name
        for key, name in SCORE_NAMES.items()
        if any(key in each for split in ("dev", "test") for each in metrics[split].values())
    }
    scores = [
        (split, name, *(f"{100 * each[key]:.2f}" if key in each else "" for key in names), each["gold"])
        for split in ("dev", "test")
        for name, each in metrics[split].items()
    ]
    rows = [
        (key, _without_folders(value))
        for key, value in settings.items()
        if value not in (None, []) and key not in ("output", "overwrite", "encoder" if settings["start_from"] else "")
    ]
    return "".join(
        [
            BARE_CARD,
            _USAGE,
            section("Tasks", ("Task", "Kind", "Training sentences", "Temperature", "Labels"), tasks),
            section(f"Scores at epoch {metrics['best_epoch']}", ("Set", "Task", *names.values(), "Spans"), scores),
            section("Data", ("Setting", "Value"), [row for row in rows if row[0].startswith("tasks.")]),
            section("Settings", ("Setting", "Value"), [row for row in rows if not row[0].startswith("tasks.")]),
        ]
    )


def section(title: str, headings: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [[_plain(cell) for cell in row] for row in (headings, *rows)]
    lines.insert(1, ["---"] * len(lines[0]))
    return f"\n## {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _plain(cell: object) -> str:
    """Labels and names are the user's text, and stay text in Markdown."""
    return re.sub(r"[\\`*\[\]<>|&~$:@]|\b_+|_+\b|(?<=www)\.", _escaped, printable(" ".join(str(cell).split())))


def _escaped(match: re.Match[str]) -> str:
    return "".join(f"\\{character}" for character in match[0])


def _without_folders(value: object) -> object:
    """A hub name stays whole."""
    if isinstance(value, list):
        return ", ".join(str(_without_folders(each)) for each in value)
    is_path = isinstance(value, str) and (value.startswith(("/", "~", "./", "../")) or Path(value).exists())
    return Path(str(value)).name if is_path else value
