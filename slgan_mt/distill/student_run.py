"""The student's run: the teacher's data and tasks, a student's encoder, and the teacher's labels for more text."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from slgan_mt import report
from slgan_mt.config import GanConfig, RunConfig, TrainConfig, changed, load_config
from slgan_mt.corpus.tasks import labelled_sentences
from slgan_mt.errors import InputError
from slgan_mt.storage.model_folder import locate_model
from slgan_mt.table_formats import Rows
from slgan_mt.tagging.tagger import Tagger

_SETTINGS = TrainConfig(epochs=12, patience=12, batch_size=64, lr=5e-3, head_lr=5e-3, warmup=0.03)
_TIMED_SECONDS = 1.5


def student_config(run: Path, texts: Sequence[Path], output: Path, overrides: Sequence[str]) -> RunConfig:
    folder = locate_model(run).resolve().parent
    if not (folder / "config.yaml").is_file() or not (folder / "metrics.json").is_file():
        raise InputError(f"{run} is not a finished run. Its data is needed, to train the student and to score it.")
    teacher = load_config(folder / "config.yaml")
    # The same share is held out, so that the teacher has not seen the student's dev set.
    held_out = {key: getattr(teacher.train, key) for key in ("seed", "dev_share", "fold", "folds")}
    student = replace(
        teacher, output=str(output.resolve()), start_from=str(folder / "model"), keep_learned=True, student="small",
        unlabelled=[str(text.resolve()) for text in texts], dictionary=teacher.dictionary if texts else None,
        gan=GanConfig(enabled=False), train=replace(_SETTINGS, **held_out),
    )  # fmt: skip
    return changed(student, overrides, Path.cwd())


def side_by_side(config: RunConfig, metrics: dict[str, Any]) -> Rows:
    """Teacher and student: F1 on each test set, or else on dev; speed on this machine's CPU; and size."""
    teacher, student = Path(config.start_from or ""), Path(config.output, "model")
    task = next(iter(config.tasks.values()))
    texts = [each.text for each in labelled_sentences(task.source(task.train, config.unit))[:2000]]
    rows = []
    report.say("Timing teacher and student")
    for name, model, scores in (
        ("teacher", teacher, json.loads((teacher.parent / "metrics.json").read_bytes())),
        ("student", student, metrics),
    ):
        split = "test" if metrics["test"] else "dev"
        row = {"model": name} | {f"{key} {split} F1": f"{100 * each['f1']:.2f}" for key, each in scores[split].items()}
        megabytes = sum(path.stat().st_size for path in model.iterdir()) / 1e6
        speed = _speed(Tagger.from_pretrained(model, "cpu"), texts)
        rows.append(row | {"characters/s": f"{speed:,.0f}", "MB": f"{megabytes:.0f}"})
    return rows


def _speed(tagger: Tagger, texts: Sequence[str]) -> float:
    """On batches that double until one takes long enough to time."""
    count = 4
    tagger(texts[:count])
    while True:
        batch, began = list(islice(cycle(texts), count := 2 * count)), time.perf_counter()
        tagger(batch)
        if (seconds := time.perf_counter() - began) > _TIMED_SECONDS / 2:
            return sum(map(len, batch)) / seconds
