import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import datasets
import pytest

from slgan_mt.data.readers import cache, read
from slgan_mt.data.sentence import Source

CONTENT = "我\tPRON\tO\n杭州\tPROPN\tM-LOC\n\n \t_\t_\n😀\t_\t_\n\n来\tVERB\tO\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return tmp_path / "cache" / "slgan_mt"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.conll").write_text(CONTENT, encoding="utf-8")
    return Source(tmp_path / "in.conll", "ner")


@pytest.mark.parametrize("content", [CONTENT, "a\t_\t_\n", "a\tX\tO\n"])
@pytest.mark.parametrize("kind", ["ws", "pos", "ner"])
def test_a_second_read_is_the_same_without_parsing(source, content, kind, monkeypatch, capfd):
    source.path.write_text(content, encoding="utf-8")
    first = read(replace(source, kind=kind))
    monkeypatch.delattr(cache, "parse")
    assert repr(read(replace(source, kind=kind))) == repr(first)
    assert capfd.readouterr() == ("", "")


def test_content_settings_and_code_each_make_a_new_entry(source, folder, monkeypatch):
    read(source)
    before = source.path.stat()
    source.path.write_text(CONTENT.replace("杭州", "苏州"), encoding="utf-8")
    os.utime(source.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read(source).sentences[0].text == "我苏州"
    assert read(replace(source, join="-")).sentences[0].text == "我-苏州"
    monkeypatch.setattr(cache, "CODE", cache.CODE + b"# changed")
    read(source)
    assert len(list(folder.iterdir())) == 4


@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.9])
def test_a_cut_entry_is_rebuilt(source, folder, kept):
    expected = read(source)
    [entry] = folder.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[: int(len(whole) * kept)])
    assert read(source) == expected
    assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_done_without(source, folder):
    folder.parent.write_text("a file in the way")
    assert read(source) == read(source, cache=False)


def test_readers_may_race(source, folder):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read, [source] * 16)) == [read(source, cache=False)] * 16
    assert len(list(folder.iterdir())) == 1


def test_reading_and_scoring_import_no_torch(source, folder):
    code = (
        "import sys, pathlib; from slgan_mt.scoring import Source, read;"
        "read(Source(pathlib.Path(sys.argv[1]), 'ner')); print('torch' in sys.modules)"
    )
    environment = {**os.environ, "HF_DATASETS_CACHE": str(folder.parent)}
    result = subprocess.run([sys.executable, "-c", code, source.path], env=environment, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("False\n", "")
    assert len(list(folder.iterdir())) == 1
