import gc
import json
import os
import signal
import sys
from datetime import date

import datasets
import numpy as np
import pytest
import torch

import slgan_mt
from slgan_mt.corpus.in_memory import as_file
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import Source
from slgan_mt.errors import InputError
from slgan_mt.training.trainer import Trainer

from launch import finish, start
from tiny import SAMPLE

SENTENCES = read(Source(SAMPLE / "dev.conll", "ner")).sentences
ROWS = [{"text": text, "entities": [list(span) for span in spans]} for text, _, spans in SENTENCES]
TAGS = datasets.ClassLabel(names=["O", "B-LOC", "I-LOC"])


def places(rows=24):
    features = datasets.Features(tokens=datasets.List(datasets.Value("string")), ner_tags=datasets.List(TAGS))
    columns = {"tokens": [[*f"{number:02}去杭州"] for number in range(rows)], "ner_tags": [[0, 0, 0, 1, 2]] * rows}
    return datasets.Dataset.from_dict(columns, features)


def settings(encoder, output, rows=ROWS):
    tasks = {
        "ner": {"kind": "ner", "train": [dict(row) for row in rows], "test": {"file": SAMPLE / "test.conll"}},
        "places": {"kind": "ner", "train": places()},
    }
    train = {"epochs": 2, "batch_size": 32, "lr": np.float32(0.003), "precision": "fp32"}
    return {"encoder": encoder, "output": output, "tasks": tasks, "train": train, "gan": {"enabled": False}}


def process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    variables = [os.environ.get(name) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "DS_ACCELERATOR")]
    switches = gc.isenabled(), torch.is_grad_enabled(), datasets.are_progress_bars_disabled()
    return handlers, variables, switches, torch.distributed.is_initialized(), torch.get_rng_state().tolist()


def weights(run):
    return (run.path / "model/model.safetensors").read_bytes()


def test_rows_train_resume_after_an_interrupt_and_leave_the_process_as_it_was(encoder, tmp_path, monkeypatch):
    datasets.enable_progress_bars()
    before, steps, step = process_state(), [], Trainer.step
    whole = slgan_mt.fit(settings(encoder, tmp_path / "whole"))
    assert process_state() == before and gc.get_freeze_count() == 0
    assert whole.metrics == json.loads((whole.path / "metrics.json").read_bytes())
    assert list(whole.metrics["test"]) == ["ner/file"]
    assert whole.tagger().labels == {"ner": ["LOC", "ORG", "PER"], "places": ["LOC"]}

    def interrupted_once(trainer, batch):
        steps.append(trainer.progress.step)
        if steps == [0]:
            signal.raise_signal(signal.SIGINT)
        step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", interrupted_once)
    before = process_state()
    with pytest.raises(KeyboardInterrupt):
        slgan_mt.fit(settings(encoder, tmp_path / "parts"))
    assert process_state() == before
    assert weights(slgan_mt.fit(settings(encoder, tmp_path / "parts"))) == weights(whole)
    assert slgan_mt.fit(whole.path / "config.yaml").metrics == whole.metrics
    assert steps == list(range(len(steps))) and len(steps) > 2  # none was taken twice
    with pytest.raises(InputError, match=r"other contents of tasks\.ner\.train"):
        slgan_mt.fit(settings(encoder, whole.path, ROWS[1:]))
    with pytest.raises(InputError, match=r"train\.epochs=2, not 3"):
        slgan_mt.fit(settings(encoder, whole.path), train={"epochs": 3})


def test_the_same_rows_give_the_same_file_in_any_form():
    rows = [{"tokens": row["tokens"], "ner_tags": TAGS.int2str(row["ner_tags"])} for row in places()]
    forms = [
        rows,
        ({"ner_tags": np.array(row["ner_tags"]), "tokens": tuple(row["tokens"])} for row in rows),
        places().with_format("torch"),
        places(30).select(range(29, -1, -1)).select(range(29, 5, -1)),
    ]
    (path,) = {as_file(form, "tasks.ner.train") for form in forms}
    assert read(Source(path, "ner")).sentences[0].spans == ((3, 5, "LOC"),)
    assert json.loads(as_file([{"day": date(2026, 1, 2)}], "x").read_bytes()) == {"day": "2026-01-02"}


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ({"train": []}, "tasks.ner.train has no rows"),
        ({"train": places(0)}, "tasks.ner.train has no rows"),
        ({"train": 7}, "tasks.ner.train has the type int"),
        ({"train": places().to_pandas()}, "type DataFrame"),
        ({"train": places().with_transform(dict)}, "has a transform"),
        ({"train": datasets.DatasetDict(train=places())}, "takes one split"),
        ({"train": [ROWS[0], {"text": object()}]}, "row 2: the type object"),
        ({"train": [ROWS[0], {"text": "短", "entities": [[0, 9, "PER"]]}]}, r"tasks\.ner\.train-\w+\.jsonl\D+2"),
        ({"train": ROWS, "wieght": 2}, "nearest is tasks.ner.weight"),
        ({"train": ROWS, "weight": object()}, "cannot have the type object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_raises_an_input_error(encoder, tmp_path, task, cause):
    with pytest.raises(InputError, match=cause):
        slgan_mt.fit(
            {"tasks": {"ner": {"kind": "ner"} | task}}, encoder=encoder, output=tmp_path, restore_process=False
        )


def test_reading_ahead_does_not_run_a_script_without_a_guard_again(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import os, pathlib, sys, time
from slgan_mt.corpus import cache, read_ahead

print("started", flush=True)
read_ahead.PATIENCE, os.cpu_count = 0, lambda: 2
with read_ahead.reading_ahead([read_ahead.Source(pathlib.Path(sys.argv[1]), kind) for kind in ("ws", "ner")]):
    deadline = time.monotonic() + 120
    while not list(cache.cache_folder().glob("*.arrow")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
""")
    assert finish(start(sys.executable, script, SAMPLE / "dev.conll", HF_DATASETS_CACHE=str(tmp_path))) == "started\n"
