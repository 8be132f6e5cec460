"""From files to the training set, through the cache."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import datasets
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from slgan_mt.config import load_config
from slgan_mt.corpus import cache, read_ahead, training_set
from slgan_mt.corpus import sentences as stored
from slgan_mt.corpus.heads import Head
from slgan_mt.corpus.sentences import store
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.corpus.training_set import TrainingSet, words_of
from slgan_mt.data.readers import Reader, read
from slgan_mt.data.sentence import Source
from slgan_mt.encoding.examples import View, build_examples
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.errors import InputError
from slgan_mt.evaluation.scoring import vocabulary

from tiny import SAMPLE, draw_epoch

CONTENT = "我\tPRON\tO\n杭州\tPROPN\tM-LOC\n\n \t_\t_\n😀\t_\t_\n\n来\tVERB\tO\n去\t_\t_\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "slgan_mt"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.conll").write_text(CONTENT, encoding="utf-8")
    return Source(tmp_path / "in.conll", "ner")


@pytest.fixture
def tokenizer(encoder):
    return PieceTokenizer(Tokenizer.from_file(str(encoder / "tokenizer.json")), 1, 16)


def prepared(tokenizer, *settings):
    config = load_config(None, settings)
    tasks, notes = load_tasks(config)
    return tasks, TrainingSet({name: Head(task.tags, task.train) for name, task in tasks.items()}, tokenizer), notes


def plain(examples):
    def listed(parts):
        return [np.asarray(part).tolist() for part in parts]

    return [
        (listed(each.units), listed(each.pieces), {view: listed(target) for view, target in each.targets.items()})
        for each in examples
    ]


def everything(tokenizer, *settings):
    tasks, examples, notes = prepared(tokenizer, *settings)
    return (
        plain(examples.take(np.arange(len(examples)))),
        [words_of(task.train) for task in tasks.values()],
        notes + examples.notes,
    )


WORDS = st.tuples(st.sampled_from(["山", "水", "山水", "a b", "abcdefghijklmnopq"]), st.sampled_from("NV_"))
FILE = st.lists(st.lists(WORDS, min_size=1, max_size=2), max_size=12)


@settings(derandomize=True, deadline=None, max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(FILE, min_size=1, max_size=3), st.sampled_from(["char", "word"]), st.sampled_from([8, 1000]))
def test_the_training_set_is_the_list_of_examples(tokenizer, tmp_path_factory, monkeypatch, files, unit, block):
    monkeypatch.setattr(stored, "BLOCK", block)
    monkeypatch.setattr(training_set, "_KEPT", block)
    folder, chosen = tmp_path_factory.mktemp("data"), [f"unit={unit}"]
    for number, sentences in enumerate(files):
        sentences = [*sentences, *([(f"天{number}{each}", "N")] for each in range(4))]
        lines = ("".join(f"{word}\t{tag}\n" for word, tag in sentence) for sentence in sentences)
        (folder / f"{number}").write_text("\n".join(lines), encoding="utf-8")
        task = {"kind": "ws" if (number, unit) == (1, "char") else "pos", "train": folder / f"{number}"}
        chosen += [
            f"tasks.t{number}.{key}={value}" for key, value in (task | {"format": "conll", "join": '""'}).items()
        ]
    tasks, examples, _ = prepared(tokenizer, *chosen)

    expected = build_examples([View(task.train, task.tags, "labels") for task in tasks.values()], unit, tokenizer)
    assert examples.tokens.tolist() == [len(each.pieces.ids) for each in expected]
    assert all(words_of(task.train) == vocabulary(task.train) for task in tasks.values())
    assert plain(examples.take(np.arange(len(examples)))) == plain(expected)
    assert plain(examples.take(examples.draw(3.0, 1, 2))) == plain(draw_epoch(expected, 3.0, 1, 2))


def test_a_held_out_share_is_unseen_by_every_task():
    tasks, _ = load_tasks(load_config(None, ["tasks.ws.dev=null", "tasks.pos.dev=null", "train.seed=7"]))
    texts = {sentence.text for sentence in read(Source(SAMPLE / "train.conll", "ws")).sentences}
    held_out = {each.text for each in tasks["ws"].dev}
    assert len(held_out) == 26 and held_out == {each.text for each in tasks["pos"].dev}
    assert all({each.text for each in task.train} == texts - held_out for task in tasks.values())


def test_too_many_tags_are_refused(tmp_path):
    (tmp_path / "data").write_text("".join(f"水\tB-T{number}\n\n" for number in range(256)), encoding="utf-8")
    task = ["tasks.x.kind=ner", f"tasks.x.train={tmp_path}/data", f"tasks.x.dev={tmp_path}/data"]
    with pytest.raises(InputError, match="1025 tags; the limit is 1024"):
        load_tasks(load_config(None, task))


@pytest.mark.parametrize("content", [CONTENT, "a\t_\t_\n", "a\tX\tO\n"])
@pytest.mark.parametrize("kind", ["ws", "pos", "ner"])
def test_stored_sentences_are_those_that_were_read(source, content, kind, capfd):
    source.path.write_text(content, encoding="utf-8")
    expected, sentences = read(replace(source, kind=kind)), store(replace(source, kind=kind))
    assert (list(sentences), sentences.notes) == expected
    assert (sentences[-1], sentences[1:]) == (expected.sentences[-1], expected.sentences[1:])
    assert capfd.readouterr() == ("", "")


def test_datasets_opens_an_entry(source, folder):
    store(source)
    [entry] = folder.glob("*.arrow")
    assert datasets.Dataset.from_file(str(entry))[0]["tokens"] == [[0, 1], [1, 3]]


def test_a_second_run_reads_and_tokenizes_nothing_and_warns_alike(tokenizer, monkeypatch):
    chosen = ["tasks.ws.dev=null", f"tasks.ner.test={SAMPLE}/train.conll"]
    first = everything(tokenizer, *chosen)
    monkeypatch.delattr(stored, "Reader")
    monkeypatch.delattr(PieceTokenizer, "tokenize")
    assert everything(tokenizer, *chosen) == first and "also in the training data" in first[2][0]


def test_whatever_shapes_the_data_makes_a_new_entry(source, folder, monkeypatch):
    store(source)
    before = source.path.stat()
    source.path.write_text(CONTENT.replace("杭州", "苏州"), encoding="utf-8")
    os.utime(source.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert store(source)[0].text == "我苏州"
    assert store(replace(source, join="-"))[0].text == "我-苏州"
    monkeypatch.setattr(cache, "_code", lambda: b"changed")
    store(source)
    assert len(list(folder.glob("*.arrow"))) == 4


def test_a_run_is_the_same_whatever_ran_before_it(tokenizer, tmp_path, monkeypatch):
    swapped = json.loads(tokenizer.backend.to_str())
    pieces = swapped["model"]["vocab"]
    pieces["。"], pieces["，"] = pieces["，"], pieces["。"]
    others = [PieceTokenizer(Tokenizer.from_str(json.dumps(swapped)), 1, 16), PieceTokenizer(tokenizer.backend, 1, 20)]
    (tmp_path / "data").write_text("".join(f"水{each}。\tT{each}\n，\tX\n\n" * 9 for each in range(9)) * 2, "utf-8")
    task = [
        "tasks.a.kind=pos",
        f"tasks.a.train={tmp_path}/data",
        "tasks.b.kind=ws",
        f"tasks.b.train={SAMPLE}/dev.conll",
    ]
    runs = [
        (tokenizer,),
        (tokenizer, "train.seed=1"),
        (tokenizer, "train.dev_share=0.5"),
        *((each,) for each in others),
    ]
    results = [everything(*run, *task) for run in runs]
    assert len(set(map(repr, results))) == len(runs)
    for number, run in enumerate(runs):
        monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / f"{number}"))
        assert everything(*run, *task) == results[number]


def test_a_file_that_changes_while_it_is_read_is_not_kept(source, folder, monkeypatch):
    def changing(source):
        source.path.write_text(CONTENT * 2, encoding="utf-8")
        return Reader(source)

    monkeypatch.setattr(stored, "Reader", changing)
    with pytest.raises(InputError, match="changed while it was being read"):
        store(source)
    assert [path.suffix for path in folder.iterdir()] == [".lock"]


@pytest.mark.parametrize("suffix", ["arrow", "json"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace("杭".encode(), "苏".encode()).replace(b"LOC", b"ORG"),
        lambda data: b"null",
    ],
)
def test_a_damaged_entry_is_rebuilt(source, folder, suffix, damage):
    expected = list(store(source))
    [entry] = folder.glob(f"*.{suffix}")
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert list(store(source)) == expected and entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_done_without(tokenizer, folder):
    folder.parent.write_text("a file in the way")
    without = everything(tokenizer)
    folder.parent.unlink()
    assert without == everything(tokenizer)


def test_a_full_disk_is_named(source, folder):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(InputError, match="Cannot write the prepared data"):
            store(source)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [path.suffix for path in folder.iterdir()] == [".lock"]


def test_runs_that_start_together_prepare_once(tokenizer, monkeypatch):
    """A lock belongs to an open file, so threads contend for it as processes do."""
    calls = []

    def slowly(function):
        return lambda *arguments: (calls.append(function.__name__), time.sleep(0.05), function(*arguments))[-1]

    monkeypatch.setattr(stored, "Reader", slowly(Reader))
    monkeypatch.setattr(stored, "encode", slowly(stored.encode))
    task = ["tasks.x.kind=ner", f"tasks.x.train={SAMPLE}/dev.conll"]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: everything(tokenizer, *task), range(4)))
    assert calls == ["Reader", "encode"] and results == results[:1] * 4


def test_another_process_reads_ahead_into_the_cache(source, folder, monkeypatch, capfd):
    monkeypatch.setattr(read_ahead, "PATIENCE", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    monkeypatch.delattr(stored, "Reader")
    with read_ahead.reading_ahead([replace(source, kind="ws"), source, replace(source, column=9)]):
        deadline = time.monotonic() + 120
        while not list(folder.glob("*.arrow")) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert list(store(source)) == read(source).sentences
    assert capfd.readouterr() == ("", "") and not list(folder.glob("*.partial"))


def test_a_process_that_dies_while_preparing_hinders_no_other(source, folder):
    code = """
import os, pathlib, sys
from slgan_mt.corpus import cache
from slgan_mt.corpus import sentences
from slgan_mt.corpus import training_set
cache._checksum = lambda *_: os._exit(4 if "torch" in sys.modules else 3)
sentences.store(sentences.Source(pathlib.Path(sys.argv[1]), "ner"))
"""
    assert subprocess.run([sys.executable, "-c", code, source.path], check=False).returncode == 3
    assert list(store(source)) == read(source).sentences
    assert sorted(path.suffix for path in folder.iterdir()) == [".arrow", ".json", ".lock"]


def test_a_file_that_vanishes_while_the_cache_is_trimmed_is_passed_over(source, folder):
    store(source)
    size = cache.trim()
    (folder / "vanished.arrow").symlink_to(folder / "absent")  # listed, but gone when it is looked at
    assert cache.trim() == size > 0


def test_the_cache_drops_what_is_old_or_too_much_and_can_be_cleared(source, folder, slgan):
    def entries():
        return len(list(folder.glob("*.arrow")))

    store(source)
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    store(replace(source, kind="pos"))
    assert entries() == 1
    sentences = store(replace(source, kind="ws"))
    assert cache.trim(cache.trim() - 1) > 0 and entries() == 1
    assert slgan("cache", "--clear") == f"{folder}: 0 MB\n" and not list(folder.iterdir())
    assert sentences[0].text == "我杭州"  # a run that has its tables keeps them
