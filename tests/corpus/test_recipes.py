"""`slgan prepare`, on made-up copies, a local server and, where they are present, the real files."""

import hashlib
import json
import sys
import threading
import zipfile
from dataclasses import asdict, replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pooch
import pytest
from hatchling.builders.wheel import WheelBuilder
from hypothesis import given, settings
from hypothesis import strategies as st

from slgan_mt.cli import main
from slgan_mt.config import load_config
from slgan_mt.corpus.recipes.catalogue import DATA_PREP, data_file, recipes
from slgan_mt.corpus.recipes.finding import OwnCopy
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.data.readers.checksums import sha256

from launch import ROOT, finish, start

FILES = [data_file(f"{recipe.name}/{name}") for recipe in recipes().values() for name in recipe.files]
SPLITS = ("train", "dev", "test")
SENTENCES = [("小王", "去", "杭州"), ("小李", "在", "北京"), ("老张", "到", "上海"), ("小刘", "回", "南京")]
TAGS = [("NR", "B-PER"), ("VV", "O"), ("NR", "B-LOC")]
FORMS = {  # a word, and what follows a sentence
    "segmented": ("{word}  ", "\r\n"),
    "word_TAG": ("{word}_{pos} ", "\n"),
    "word/TAG": ("{word}/{pos} ", "\n"),
    "words": ("{word}\n", "\n"),
    "entities": ("{word}\t{entity}\n", "\n"),
    ".iob2": ("{number}\t{word}\t{entity}\t-\t-\n", "\n"),
    ".conllu": ("{number}\t{word}\t_\t{pos}\t_\t_\t0\t_\t_\t_\n", "\n"),
}


def text(form, sentences=SENTENCES):
    word, end = FORMS[form]
    return "".join(
        "".join(word.format(number=n + 1, word=w, pos=TAGS[n][0], entity=TAGS[n][1]) for n, w in enumerate(words)) + end
        for words in sentences
    )


def write(path, content, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode(encoding))


def write_splits(pattern, form, sentences=SENTENCES, encoding="utf-8"):
    for split in SPLITS:
        write(pattern.format(split), text(form, sentences), encoding)


def write_copy(name):
    """Every file that a recipe names, made up, some folders down."""
    for file in recipes()[name].files_of(recipes()[name].settings()).values():
        kinds = {task["kind"] for task in recipes()[file.corpus].run["tasks"].values()}
        form = "entities" if "ner" in kinds else "word_TAG" if "pos" in kinds else "segmented"
        form = Path(file.name).suffix if Path(file.name).suffix in FORMS else form
        write(f"own/{file.corpus}-master/data/{file.name}", text(form), file.encoding)


def tasks_of(name):
    return load_tasks(load_config(Path(f"corpora/{name}/{name}.yaml")))[0]


def contents(folder="corpora"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    def retrieve(url, *arguments, real=pooch.retrieve):
        assert url.startswith("http://127.0.0.1:")
        return real(url, *arguments)

    monkeypatch.setattr(pooch, "retrieve", retrieve)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def prepare(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and returns all that it prints."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["prepare", *map(str, arguments)])
        output = "".join(capsys.readouterr())
        assert stop.value.code == status, output
        return output

    return run


@pytest.fixture
def served(prepare, tmp_path, monkeypatch):
    """The folder of a local server, from which the recipe weibo now downloads."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site"))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    files = {}
    for size, name in enumerate(recipes()["weibo"].files, 2):
        write(f"site/{name}", text("entities", SENTENCES[:size]))
        checksum = hashlib.sha256(Path("site", name).read_bytes()).hexdigest()
        files[name] = {"url": f"http://127.0.0.1:{server.server_port}/{name}", "sha256": checksum}
    monkeypatch.setitem(recipes(), "weibo", replace(recipes()["weibo"], files=files))
    yield tmp_path / "site"
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", recipes())
def test_every_recipe_leaves_a_run_that_loads_and_credits_its_data(prepare, name):
    write_copy(name)
    output = prepare(name, "--from", "own")
    assert f"slgan train --config corpora/{name}/{name}.yaml\n" in output
    for file in recipes()[name].files_of(recipes()[name].settings()).values():
        corpus = recipes()[file.corpus]
        for fact in (corpus.licence, corpus.credit):
            assert fact and fact in output and fact in Path(f"corpora/{name}/{name}.yaml").read_text()
    tasks = tasks_of(name)
    assert list(tasks) == list(recipes()[name].run["tasks"])
    for task in tasks.values():
        assert task.tests and all(test[0].text.replace(" ", "") == "小王去杭州" for test in task.tests.values())
        assert task.tags.kind == "ws" or set(task.tags.labels) in ({"NR", "VV"}, {"PER", "LOC"})


def test_only_open_corpora_download_and_only_from_a_commit_with_a_checksum():
    downloads = [file for file in FILES if file.url]
    assert len(downloads) > 20
    for file in downloads:
        assert recipes()[file.corpus].licence.startswith("CC BY") and len(file.sha256) == 64
        assert file.url.startswith("https://") and len(file.url.split("/")[5]) == 40


def test_the_list_and_the_manual_name_every_recipe(prepare):
    rows = {line.split()[0]: line for line in prepare().splitlines()}
    assert list(rows) == list(recipes()) and "download" in rows["gsd"] and "--from" in rows["resume"]
    manual = (ROOT / "docs/reference/corpora.md").read_text()
    assert [name for name in recipes() if f"`{name}`" not in manual] == []
    assert "ud_zh_gsd" in prepare("UD1", status=2) and "Try weibo;" in prepare("wiebo", status=2)


def test_a_download_is_made_once(prepare, served):
    assert "CC BY-SA 3.0" in prepare("weibo")
    task = tasks_of("weibo")["ner"]
    assert [len(task.train), len(task.dev), len(task.tests["ner"])] == [2, 3, 4]
    before = contents()
    assert "downloading" not in prepare("weibo") and contents() == before


@pytest.mark.parametrize(("spoil", "cause"), [(Path.unlink, "404"), (lambda path: write(path, "x O"), "SHA256")])
def test_a_failed_download_leaves_nothing(prepare, served, spoil, cause):
    spoil(served / "weiboNER_2nd_conll.test")
    output = prepare("weibo", status=2)
    assert cause in output and "--from" in output and not contents()


def test_a_copy_is_never_completed_by_a_download(prepare, served):
    write("own/weiboNER_2nd_conll.train", text("entities", SENTENCES[:1]))
    output = prepare("weibo", "--from", "own", status=2)
    assert "conll.dev\n" in output and "conll.train" not in output and "leave it out to download" in output


def test_the_published_file_wins_and_any_other_is_warned_of(prepare, served):
    write("own/weiboNER_2nd_conll.test", text("entities", SENTENCES[:1]))
    assert "Warning" not in prepare("weibo", "--from", "own", "--from", served)
    assert len(tasks_of("weibo")["ner"].tests["ner"]) == 4
    assert "conll.test is not the published file" in prepare("weibo", "--from", "own", "--overwrite")


def test_a_published_file_is_never_taken_for_another_corpus(prepare, served):
    for split in SPLITS:
        write(f"own/{split}.txt", (served / f"weiboNER_2nd_conll.{split}").read_text())
    assert "were not found" in prepare("ontonotes4", "--from", "own", status=2)


def test_missing_files_are_named_with_where_to_get_them(prepare):
    output = prepare("zx", status=2)
    assert all(fact in output for fact in ("pku_training.utf8", "icwb2-data", "zx_test_gold.txt", "pd199801", "--from"))
    assert "no such folder" in prepare("zx", "--from", "typo", status=2) and not contents()


def test_the_bakeoffs_archive_gives_its_gold_and_test_sets_are_added_as_they_come(prepare):
    for name in ("training/pku_training.utf8", "gold/pku_test_gold.utf8", "gold/msr_test_gold.utf8"):
        write(f"own/icwb2-data/{name}", text("segmented"))
    for name in ("testing/pku_test.utf8", "gold/pku_training_words.utf8", "training/pku_training.txt"):
        write(f"own/icwb2-data/{name}", "小王去杭州\n")
    assert "Leaving out ws.test.zx" in prepare("pku", "--from", "own")
    assert list(tasks_of("pku")["ws"].tests) == ["ws"]
    write("novels/ZX_test_gold.txt", "\ufeff" + text("segmented"))
    assert "Leaving out ws.test.zx" not in prepare("pku", "--from", "novels")
    assert list(tasks_of("pku")["ws"].tests) == ["ws", "ws/zx"]


def test_commonplace_names_count_only_where_the_path_names_the_corpus(prepare):
    write_splits("own/Weibo/{}.char.bmes", "entities", SENTENCES[:2])
    assert "were not found" in prepare("ontonotes4", "--from", "own", status=2)
    write_splits("own/OntoNote4NER/{}.char.bmes", "entities")
    for litter in ("train.py", "._train.char.bmes", "train_dev.char.bmes", ".git/train.txt", "pretrained.txt"):
        write(f"own/OntoNote4NER/{litter}", "litter")
    prepare("ontonotes4", "--from", "own")
    assert len(tasks_of("ontonotes4")["ner"].train) == 4


def test_two_candidates_are_listed_and_not_guessed_between(prepare):
    write_splits("ctb6/cws/{}.txt", "segmented")
    write_splits("ctb6/pos/ctb6.{}.pos", "word_TAG")
    output = prepare("ctb6_pos", "--from", "ctb6", status=2)
    assert "ctb6/cws/train.txt" in output and "ctb6/pos/ctb6.train.pos" in output
    assert "ctb6/cws/train.txt" in prepare("ctb6_pos", "--from", "ctb6/cws", status=2) and not contents()
    prepare("ctb6_pos", *(f"--from=ctb6/pos/ctb6.{split}.pos" for split in SPLITS))
    assert set(tasks_of("ctb6_pos")["pos"].tags.labels) == {"NR", "VV"}


@pytest.mark.parametrize(("suffix", "form"), [(".conllu", ".conllu"), (".pos", "word/TAG"), (".jsonl", None)])
def test_a_split_in_any_format_reads_the_same_under_its_new_name(prepare, suffix, form):
    rows = "".join(json.dumps({"tokens": words, "tags": ["NR", "VV", "NR"]}) + "\n" for words in SENTENCES)
    for split in SPLITS:
        write(f"CTB 5 [copy]/{split}{suffix}", text(form) if form else rows)
    prepare("ctb5", "--from", "CTB 5 [copy]")
    assert tasks_of("ctb5")["pos"].train[0].spans == ((0, 2, "NR"), (2, 3, "VV"), (3, 5, "NR"))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.text("ab 語[*$", min_size=1, max_size=4), max_size=4), st.sampled_from([str.lower, str.upper]))
def test_a_file_is_found_at_any_depth_in_any_case(tmp_path_factory, folders, case):
    root = tmp_path_factory.mktemp("own")
    write(path := root.joinpath(*folders, case("msr_training.utf8")), "x")
    assert OwnCopy([root]).find(data_file("msr/msr_training.utf8")) == path


def test_other_encodings_are_kept_and_trained_on_as_utf8(prepare):
    write("own/199801.txt", text("word/TAG"), "gbk")
    write("own/zx_test_gold.txt", text("segmented"))
    prepare("pd199801", "--from", "own")
    assert Path("corpora/pd199801/199801.txt").read_bytes() == Path("own/199801.txt").read_bytes()
    task = tasks_of("pd199801")["ws"]
    assert {each.text for each in (*task.train, *task.dev)} == {each.text for each in task.tests["ws/zx"]}

    write_splits("mine/{}.txt", "words", encoding="cp936")
    assert "encoding" in prepare("bccwj", "--from", "mine", status=2)
    prepare("bccwj", "--from", "mine", "--encoding", "cp936")
    assert tasks_of("bccwj")["ws"].train[0].text == "小王去杭州"


def test_edits_and_data_are_replaced_only_when_asked(prepare):
    write_copy("resume")
    prepare("resume", "--from", "own")
    config, written = Path("corpora/resume/resume.yaml"), contents()
    config.write_text(config.read_text() + "train: {epochs: 3}\n")
    edited = contents()
    assert "has been edited" in prepare("resume", "--from", ".") and contents() == edited
    write_splits("newer/{}.char.bmes", "entities", SENTENCES[:2])
    assert "--overwrite" in prepare("resume", "--from", "newer", status=2) and contents() == edited
    prepare("resume", "--overwrite")
    assert contents() == written
    prepare("resume", "--from", "newer", "--overwrite")
    assert len(tasks_of("resume")["ner"].train) == 2


def test_a_folder_that_cannot_be_written_is_one_message(prepare):
    write_copy("resume")
    write("taken", "a file")
    assert "Cannot prepare resume" in prepare("resume", "--from", "own", "--corpora", "taken", status=2)


@pytest.mark.parametrize(
    ("name", "task", "epochs", "encoder", "unit"),
    [
        ("conll2003", "ner", 15, "cased", "word"),
        ("ud_zh_gsd", "pos", 10, "chinese", "char"),
        ("ud_ko_kaist", "ws", 10, "multilingual-cased", "char"),
    ],
)
def test_the_papers_settings_are_one_option_away(prepare, name, task, epochs, encoder, unit):
    write_copy(name)
    prepare(name, "--from", "own", "--paper")
    run = load_config(Path(f"corpora/{name}/{name}-paper.yaml"))
    assert (list(run.tasks), run.encoder, run.unit) == ([task], f"google-bert/bert-base-{encoder}", unit)
    assert (run.window, run.train.epochs, run.train.batch_size, run.train.lr) == (128, epochs, 64, 2e-5)
    assert (run.gan.layers, run.gan.fusion, Path(run.output).name) == (12, "paper", f"{name}-paper")


@pytest.mark.parametrize(("shipped", "name"), [("gsd", "gsd"), ("paper", "resume")])
def test_the_shipped_runs_find_what_prepare_leaves(prepare, shipped, name):
    write_copy(name)
    prepare(name, "--from", "own")
    write("data_prep/run.yaml", (DATA_PREP / f"{shipped}.yaml").read_text())
    ours, theirs = (load_config(Path(path)).tasks for path in ("data_prep/run.yaml", f"corpora/{name}/{name}.yaml"))
    assert [asdict(task) for task in ours.values()] == [asdict(task) | {"column": None} for task in theirs.values()]


def test_the_wheel_prepares_outside_the_checkout(prepare, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall("site")
    write_copy("resume")
    Path("site/slgan_mt/data_prep/recipes/resume.yaml").rename("site/slgan_mt/data_prep/recipes/renamed.yaml")
    entry = ["site/slgan_mt/data_prep/prepare.py", "renamed", "--from", "own", "--paper"]
    finish(start(sys.executable, *entry, cwd=tmp_path, PYTHONPATH="site"))
    assert load_config(Path("corpora/renamed/renamed-paper.yaml")).train.epochs == 15


def test_the_checksums_are_those_of_the_real_files(corpora):
    recorded = {file.place: file.sha256 for file in FILES if file.sha256}
    assert recorded == {place: sha256(corpora / place) for place in recorded} and len(recorded) >= 40


@pytest.mark.parametrize(
    ("name", "task", "sentences"),
    [
        ("conll2003", "ner", [14041, 3250, 3453]),
        ("gsdsimp", "ner", [3997, 500, 500]),
        ("resume", "ner", [3821, 463, 477]),
        ("ud_ja_gsd", "ws", [7050, 507, 543]),
        ("weibo", "ner", [1350, 270, 270]),
        ("wnut17", "ner", [3394, 1009, 1287]),
    ],
)
def test_real_corpora_have_their_published_sizes(prepare, corpora, name, task, sentences):
    assert "Warning" not in prepare(name, "--from", corpora)
    loaded = tasks_of(name)[task]
    assert [len(split) for split in (loaded.train, loaded.dev, loaded.tests[task])] == sentences


def test_a_copy_without_any_of_the_files_is_not_passed_over_for_older_data(prepare):
    write_splits("own/{}.txt", "entities")
    write("other/notes.md", "")
    prepare("ontonotes4", "--from", "own")
    assert "were not found in other" in prepare("ontonotes4", "--from", "other", "--overwrite", status=2)
