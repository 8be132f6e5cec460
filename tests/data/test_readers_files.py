"""Paths, compression, limits, and files longer than their head."""

import bz2
import gzip
import hashlib
import lzma
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slgan_mt.data.readers import Reader, checksum, corpus, lines, parse, read
from slgan_mt.data.sentence import Source, Span
from slgan_mt.errors import InputError

CONTENT = "去\tO\n杭\tB-LOC\n州\tI-LOC\n\n好\tO\n\n".encode()


@pytest.fixture(autouse=True, scope="module")
def scratch_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("files"))
        yield


def saved(content, name="in", kind="ner", **options):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Source(Path(name), kind, **options)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_files(suffix, module):
    packed = module.compress(CONTENT)
    assert read(saved(packed, f"in.{suffix}")) == read(saved(CONTENT))
    assert checksum(saved(packed, f"in.{suffix}")) == hashlib.sha256(packed).hexdigest()
    for damaged in (packed[:-10], packed[:12] + b"\xff" * 40, CONTENT):
        with pytest.raises(InputError, match=f"in.{suffix}: cannot be read"):
            read(saved(damaged, f"in.{suffix}"))


@pytest.mark.parametrize("name", ["in.zip", "in.tar.gz"])
def test_archives_are_refused(name):
    with pytest.raises(InputError, match="is an archive; unpack it"):
        read(saved(CONTENT, name))


def test_a_glob_is_its_files_in_order_each_in_its_own_format():
    saved('\n{"text": "西湖", "label": []}\n', "[v1]/b.txt")
    saved(CONTENT, "[v1]/a.txt")
    saved(b"\0", "[v1]/._a.txt")
    reader = Reader(source := Source(Path("[v1]/*.txt"), "ner"))
    located = [(sentence.text, file, line) for sentence, file, line in reader]
    assert located == [("去杭州", "[v1]/a.txt", 1), ("好", "[v1]/a.txt", 5), ("西湖", "[v1]/b.txt", 2)]
    assert list(map(str, reader.layouts.values())) == [
        "format conll, column 2, scheme iob2",
        "format jsonl, column label",
    ]
    before = checksum(source)
    saved(CONTENT, "[v1]/c.txt")
    assert checksum(source) != before
    with pytest.raises(InputError, match="no file matches"):
        read(Source(Path("[v1]/*.conll"), "ner"))


def test_a_list_is_its_files_and_globs_in_order_each_once():
    paths = tuple(saved(f"{name}\tO\n", f"list/{name}.txt").path for name in "bac")
    source = Source((paths[0], Path("list/[ab].txt")), "ner")
    assert [sentence.text for sentence in read(source).sentences] == ["b", "a"]
    assert len({checksum(Source(each, "ner")) for each in (paths, paths[:2], paths[::-1])}) == 3
    assert checksum(Source(paths[:1], "ner")) == checksum(Source(paths[0], "ner"))
    with pytest.raises(InputError, match="list of files is empty"):
        read(Source((), "ner"))


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.tuples(st.text("山a \t\u2028\x85", min_size=1), st.sampled_from(["\n", "\r\n", "\r"]))),
    st.integers(1, 9),
)
def test_lines_do_not_depend_on_where_a_part_ends(written, part):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "PART", part)
        path = saved("\ufeff" + "".join(map("".join, written))).path
        assert list(lines.read_lines(path)) == [line for line, _ in written]


@pytest.fixture
def short_head(monkeypatch):
    monkeypatch.setattr(lines, "PART", 50)
    monkeypatch.setattr(corpus, "SAMPLE_TOKENS", 5)


def test_what_comes_after_the_head_is_read_and_its_lines_are_named(short_head):
    sentences, notes = read(saved("a\t_\n\n" * 20 + "a\tO\n\n" * 20 + "a\tB-X\nb\tE-X\n\nc\tM-Y\nd\tE-Y\n"))
    assert [sentence.spans for sentence in sentences] == [None] * 20 + [()] * 20 + [
        (Span(0, 2, label),) for label in "XY"
    ]
    assert [note.rsplit(": ", 1)[1] for note in notes] == ["20 (lines 1, 3, 5, 7, 9, …)", "1 (line 84)"]
    with pytest.raises(InputError, match="line 121: not utf-8"):
        read(saved(CONTENT * 20 + b"\xff\tO\n"))


def test_a_column_that_is_blank_at_the_head_is_still_found(short_head):
    assert read(saved("ab\t_\t_\n\n" * 20 + "ab\t_\tNN\n", kind="pos")).sentences[-1].spans == (Span(0, 2, "NN"),)
    with pytest.raises(InputError, match="column 3 is blank at first"):
        read(saved("ab\tB-NP\t_\n\n" * 20 + "ab\tB-NP\tB-PER\ncd\tO\tO\n"))


def test_memory_does_not_grow_with_the_file(monkeypatch):
    monkeypatch.setattr(lines, "PART", 1000)
    monkeypatch.setattr(corpus, "SAMPLE_TOKENS", 100)
    peaks = []
    for copies in (200, 1000):
        source = saved(CONTENT * copies)
        tracemalloc.start()
        assert sum(1 for _ in Reader(source)) == 2 * copies
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_limits_are_refused_before_the_rest_is_read(monkeypatch):
    rest = b"a" * 2 * lines.PART + b"\xff"
    assert len(next(lines.read_lines(saved("a" * lines.MAX_LENGTH + "\r\n").path))) == lines.MAX_LENGTH
    with pytest.raises(InputError, match="line 7: a line of over 1,000,000 characters"):
        read(saved(CONTENT + rest))
    with pytest.raises(InputError, match="line 7: a sentence of over 1,000,000 lines"):
        read(saved(CONTENT + b"a O\n" * (lines.MAX_LENGTH + 1) + rest))
    labels = "".join(f"a\tB-{number}\n\n" for number in range(2 * parse.MAX_LABELS))
    with pytest.raises(InputError, match="line 20001: over 10,000 different labels"):
        read(saved(labels.encode() + rest))
