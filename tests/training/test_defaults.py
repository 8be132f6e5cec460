"""Under default settings, a run gives no wrong score, loses nothing and leaks nothing."""

import json
import shutil
import socket
from pathlib import Path
from string import ascii_uppercase
from threading import Thread

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from slgan_mt import Tagger, language
from slgan_mt.config import TrainConfig, load_config, load_ds_config, without_tests
from slgan_mt.corpus import tasks as tasks_module
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import Source
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.units import split_units
from slgan_mt.errors import InputError
from slgan_mt.model.pretrained import Pretrained
from slgan_mt.storage.training_text import TrainingText
from slgan_mt.training import run as run_module
from slgan_mt.training.distributed import supervision
from slgan_mt.training.folder import RunFolder, saved_settings
from slgan_mt.training.released_runs import restore_labels
from slgan_mt.training.run import train

from taggers import SAVED, spans
from tiny import FEW, SAMPLE, tiny_settings

ENGLISH = SAMPLE / "english"


def task(name, kind, **files):
    return [f"tasks.{name}.{key}={value}" for key, value in ({"kind": kind} | files).items()]


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def repunctuated(folder, name):
    return written(folder / name, (SAMPLE / name).read_text("utf-8").replace("，", ",").replace("。", "."))


@pytest.fixture
def run(encoder, tmp_path):
    def call(*settings, output="run"):
        settings = [
            f"encoder={encoder}",
            "gan.middle_size=24",
            "train.epochs=1",
            f"output={tmp_path / output}",
            *settings,
        ]
        return train(load_config(None, settings, saved_settings), load_ds_config(None))

    return call


def test_a_held_out_sentence_is_unseen_however_another_file_punctuates_it(tmp_path):
    settings = task("ws", "ws", train=SAMPLE / "train.conll") + task(
        "ner", "ner", train=repunctuated(tmp_path, "train.conll")
    )
    ws, ner = load_tasks(load_config(None, settings))[0].values()
    assert (len(ws.dev), len(ws.train), len(ner.train)) == (26, 234, 234)
    assert not ws.dev.among(ner.train.wordings).any() and set(ws.dev.texts()) != set(ner.dev.texts())


def test_a_test_sentence_is_left_out_of_other_tasks_and_counted(slgan, encoder, tmp_path):
    both = written(
        tmp_path / "both",
        (SAMPLE / "dev.conll").read_text("utf-8") + "\n" + repunctuated(tmp_path, "test.conll").read_text("utf-8"),
    )
    settings = task("ws", "ws", train=SAMPLE / "train.conll", test=SAMPLE / "test.conll") + task(
        "ner", "ner", train=both
    )
    ws, ner = load_tasks(load_config(None, settings))[0].values()
    assert not ws.tests["ws"].among(ner.train.wordings).any() and len(ner.train) > 30
    trial = load_tasks(without_tests(load_config(None, settings)))[0]  # of a sweep
    assert list(trial["ner"].train) == list(ner.train) and not trial["ws"].tests
    checked = json.loads(slgan("check", "--json", f"encoder={encoder}", *settings))
    assert {each["name"]: each.get("also_in_train") for each in checked["splits"]}["ws test"] == 40


@pytest.mark.parametrize("documents_have_dev", [False, True])
def test_no_document_of_one_task_holds_a_scored_sentence_of_another(tmp_path, documents_have_dev):
    blocks = (SAMPLE / "train.conll").read_text("utf-8").strip().split("\n\n")
    documents = ["# newdoc\n" + "\n\n".join(blocks[first : first + 5]) + "\n\n" for first in range(0, len(blocks), 5)]
    files = {"train": written(tmp_path / "all", "".join(documents))}
    if documents_have_dev:
        files = {"train": written(tmp_path / "a", "".join(documents[5:])), "dev": written(tmp_path / "b", documents[0])}
    settings = task("ws", "ws", train=SAMPLE / "train.conll") + task("ner", "ner", documents=True, **files)
    tasks, warnings = load_tasks(load_config(None, settings))

    def lines(*splits):
        return {line for split in splits for text in split.texts() for line in text.split("\n")}

    assert lines(tasks["ws"].dev, tasks["ner"].dev).isdisjoint(lines(tasks["ws"].train, tasks["ner"].train))
    assert any("share a sentence" in warning for warning in warnings)
    assert len(tasks["ws"].train) > 220 and len(tasks["ner"].train) > (20 if documents_have_dev else 45)


def test_where_a_tasks_own_files_overlap_the_unseen_sentences_are_scored_too(run, slgan, tmp_path):
    both = written(
        tmp_path / "both", "\n".join((SAMPLE / name).read_text("utf-8") for name in ("dev.conll", "test.conll"))
    )
    tests = {"test.both": both, "test.unseen": SAMPLE / "test.conll"}
    scores = run(*task("ws", "ws", train=SAMPLE / "dev.conll", dev=SAMPLE / "test.conll", **tests))["test"]
    assert scores["ws/both"]["unseen_f1"] == pytest.approx(scores["ws/unseen"]["f1"], abs=0.01)
    assert "unseen_f1" not in scores["ws/unseen"] and "F1 on unseen" in slgan("evaluate", tmp_path / "run", both)


def test_start_from_keeps_every_task_label_and_word(trained, run, slgan, tmp_path, capsys):
    lines = (SAMPLE / "train.conll").read_text("utf-8").split("\n")
    rows = [
        line and f"{line.split()[0]}\t{'B-TIME' if line.split()[0] in ('明天', '今天', '昨天') else 'O'}"
        for line in lines
    ]
    new = written(tmp_path / "new.conll", "\n".join(rows))
    metrics = run(
        *task("ner", "ner", train=new, dev=new), f"start_from={trained.folder}", "train.epochs=2", "train.head_lr=0.005"
    )
    said = capsys.readouterr().err
    assert "kept from the model alone: LOC ORG PER; new: TIME" in said and "Task pos" in said
    assert list(metrics["dev"]) == ["ner"] and list(metrics["dev"]["ner"]["labels"]) == ["TIME"]
    before = json.loads((trained.folder / "metrics.json").read_bytes())["test"]
    for name in ("ws", "pos", "ner"):
        after = json.loads(slgan("evaluate", tmp_path / "run", SAMPLE / "test.conll", "--task", name, "--json"))
        assert after["correct"] > 0.7 * before[name]["correct"] > 0
    assert "北京" in TrainingText.of_model(tmp_path / "run/model").words["ws"]


def test_the_unit_follows_the_starting_model(run, tmp_path):
    run(*task("ner", "ner", train=ENGLISH / "dev.conll"))
    settings = [*task("ner", "ner", train=SAMPLE / "dev.conll"), f"start_from={tmp_path}/run"]
    assert load_config(None, settings).unit == "word"
    with pytest.raises(InputError, match="has unit=word"):
        run(*settings, "unit=char", output="other")


@pytest.mark.parametrize(
    ("kind", "text", "encoder", "unit"),
    [
        ("ner", (ENGLISH / "dev.conll").read_text("utf-8"), language.ENGLISH, "word"),
        ("ner", (SAMPLE / "dev.conll").read_text("utf-8"), language.CHINESE, "char"),
        ("ner", '{"text": "Ann went to the zoo.", "label": [[0, 3, "PER"]]}', language.ENGLISH, "word"),
        ("ner", "Jürgen\tB-PER\nfährt\tO\nheute\tO\n\nEr\tO\nkommt\tO\n", language.MULTILINGUAL, "word"),
        ("ner", "東京\tB-LOC\nに\tO\n行く\tO\n\n雨\tO\nです\tO\n", language.MULTILINGUAL, "char"),
        ("ner", "서울\tB-LOC\n에서\tO\n왔다\tO\n\n비가\tO\n온다\tO\n", language.MULTILINGUAL, "char"),
        ("pos", "học sinh\tNOUN\nđi\tVERB\nhọc\tVERB\n\nmưa\tVERB\nto\tADJ\n", language.MULTILINGUAL, "syllable"),
    ],
    ids=range(7),
)
def test_the_encoder_and_the_unit_are_chosen_from_the_text(tmp_path, capsys, kind, text, encoder, unit):
    settings = task("x", kind, train=written(tmp_path / "data", text))
    for explicit in ([], ["encoder=auto", "unit=auto"]):
        config = load_config(None, [*settings, *explicit])
        assert (config.encoder, config.unit) == (encoder, unit)
        assert f"encoder={encoder} unit={unit}" in capsys.readouterr().err
    assert load_config(None, [*settings, "encoder=mine"]).encoder == "mine"


def test_words_hold_whitespace_where_the_training_datas_do(run, tmp_path):
    data = written(tmp_path / "vi.conll", 8 * "hoc sinh\tNOUN\ndi\tVERB\nha noi\tPROPN\n\nem\tPRON\ndi\tVERB\n\n")
    settings = [*task("ws", "ws", train=data, dev=data), *task("pos", "pos", train=data, dev=data)]
    assert run(*settings, "train.batch_size=1", "train.epochs=3", "train.head_lr=0.01")["dev"]["pos"]["f1"] == 1
    tagger = Tagger.from_pretrained(tmp_path / "run")
    assert tagger.cut("hoc sinh di ha noi") == ["hoc sinh", "di", "ha noi"] and "hoc" in tagger.cut("hoc\n\nsinh")


def test_nested_entities_are_trained_returned_and_scored_together(run, slgan, tmp_path):
    rows = [
        {"text": "北京大学很好", "entities": [[0, 4, "ORG"], [0, 2, "LOC"]]},
        {"text": "他去杭州", "entities": [[2, 4, "LOC"]]},
    ]
    data = written(tmp_path / "nested.jsonl", 8 * "".join(json.dumps(row) + "\n" for row in rows))
    dev = run(*task("ner", "ner", train=data, dev=data), "train.batch_size=1", "train.epochs=3", "train.head_lr=0.01")[
        "dev"
    ]
    assert (dev["ner"]["f1"], dev["ner"]["gold"]) == (1, 24)
    result = Tagger.from_pretrained(tmp_path / "run")("北京大学很好")
    assert spans(result, "entities") == [("北京大学", "ORG"), ("北京", "LOC")] and "layers" not in result
    slgan("predict", tmp_path / "run", data, "--output", tmp_path / "out.jsonl")
    assert read(Source(tmp_path / "out.jsonl", "ner")).sentences == read(Source(data, "ner")).sentences


def test_a_byte_level_vocabulary_spells_characters_whole():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(["a c"], trainers.BpeTrainer(special_tokens=["<s>", "</s>"], initial_alphabet=alphabet))
    backend.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0))
    ids, _, rows = PieceTokenizer(backend, 0, 64)(split_units("café 杭州", "char"))
    assert backend.decode(ids.tolist()) == " café杭州"
    assert "Ġ" not in [backend.id_to_token(piece) for piece in ids[rows]]


def test_a_file_that_is_edited_during_start_up_is_not_recorded_as_trained_on(run, tmp_path, monkeypatch):
    data = Path(shutil.copy(SAMPLE / "dev.conll", tmp_path))

    def load_and_edit(config):
        loaded = tasks_module.load_tasks(config)
        shutil.copy(SAMPLE / "test.conll", data)
        return loaded

    monkeypatch.setattr(run_module, "load_tasks", load_and_edit)
    with pytest.raises(InputError, match="changed while the run was starting"):
        run(*task("ws", "ws", train=data))


def test_a_finished_run_without_its_model_is_no_success(trained, tmp_path):
    folder = shutil.copytree(trained.folder, tmp_path / "run", ignore=shutil.ignore_patterns("model"))
    with pytest.raises(InputError, match="is gone"):
        train(load_config(folder / "config.yaml", [f"output={folder}"]), load_ds_config(None))


def test_a_full_disk_at_the_last_write_costs_no_training(run, tmp_path, monkeypatch, capsys):
    reserved = []

    def full(folder, metrics):
        raise InputError("The disk is full.")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="disk is full"):
        reserve = RunFolder.reserve
        patch.setattr(RunFolder, "reserve", lambda folder, size: (reserved.append(size), reserve(folder, size)))
        patch.setattr(RunFolder, "finish", full)
        run(*FEW)
    assert reserved[0] > (tmp_path / "run/model/model.safetensors").stat().st_size and reserved[1] == 0
    run(*FEW)
    assert "from the checkpoint at step 3" in capsys.readouterr().err and not (tmp_path / "run/.reserve").exists()


def test_a_run_goes_on_with_its_own_settings_when_a_default_has_changed(slgan, encoder, tmp_path):
    settings = [*tiny_settings(encoder), *FEW, "train.epochs=1", f"output={tmp_path}"]
    slgan("train", *settings, f"train.batch_size={2 * TrainConfig.batch_size}")
    assert "test ner" in slgan("train", *settings)
    assert "batch_size=32, not 16" in slgan("train", *settings, "train.batch_size=16", status=2)


def test_a_released_run_gets_the_labels_that_its_own_hold_out_left(tmp_path):
    data = written(tmp_path / "data", "".join(f"水{letter}\tT{letter}\n\n" for letter in ascii_uppercase[:20]))
    config = load_config(None, task("pos", "pos", train=data))
    tasks = load_tasks(config)[0]
    restore_labels(config, tasks)
    assert {f"T{letter}" for letter in ascii_uppercase[:20]} - {*tasks["pos"].tags.labels} == {
        "TT",
        "TR",
    }  # as 0.3.0 drew


def test_a_released_sweep_goes_on(slgan, tmp_path):
    folder = shutil.copytree(SAVED / "sweep1", tmp_path / "sweep")
    for path in folder.glob("trials/*/config.yaml"):
        path.write_text(path.read_text().replace("SAVED", str(SAVED / "checkpoint_run")))
    data = task("ws", "ws", train=SAVED / "checkpoint_run/data.conll")
    table = slgan("sweep", *data, f"output={folder}", "--trials", 2)
    assert table.count("finished") + table.count("stopped") == 2 and Tagger.from_pretrained(folder).cut("小王")


def test_only_a_rank_with_the_runs_key_gets_a_link():
    with socket.create_server(("127.0.0.1", 0)) as server:
        links = []
        accepting = Thread(target=lambda: links.append(supervision._accept(server, b"key")))
        accepting.start()
        with (
            socket.create_connection(server.getsockname()) as stranger,
            socket.create_connection(server.getsockname()) as rank,
        ):
            stranger.sendall(b"bad")
            rank.sendall(b"key")
            accepting.join(30)
            links[0].send_bytes(b"hello")
            assert stranger.recv(9) == b"" and rank.recv(9).endswith(b"hello")


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda data: data[:999], "damaged or incomplete"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
)
def test_damaged_encoder_weights_are_named(encoder, tmp_path, harm, cause):
    weights = Path(shutil.copytree(encoder, tmp_path / "encoder")) / "model.safetensors"
    weights.write_bytes(harm(weights.read_bytes()))
    with pytest.raises(InputError, match=cause):
        Pretrained(str(weights.parent)).encoder(0.0)


def test_a_mistyped_encoder_folder_is_not_asked_of_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    with pytest.raises(InputError, match="no such folder"):
        Pretrained("models/bret")
