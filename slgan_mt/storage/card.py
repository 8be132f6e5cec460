"""The model card. It names files without their folders, and quotes no training text."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from slgan_mt.config import RunConfig, flat_settings
from slgan_mt.storage.spec import BARE_CARD, ModelSpec

_USAGE = """
```python
from slgan_mt import Tagger

Tagger.from_pretrained(FOLDER_OR_HUB_NAME)(TEXT)
```

A span's `score` is its probability under its task's CRF, at the temperature below, which was fitted on dev.
"""
_SCORES = {"precision": "P", "recall": "R", "f1": "F1", "r_oov": "R_oov", "gold_words_f1": "F1 on gold words"}


def model_card(config: RunConfig, spec: ModelSpec, metrics: Mapping[str, Any], trained: Mapping[str, int]) -> str:
    """`trained` counts each task's training sentences."""
    tasks = [
        (name, tags.kind, trained[name], f"{spec.temperatures.get(name, 1):.2f}", " ".join(tags.labels))
        for name, tags in spec.tasks.items()
    ]
    scores = [
        (split, name, *(f"{100 * each[key]:.2f}" if key in each else "" for key in _SCORES), each["gold"])
        for split in ("dev", "test")
        for name, each in metrics[split].items()
    ]
    settings = [
        (key, _without_folders(value))
        for key, value in flat_settings(asdict(config))
        if value is not None and key not in ("output", "overwrite", "encoder" if config.start_from else "")
    ]
    return "".join(
        [
            BARE_CARD,
            _USAGE,
            section("Tasks", ("Task", "Kind", "Training sentences", "Temperature", "Labels"), tasks),
            section(f"Scores at epoch {metrics['best_epoch']}", ("Set", "Task", *_SCORES.values(), "Spans"), scores),
            section("Data", ("Setting", "Value"), [row for row in settings if row[0].startswith("tasks.")]),
            section("Settings", ("Setting", "Value"), [row for row in settings if not row[0].startswith("tasks.")]),
        ]
    )


def section(title: str, headings: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [[_plain(cell) for cell in row] for row in (headings, *rows)]
    lines.insert(1, ["---"] * len(lines[0]))
    return f"\n## {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _plain(cell: object) -> str:
    """Labels and names are the user's text, and stay text in Markdown."""
    return re.sub(r"[\\`*\[\]<>|&~$:@]|\b_+|_+\b|(?<=www)\.", _escaped, " ".join(str(cell).split()))


def _escaped(match: re.Match[str]) -> str:
    return "".join(f"\\{character}" for character in match[0])


def _without_folders(value: object) -> object:
    """A hub name stays whole."""
    if isinstance(value, list):
        return ", ".join(str(_without_folders(each)) for each in value)
    is_path = isinstance(value, str) and (value.startswith(("/", "~", "./", "../")) or Path(value).exists())
    return Path(str(value)).name if is_path else value
