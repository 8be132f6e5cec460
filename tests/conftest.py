import os
import tempfile

import pytest
import torch

# Both are read when their libraries are imported.
_cache = tempfile.TemporaryDirectory()
os.environ["HF_DATASETS_CACHE"] = _cache.name
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

from corpora import corpora  # noqa: E402, F401
from tiny import write_encoder  # noqa: E402

from slgan_mt.model import hardware  # noqa: E402


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny BERT with random weights."""
    return write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def device():
    return torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


@pytest.fixture
def use_kernels(monkeypatch):
    """Switches between the plain path and the Triton kernels, which are interpreted where there is no GPU."""

    def switch(enabled):
        if enabled:
            pytest.importorskip("triton")
        monkeypatch.setattr(hardware, "runs_kernels", lambda device: enabled)

    return switch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
