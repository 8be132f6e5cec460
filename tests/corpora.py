"""Public corpora, which are not part of the project and may lie beside the checkout."""

import shutil
import tarfile
from pathlib import Path

import pytest

ARCHIVE = Path(__file__).resolve().parents[2] / "shared" / "corpora.tar.xz"


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    """The folder that holds `pku/`, `weibo/` and the rest."""
    if not ARCHIVE.is_file():
        pytest.skip("the public corpora are absent: ../shared/corpora.tar.xz")
    folder = tmp_path_factory.mktemp("corpora")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    yield folder / "corpora"
    shutil.rmtree(folder)
