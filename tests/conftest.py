import os
import tempfile
from collections import namedtuple

import pytest

# Two test workers and their ranks share the cores, and torch's threads spin each other to a halt when they must share.
os.environ["OMP_NUM_THREADS"] = "1"

import torch

# Both are read when their libraries are imported.
_cache = tempfile.TemporaryDirectory()
os.environ["HF_DATASETS_CACHE"] = _cache.name
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

from slgan_mt.cli import main  # noqa: E402
from slgan_mt.model import hardware  # noqa: E402

from corpora import corpora  # noqa: E402, F401
from interpreter import interpret_bf16, patch_once_a_launch  # noqa: E402
from launch import deepspeed, finish  # noqa: E402
from tiny import SAMPLE, tiny_settings, write_encoder  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--ranks", type=int, default=2, help="how many ranks test_ranks.py checks against one")
    parser.addoption("--batches", type=int, default=1, help="how many sound batches the GPU self-check must pass")
    parser.addoption("--kills", type=int, default=4, help="how often test_resuming.py kills its run")


def pytest_collection_modifyitems(items):
    """The longest files first, so that both workers end together."""
    items.sort(
        key=lambda item: not item.path.stem.startswith(("test_search", "test_docs", "test_resuming", "test_training"))
    )


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny BERT with random weights."""
    return write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, encoder):
    """The sample's run on the tiny encoder, through the deepspeed launcher."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    settings = [*tiny_settings(encoder), f"output={folder}", "train.lr=3e-3", "train.epochs=8", "gan.lambda_=0.5"]
    settings += [f"tasks.ner.test.{name}={SAMPLE / name}.conll" for name in ("test", "dev")]
    output = finish(deepspeed(1, "slgan_mt/train.py", "--ds_config", "ds_configs/zero2.json", *settings))
    return namedtuple("Trained", "folder output settings")(folder, output, settings)


@pytest.fixture
def slgan(capsys):
    """A command's standard output, or after a refusal its standard error."""

    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        output, errors = capsys.readouterr()
        assert stop.value.code == status, errors
        return errors if status else output

    return call


@pytest.fixture
def device():
    return torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


@pytest.fixture
def use_kernels(monkeypatch):
    """Switches between the plain path and the Triton kernels, which are interpreted where there is no GPU."""

    def switch(enabled):
        if enabled:
            pytest.importorskip("triton")
        if enabled and not torch.cuda.is_available():
            interpret_bf16(monkeypatch)
            patch_once_a_launch(monkeypatch)
        monkeypatch.setattr(hardware, "_supports_triton", lambda device: enabled)
        monkeypatch.setattr(hardware, "plain_devices", set())

    return switch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
