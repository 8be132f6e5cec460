import base64
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import torch

from slgan_mt import Tagger
from slgan_mt.config import flat_settings, load_config
from slgan_mt.errors import InputError
from slgan_mt.export.exporter import export_model
from slgan_mt.model.encoder import described_encoder
from slgan_mt.storage.card import model_card

from taggers import HARD_TEXTS, MODEL, SAVED, assert_same_spans, assert_sound, random_tagger
from tiny import SAMPLE

TEXT = "小王明天去北京"


@pytest.fixture(scope="module")
def tagger():
    return Tagger.from_pretrained(MODEL, device="cpu", precision="fp32")


def tags_with(folder):
    return Tagger.from_pretrained(folder, device="cpu", precision="fp32")(TEXT)


@pytest.mark.parametrize(
    ("name", "precision", "tolerance"),
    [
        ("format1", "fp32", 1e-4),
        ("format1_int8", "int8", 0.02),
        ("format2", "fp32", 1e-4),
        ("format2_int8", "int8", 0.02),
        ("format2_student", "auto", 1e-4),
    ],
)
def test_a_model_of_each_format_still_tags_as_it_did(name, precision, tolerance):
    expected = json.loads((SAVED / f"{name}.json").read_bytes())
    assert_same_spans(Tagger.from_pretrained(SAVED / name, precision=precision)(expected["text"]), expected, tolerance)


def test_a_saved_model_is_the_same_model_among_the_users_files(tmp_path):
    tagger = random_tagger({"ws": "ws"})
    tagger.spec.temperatures, tagger.spec.card = {"ws": 2.5}, tagger.spec.card + "By me."
    (tmp_path / "notes.txt").write_text("mine")
    tagger.save_pretrained(tmp_path)
    loaded = Tagger.from_pretrained(tmp_path, device="cpu", precision="fp32")
    loaded.save_pretrained(tmp_path)  # over the very files that its weights are mapped from
    assert tagger(TEXT) == loaded(TEXT) == tags_with(tmp_path) and loaded.spec.card == tagger.spec.card
    assert (tmp_path / "notes.txt").read_text() == "mine" and len({p.stat().st_mode for p in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize(
    ("name", "beside_a_model"),
    [("README.md", True), ("README.md", False), ("model.json", False), ("tokenizer.json", False)],
)
def test_saving_replaces_no_file_of_the_users(tagger, tmp_path, name, beside_a_model):
    if beside_a_model:
        shutil.copytree(MODEL, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text("[1]")
    with pytest.raises(InputError, match=f"{name} is in the way"):
        tagger.save_pretrained(tmp_path)
    assert (tmp_path / name).read_text() == "[1]"


def test_a_kill_at_any_step_of_saving_leaves_a_whole_model(tagger, tmp_path, monkeypatch):
    other, outcomes = random_tagger({"ner": "ner"}), []

    def killable(move):
        return lambda *paths: move(*paths) if next(steps_left) else sys.exit()

    for fatal in range(5):
        tagger.save_pretrained(tmp_path)
        steps_left = count(fatal, -1)
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(Path, "rename", killable(Path.rename))
            patch.setattr(Path, "replace", killable(Path.replace))
            other.save_pretrained(tmp_path)
        outcomes.append(tags_with(tmp_path))
    assert outcomes == [tagger(TEXT)] + 4 * [other(TEXT)]


@pytest.mark.parametrize(
    ("model", "name", "contents", "cause"),
    [
        ("format1", "model.safetensors", b"cut short", "Cannot load the model"),
        ("format1", "model.json", b'{"format_version": 3}', "format version is 3"),
        ("format1", "model.json", b'{"format_version": 1}', "lacks 'tasks'"),
        ("format1", "model.safetensors", (MODEL / "known_words.safetensors").read_bytes(), "do not fit"),
        ("format1_int8", "model.onnx", b"cut short", "ONNX graph"),
    ],
    ids=range(5),
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, model, name, contents, cause):
    folder = shutil.copytree(SAVED / model, tmp_path / "model")
    (folder / name).write_bytes(contents)
    with pytest.raises(InputError, match=cause):
        Tagger.from_pretrained(folder)


@pytest.mark.parametrize("saved_again", [False, True], ids=["format 1", "format 2"])
def test_weights_with_a_zeroed_tail_are_refused(tagger, tmp_path, saved_again):
    tagger.save_pretrained(tmp_path) if saved_again else shutil.copytree(MODEL, tmp_path, dirs_exist_ok=True)
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4096] + bytes(4096))
    with pytest.raises(InputError, match=r"has changed since|ends in zeros"):
        Tagger.from_pretrained(tmp_path)


def test_a_git_lfs_pointer_is_named(tmp_path):
    folder = shutil.copytree(MODEL, tmp_path / "model")
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    with pytest.raises(InputError, match=r"model\.safetensors is a Git LFS pointer.*git lfs pull"):
        Tagger.from_pretrained(folder)


def test_a_model_of_format_1_keeps_its_known_words_but_does_not_hand_them_on(slgan, tagger, tmp_path):
    def scores(model):
        return json.loads(slgan("evaluate", model, SAMPLE / "dev.conll", "--task", "ws", "--json"))

    shutil.copytree(MODEL, tmp_path, dirs_exist_ok=True)
    tagger.save_pretrained(tmp_path)
    before, after = scores(MODEL), scores(tmp_path)
    assert 0 < before.pop("r_oov") < 1 and before == after
    assert {path.name for path in tmp_path.iterdir()} == {
        "README.md",
        "model.json",
        "model.safetensors",
        "tokenizer.json",
    }


def test_a_runs_folder_means_the_runs_own_model(tagger, tmp_path):
    tagger.save_pretrained(tmp_path / "model")
    shutil.copytree(SAVED / "format1_int8", tmp_path, dirs_exist_ok=True)  # as an export could once be written
    (tmp_path / "slgan-inputs.json").write_text("{}")
    assert (
        not Tagger.from_pretrained(tmp_path).spec.graph and Tagger.from_pretrained(tmp_path / "model.json").spec.graph
    )
    with pytest.raises(InputError, match="is a run's folder"):
        export_model(tagger.spec, tagger.weights, tmp_path, False, {})


def test_a_path_that_looks_like_a_hub_name_stays_a_path(tagger, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)  # importing it now fails
    tagger.save_pretrained("runs/mine")
    assert tags_with("runs/mine") == tagger(TEXT)
    for mistyped in ("runs/mnie", "rnus/mine", "mine", "./rnus/mine", "rnus/mine/model", Path("rnus/mine")):
        with pytest.raises(InputError, match="no such folder"):
            Tagger.from_pretrained(mistyped)


class Hub(BaseHTTPRequestHandler):
    """As much of the hub's API as one upload and one download use."""

    COMMIT = "c" * 40

    def do_POST(self):
        body, repositories = self.rfile.read(int(self.headers["Content-Length"])), self.server.repositories
        if self.path == "/api/repos/create":
            asked = json.loads(body)
            private = asked.get("private") or asked.get("visibility") == "private"
            repositories.setdefault(asked["name"], {"private": private, "files": {}})
            self.reply({"url": f"{self.server.address}/me/{asked['name']}"})
        elif "/preupload/" in self.path:
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            self.reply({"files": [{"path": file["path"]} | modes for file in json.loads(body)["files"]]})
        elif "/commit/" in self.path:
            files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            repositories[self.path.split("/")[4]]["files"] |= {f["path"]: base64.b64decode(f["content"]) for f in files}
            self.reply({"commitUrl": f"{self.server.address}/me/x/commit/{self.COMMIT}", "commitOid": self.COMMIT})
        else:
            self.reply({})

    def do_GET(self):
        name, *rest = self.path.split("?")[0].partition("/me/")[2].split("/")
        if not (repository := self.server.repositories.get(name)):
            self.reply({}, 404)
        elif "resolve" in rest:
            self.reply(repository["files"][rest[-1]])
        elif "tree" in rest:
            files = repository["files"].items()
            self.reply([{"type": "file", "path": n, "size": len(f), "oid": sha1(f).hexdigest()} for n, f in files])
        else:
            self.reply({"id": f"me/{name}", "sha": self.COMMIT, "private": repository["private"]})

    do_HEAD = do_GET

    def reply(self, body, status=200):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Length": len(body),
            "ETag": sha1(body).hexdigest(),
            "X-Repo-Commit": self.COMMIT,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))


HUB_USER = """
import sys
from slgan_mt import Tagger
from slgan_mt.errors import InputError

tagger = Tagger.from_pretrained(sys.argv[1])
tagger.save_pretrained("hf:me/new")
tagger.save_pretrained("hf://me/shared", private=False)
for name in ("hf:me/new", "hf:me/shared@main"):
    assert Tagger.from_pretrained(name)("北京") == tagger("北京")
for action, name in ((tagger.save_pretrained, "hf:me/public"), (Tagger.from_pretrained, "hf:me/absent")):
    try:
        action(name)
    except InputError as error:
        print(error)
"""


def test_the_hub_takes_a_model_in_private_and_gives_it_back(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.address = f"http://127.0.0.1:{server.server_port}"
        server.repositories = repositories = {"public": {"private": False, "files": {}}}
        Thread(target=server.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
        environment |= {"HF_ENDPOINT": server.address, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        environment |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        command = [sys.executable, "-c", HUB_USER, MODEL]
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    assert "it is public" in done.stdout and "me/absent: the hub did not" in done.stdout
    held = {name: (each["private"], len(each["files"])) for name, each in repositories.items()}
    assert held == {"new": (True, 4), "shared": (False, 4), "public": (False, 0)}


def test_the_card_holds_scores_data_and_settings_as_plain_text(tmp_path):
    from markdown_it import MarkdownIt

    label = "<img src=x>|[a](b)*c*"
    spec = random_tagger({"_ner_": "ner"}, labels={"ner": [label]}).spec
    config = load_config(None, [f"encoder={tmp_path}", f"output={tmp_path}/run", "train.seed=77"])
    metrics = {"dev": {"_ner_": {"f1": 0.91234, "gold": 5}}, "test": {}, "best_epoch": 2}
    card = model_card(dict(flat_settings(asdict(config))), spec, metrics, {"_ner_": 260})
    html = MarkdownIt("js-default").render(card)
    for cell in ("91.23", "260", "train.conll", "77", "_ner_", "&lt;img src=x&gt;|[a](b)*c*", tmp_path.name):
        assert f"<td>{cell}</td>" in html
    spec = random_tagger({"ner": "ner"}, labels={"ner": ["\x1b[2J"]}).spec
    assert "\x1b" not in model_card(dict(flat_settings(asdict(config))), spec, metrics, {})
    assert str(tmp_path.parent) not in card and str(SAMPLE) not in card


@pytest.mark.parametrize("sizes", [{"layers": 2}, {"embedding": 8}], ids=str)
@pytest.mark.parametrize(("int8", "error"), [(False, 1e-5), (True, 0.05)])
def test_an_export_gives_the_logits_of_torch(tmp_path, sizes, int8, error):
    trained = random_tagger({"ws": "ws", "pos": "pos", "ner": "ner"}, **sizes)
    export_model(trained.spec, trained.weights, tmp_path, int8, {})
    pieces, lengths = np.random.default_rng(0).integers(1000, size=200), np.array([3, 128, 69])
    with torch.no_grad():
        expected, actual = (
            each.network.logits(pieces, lengths) for each in (trained, Tagger.from_pretrained(tmp_path))
        )
    for task, logits in expected.items():
        assert np.linalg.norm(actual[task] - logits) / np.linalg.norm(logits - logits.mean(0)) < error


def test_int8_tags_a_text_alone_as_in_a_batch(tmp_path):
    Tagger.from_pretrained(SAVED / "format1_int8").save_pretrained(tmp_path)
    tagger = Tagger.from_pretrained(tmp_path)
    for text, result in zip(HARD_TEXTS, tagger(HARD_TEXTS), strict=True):
        assert_sound(result, text)
        assert_same_spans(tagger(text), result)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_an_export_never_takes_the_place_of_trained_weights(tagger, tmp_path):
    tagger.save_pretrained(tmp_path)
    exported = Tagger.from_pretrained(SAVED / "format1_int8")
    for source, cause in ((tagger, "holds a trained model"), (exported, "an export already")):
        with pytest.raises(InputError, match=cause):
            export_model(source.spec, source.weights, tmp_path, True, {})
    assert tags_with(tmp_path) == tagger(TEXT)


def test_a_padded_encoder_tags_in_torch_only(tmp_path):
    sizes = {"vocab_size": 1443, "dim": 16, "hidden_dim": 16, "n_heads": 2, "n_layers": 1}
    tagger = random_tagger({"pos": "pos"}, encoder=described_encoder({"padded": {"model_type": "distilbert", **sizes}}))
    assert_same_spans(tagger([TEXT, TEXT * 40, "山"])[0], tagger(TEXT))
    with pytest.raises(InputError, match="distilbert, which runs only in torch"):
        export_model(tagger.spec, tagger.weights, tmp_path, True, {})
