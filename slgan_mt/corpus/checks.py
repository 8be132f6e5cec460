"""What a user should know of labelled data before training on it. `slgan check` and training both come through here."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from slgan_mt.corpus.sentences import Sentences, text_at
from slgan_mt.data.readers.corpus import LINES_NAMED
from slgan_mt.encoding.examples import Encoded
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.ragged import Ints
from slgan_mt.encoding.tags import TagSet
from slgan_mt.encoding.units import slices

UNKNOWN_SHARE = 0.05  # of pieces; an encoder made for the language stays far below it
_SAMPLE = 200  # sentences with unknown pieces, from which some units are named


class Split(NamedTuple):
    name: str
    tags: TagSet  # of its task, which the task's splits share
    sentences: Sentences
    whole: Sentences | None = None  # of training data: its file, before anything is left out

    @property
    def trains(self) -> bool:
        return self.whole is not None


class Finding(NamedTuple):
    found: int
    message: str


def summaries(splits: Sequence[Split], tokenizer: PieceTokenizer | None) -> list[dict[str, Any]]:
    """Each split's figures, as JSON holds them."""
    results = []
    for split, found in zip(splits, _findings(splits), strict=True):
        name, sentences, trains = split.name, split.sentences, split.trains
        units = sentences.column("units")
        lengths = np.quantile(units, [0.5, 0.99, 1], method="inverted_cdf").tolist()
        results.append(
            {"name": name, "trains": trains, "files": sentences.layouts}
            | {"sentences": len(sentences), "spans": sentences.labels.total(), "units": int(units.sum())}
            | {"labels": dict(sentences.labels.most_common())}
            | {"lengths": dict(zip(("median", "p99", "longest"), lengths, strict=True))}
            | {check: finding.found for check, finding in found.items()}
            | (_coverage(split, tokenizer) if tokenizer else {})
        )
    return results


def data_warnings(splits: Sequence[Split]) -> list[str]:
    """The readers' warnings, then each split's."""
    notes = [note for split in splits for note in split.sentences.notes]
    for split, found in zip(splits, _findings(splits), strict=True):
        messages = [finding.message for finding in found.values() if finding.found]
        notes += [f"{split.name}: {message.replace(f'({split.name}, ', '(')}" for message in messages]  # a file, once
    return list(dict.fromkeys(notes))


def piece_warnings(splits: Sequence[Split], tokenizer: PieceTokenizer) -> list[str]:
    return [
        f"{split.name}: {found['unknown_share']:.1%} of the pieces are unknown to the encoder, as in "
        f"{', '.join(map(repr, found['unknown_units']))}; check `encoder` and `encoding`"
        for split in splits
        if (found := _coverage(split, tokenizer))["unknown_share"] > UNKNOWN_SHARE
    ]


def _findings(splits: Sequence[Split]) -> Iterator[dict[str, Finding]]:
    """For each split, what the checks found, by their names."""
    training = [split._replace(sentences=split.sentences.labelled()) for split in splits if split.trains]
    for split in splits:
        sentences = split.sentences.labelled()
        found = {"conflicting": _conflicting(sentences), "forbidden_spans": _forbidden(sentences, split.tags)}
        if not split.trains:
            own = [each.sentences for each in training if each.tags is split.tags]
            found["labels_not_in_train"] = _new_labels(sentences, own)
            found["also_in_train"] = _overlap(sentences, training)  # any task's, since the encoder is shared
        yield found


def _coverage(split: Split, tokenizer: PieceTokenizer) -> dict[str, Any]:
    """How well the encoder's vocabulary and window suit a split."""
    table, rows = split.sentences.encoded(split.tags, tokenizer), split.sentences.rows
    pieces, unknown = (table.column(name)[rows] for name in ("pieces", "unknown"))
    named: Counter[str] = Counter()
    for block, row in table.locate(rows[np.flatnonzero(unknown)[:_SAMPLE]]):
        text = text_at(split.sentences.table.blocks[block], row)
        example = Encoded(**table.blocks[block]).example(row, text, tokenizer)
        lost = example.pieces.ids[example.pieces.rows] == tokenizer.unknown_id
        named.update(slices(text, example.units.starts[lost], example.units.ends[lost]))
    return {
        "pieces": int(pieces.sum()),
        "unknown_share": float(unknown.sum() / max(pieces.sum(), 1)),
        "unknown_units": [unit for unit, _ in named.most_common(LINES_NAMED)],
        "windowed": int((pieces > tokenizer.room).sum()),
    }


def _conflicting(sentences: Sentences) -> Finding:
    """A partly labelled sentence contradicts none."""
    whole = sentences.where(sentences.column("unknown") == 0)
    texts = whole.column("text_hash")
    order = texts.argsort(kind="stable")
    texts, spans = texts[order], whole.column("spans_hash")[order]
    changes = np.flatnonzero((texts[1:] == texts[:-1]) & (spans[1:] != spans[:-1]))
    changes = changes[np.unique(texts[changes], return_index=True)[1]]
    changes = changes[order[changes].argsort()]
    named = _places(whole, np.column_stack([order[changes], order[changes + 1]]))
    return Finding(len(changes), f"texts that are repeated with different labels: {len(changes)} {named}")


def _forbidden(sentences: Sentences, tags: TagSet) -> Finding:
    counts = sentences.column("cutting") + sentences.column("spaced") * (not tags.spaces_in_words)
    what = "gold spans that cannot be predicted, as they cut a unit or put whitespace inside a word"
    return Finding(int(counts.sum()), f"{what}: {counts.sum()} {_places(sentences, np.argwhere(counts))}")


def _new_labels(sentences: Sentences, training: list[Sentences]) -> Finding:
    new = sorted(set(sentences.labels).difference(*(each.labels for each in training)))
    return Finding(len(new), f"labels that training lacks will count as missed: {', '.join(new)}")


def _overlap(sentences: Sentences, training: list[Split]) -> Finding:
    trained = sentences.among(np.concatenate([each.sentences.wordings for each in training]))
    files = np.concatenate([(each.whole or each.sentences).wordings for each in training])
    seen = trained if sentences.held_out else sentences.among(files)
    what = f"{seen.sum()} of {len(sentences)} sentences are also in the training data"
    left_out = f"; {(seen & ~trained).sum()} of them are left out of training" * bool((seen & ~trained).any())
    return Finding(int(seen.sum()), f"{what} {_places(sentences, np.argwhere(seen))}{left_out}")


def _places(sentences: Sentences, groups: Ints) -> str:
    """The first few rows of `groups`, which holds indices of sentences, as in "(FILE, lines 3 and 8, 5 and 20, …)"."""
    by_file: dict[str, list[str]] = defaultdict(list)
    for group in groups[:LINES_NAMED]:
        (first, line), *others = map(sentences.place, group)
        by_file[first].append(
            " and ".join([f"{line}", *(f"{at}" if file == first else f"{file}:{at}" for file, at in others)])
        )
    named = (
        f"{file}, line{'s' * (len(lines) * groups.shape[1] > 1)} {', '.join(lines)}" for file, lines in by_file.items()
    )
    return f"({'; '.join(named)}{', …' * (len(groups) > LINES_NAMED)})"
