"""Parsed files, kept as Arrow tables in the cache folder of `datasets` (`HF_DATASETS_CACHE`)."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import datasets
import pyarrow as pa
from datasets.arrow_writer import ArrowWriter

from slgan_mt.data import sentence
from slgan_mt.data.readers.corpus import Corpus
from slgan_mt.data.readers.parse import parse
from slgan_mt.data.sentence import Sentence, Source, Span

CODE = b"".join(path.read_bytes() for path in [Path(sentence.__file__), *sorted(Path(__file__).parent.glob("*.py"))])
UNLABELLED = -1


def cached_parse(data: bytes, source: Source) -> Corpus:
    """An entry is named after all that shapes it, so none is ever stale. One that fails only costs time."""
    key = hashlib.sha256(CODE + ascii(source).encode() + data).hexdigest()
    path = Path(datasets.config.HF_DATASETS_CACHE) / "slgan_mt" / f"{key}.arrow"
    with suppress(OSError, pa.ArrowException, IndexError):
        return _load(path)
    corpus = parse(data, source)
    with suppress(OSError, UnicodeError):
        _save(corpus, path)
    return corpus


def _save(corpus: Corpus, path: Path) -> None:
    """One row of flat lists. Tokens and spans repeat across sentences, so each is stored, and rebuilt, once."""
    sentences = corpus.sentences
    bounds, token_ids = _number(chain.from_iterable(tokens for _, tokens, _ in sentences))
    spans, span_ids = _number(chain.from_iterable(spans or () for _, _, spans in sentences))
    row = {
        "notes": corpus.notes,
        "texts": [text for text, _, _ in sentences],
        "token_counts": [len(tokens) for _, tokens, _ in sentences],
        "token_ids": token_ids,
        "bounds": bounds,
        "span_counts": [UNLABELLED if spans is None else len(spans) for _, _, spans in sentences],
        "span_ids": span_ids,
        "span_bounds": [span[:2] for span in spans],
        "span_labels": [span[2] for span in spans],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        with ArrowWriter(path=str(draft)) as writer:
            writer.write_table(pa.table({name: [values] for name, values in row.items()}))
            writer.finalize()
        draft.replace(path)  # atomic: another rank sees all of the entry or none


def _load(path: Path) -> Corpus:
    row = datasets.Dataset.from_file(str(path))[0]
    bounds = [(start, end) for start, end in row["bounds"]]
    distinct = [
        Span(start, end, label) for (start, end), label in zip(row["span_bounds"], row["span_labels"], strict=True)
    ]
    tokens, spans = map(bounds.__getitem__, row["token_ids"]), map(distinct.__getitem__, row["span_ids"])
    sentences = [
        Sentence(text, tuple(islice(tokens, token_count)), None if count == UNLABELLED else tuple(islice(spans, count)))
        for text, token_count, count in zip(row["texts"], row["token_counts"], row["span_counts"], strict=True)
    ]
    return Corpus(sentences, row["notes"])


def _number(items: Iterable[tuple]) -> tuple[list[tuple], list[int]]:
    """The distinct items, and the index among them of every item."""
    ids: dict[tuple, int] = {}
    numbered = [ids.setdefault(item, len(ids)) for item in items]
    return list(ids), numbered
