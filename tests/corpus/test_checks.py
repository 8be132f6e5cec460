"""`slgan check`, and the warnings that training shares with it."""

import json
from pathlib import Path

import pytest

from slgan_mt.cli import main
from slgan_mt.config import load_config
from slgan_mt.corpus.tasks import load_tasks

FILES = {
    # Lines 1 and 7 disagree, 4 and 10 agree, 13 is repaired, and 15 says less than 4.
    "train": "山\tB-X\n水\tO\n\n天\tB-X\n地\tO\n\n山\tO\n水\tB-X\n\n天\tB-X\n地\tO\n\n"
    "人\tI-X\n\n天\t_\n地\tO\n\n无\t_\n",
    "dev": "人\tB-X\n\n水\tB-DRINK\n😀\tO\n😀\tO\n",
}
WARNINGS = [
    "{train}: texts that are repeated with different labels: 1 ({in_train}lines 1 and 7)",
    "{dev}: labels that training lacks will count as missed: DRINK",
    "{dev}: 1 of 2 sentences are also in the training data ({in_dev}line 1)",
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        Path(name).write_text(content, encoding="utf-8")


@pytest.fixture
def check(capsys):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["check", *map(str, arguments)])
        assert stop.value.code == status
        output = capsys.readouterr()
        return json.loads(output.out) if "--json" in arguments else output

    return run


def test_files_are_counted_and_compared_with_the_training_file(check):
    result = check("dev", "train", "--kind", "ner", "--json")
    assert (result["sentences"], result["spans"], result["labels"]) == (9, 7, {"X": 6, "DRINK": 1})
    assert set(result["warnings"]) == {
        "train: illegal tag transitions, repaired: 1 (line 13)",
        "train: unlabelled sentences, neither trained on nor scored: 1 (line 18)",
        *(each.format(train="train", dev="dev", in_train="", in_dev="") for each in WARNINGS),
    }
    assert result["splits"][0] == {
        "name": "dev",
        "trains": False,
        "files": {"dev": {"format": "conll", "column": 2, "scheme": "iob2"}},
        "sentences": 2,
        "spans": 2,
        "units": 4,
        "labels": {"X": 1, "DRINK": 1},
        "lengths": {"median": 1, "p99": 3, "longest": 3},
        "conflicting": 0,
        "forbidden_spans": 0,
        "labels_not_in_train": 1,
        "also_in_train": 1,
    }


def test_the_terminal_shows_the_same(check, encoder):
    output = check("dev", "--kind", "ner", "--encoder", encoder)
    assert output.out.splitlines() == [
        "dev (training data)",
        "  read as format conll, column 2, scheme iob2",
        "  2 sentences, 2 spans, 4 units",
        "  units a sentence: median 1, 99% up to 3, longest 3",
        "  4 pieces, 50.00% unknown; 0 sentences take several windows",
        "  labels: X 1, DRINK 1",
    ]
    assert output.err.startswith("Warning: dev: 50.0% of the pieces are unknown to the encoder, as in '😀'")


def test_a_run_gets_the_warnings_of_its_training(check, encoder, tmp_path):
    Path("run.yaml").write_text("tasks: {n: {kind: ner, train: train, dev: dev}}")
    result = check("--config", "run.yaml", f"encoder={encoder}", "--json")
    notes = load_tasks(load_config(Path("run.yaml")))[1]
    names = {"train": "n train", "dev": "n dev", "in_train": f"{tmp_path}/train, ", "in_dev": f"{tmp_path}/dev, "}
    assert notes[2:] == [each.format(**names) for each in WARNINGS] and result["warnings"][: len(notes)] == notes
    assert result["warnings"][-1].startswith("n train: 1 units count as unlabelled")
    assert [(each["name"], each["sentences"]) for each in result["splits"]] == [("n train", 6), ("n dev", 2)]


def test_spans_that_the_mask_forbids_are_named_by_file_and_line(check):
    Path("a.conll").write_text("山\tN\n水\tN\n\n型\tN\n7 2\tN\n", encoding="utf-8")
    Path("b.conll").write_text("e\tN\n\u0301\tN\n", encoding="utf-8")
    [warning] = check("*.conll", "--kind", "pos", "--json")["warnings"]
    assert warning.endswith("put whitespace inside a word: 3 (a.conll, line 4; b.conll, line 1)")
    assert check("*.conll", "--kind", "pos", "--unit", "word", "--json")["warnings"] == []


def test_a_file_without_labels_is_counted(check, encoder):
    Path("bare").write_text("山\t_\n水\t_\n\n天\t_\n", encoding="utf-8")
    for files in (["bare", "dev"], ["dev", "bare"]):
        result = check(*files, "--kind", "ner", "--encoder", encoder, "--json")
        assert (result["sentences"], result["spans"], result["splits"][1]["also_in_train"]) == (4, 2, 0)


def test_a_users_text_stays_text(check):
    Path("odd\x1b[2J").write_text("水\tB-\x1b]0;x\x07[red]{spans}\n", encoding="utf-8")
    output = check("train", "odd\x1b[2J", "--kind", "ner")
    assert all("\x1b" not in each and r"\x1b]0;x\x07[red]{spans}" in each for each in output)


@pytest.mark.parametrize(
    "arguments", [["train"], ["--kind", "ner"], ["--config", "run.yaml", "--column", "2"], ["absent", "--kind", "ws"]]
)
def test_bad_arguments_get_one_message(check, arguments):
    output = check(*arguments, status=2)
    assert not output.out and output.err.startswith("Error: ") and output.err.count("\n") == 1


def test_weibo_repeats_its_training_data(check, corpora):
    splits = check(*sorted((corpora / "weibo").iterdir()), "--kind", "ner", "--json")["splits"]
    assert [split.get("also_in_train") for split in splits] == [42, 41, None]
