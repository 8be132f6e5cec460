"""Annotations as CoNLL-U: in a new sentence, or filled into the lines of one that was read."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from slgan_mt.data.readers.conll import split_cells
from slgan_mt.data.readers.conllu import ID, MISC, NAMES, NO_FEATURES, NO_SPACE_AFTER
from slgan_mt.data.sentence import UNKNOWN, Kind, Scheme, Span
from slgan_mt.data.splitting import split_text
from slgan_mt.data.token_table import Labelled, cannot_hold, cut_words, entity_tags

# https://universaldependencies.org/u/pos/
UNIVERSAL_POS = frozenset("ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split())  # noqa: SIM905


class Annotation(NamedTuple):
    key: str  # in MISC
    kind: Kind
    spans: Sequence[Span]
    column: str = "misc"


class _Word(NamedTuple):
    cells: dict[str, str]  # by the column's name
    misc: list[str]


def new_sentence(
    number: int, text: str, words: Sequence[Span], annotations: Sequence[Annotation], scheme: Scheme | None = None
) -> str:
    """UD's tools refuse a sentence without a tree, so every word depends on the first."""
    lines, first = [f"# sent_id = {number}", f"# text = {text.strip()}"], 1
    words = [word for word, _ in groupby(piece.word for piece in cut_words(Labelled(text, words, ())))]
    for (start, end, _), (cells, misc) in zip(words, _annotated(text, words, annotations, scheme), strict=True):
        form, upos = text[start:end], cells.get("upos", "X")
        misc += [NO_SPACE_AFTER] * bool(text[end : end + 1].strip())
        token = {"form": form, "misc": "|".join(misc) or UNKNOWN}
        count = len(upos.split("+")) if UNIVERSAL_POS.issuperset(upos.split("+")) else 1
        if count > 1:  # a multiword token, such as don't
            lines.append(_row({"id": f"{first}-{first + count - 1}"} | token))
        for index, own in enumerate(_by_word({"upos": upos} | cells, count)):
            tree = {"head": "1", "deprel": "dep"} if first > 1 else {"head": "0", "deprel": "root"}
            identity = token if count == 1 else {"form": _word_forms(form, count)[index]}
            lines.append(_row({"id": str(first)} | identity | tree | own))
            first += 1
    return "\n".join(lines) + "\n\n"


def filled_in(
    lines: Sequence[str], places: Sequence[int], text: str, words: Sequence[Span], annotations: Sequence[Annotation]
) -> str:
    """`places` holds each word's index in `lines`. All that the annotations do not write stays as it was."""
    rows = [[line] if line.lstrip().startswith("#") else list(split_cells(line)) for line in lines]
    keys = {each.key.lower() for each in annotations if each.column == "misc"}
    keys |= {"ne", "name"} if "ner" in keys else set()  # which the reader takes for NER too
    for place, (cells, misc) in zip(places, _annotated(text, words, annotations, None), strict=True):
        members = [rows[place]]
        if (ids := ID.fullmatch(rows[place][0])) and ids["last"]:
            members = [row for row in rows[place:] if row[0].isdecimal() and int(row[0]) <= int(ids["last"])]
        for row, own in zip(members, _by_word(cells, len(members)), strict=True):
            for name, value in own.items():
                row[NAMES.index(name)] = value
        for row in (*members, rows[place]):
            items = [item for item in row[MISC].split("|") if item.split("=")[0].split("@")[0].lower() not in keys]
            row[MISC] = "|".join(items) or UNKNOWN
        if misc:
            rows[place][MISC] = "|".join(item for item in (*misc, rows[place][MISC]) if item != UNKNOWN)
    return "".join("\t".join(row) + "\n" for row in rows) + "\n"


def _annotated(
    text: str, words: Sequence[Span], annotations: Sequence[Annotation], scheme: Scheme | None
) -> list[_Word]:
    result = [_Word({}, []) for _ in words]
    for key, kind, spans, column in annotations:
        for (cells, misc), tags in zip(result, _tags(text, words, kind, spans, scheme), strict=True):
            if column != "misc":
                cells[column] = tags[0][1]
                continue
            for offset, tag in tags:
                if "|" in tag:
                    raise cannot_hold(f"the | in the tag {tag!r}")
                misc.append(f"{key}@{offset}={tag}" if offset else f"{key}={tag}")
    return result


def _tags(
    text: str, words: Sequence[Span], kind: Kind, spans: Sequence[Span], scheme: Scheme | None
) -> Iterator[list[tuple[int, str]]]:
    """For each word, its tag from each offset on. It has several where a span starts or ends inside it."""
    if kind == "pos":
        labels = {(start, end): label for start, end, label in spans}
        yield from ([(0, labels.get(word[:2], UNKNOWN))] for word in words)
        return
    pieces = cut_words(Labelled(text, words, spans))
    for word, parts in groupby(zip(pieces, entity_tags(pieces, spans, scheme), strict=True), lambda part: part[0].word):
        yield [(piece.start - word.start, tag) for piece, tag in parts]


def _by_word(cells: dict[str, str], count: int) -> list[dict[str, str]]:
    """A multiword token's label is those of its words, joined by +. The last one stands in for any that are missing."""
    parts = {name: value.split("+") if count > 1 else [value] for name, value in cells.items()}
    return [
        {name: each[min(index, len(each) - 1)].replace(NO_FEATURES, UNKNOWN) for name, each in parts.items()}
        for index in range(count)
    ]


def _word_forms(token: str, count: int) -> list[str]:
    forms = [token[start:end] for start, end in split_text(token, "word")]
    return forms if len(forms) == count else [UNKNOWN] * count


def _row(cells: dict[str, str]) -> str:
    return "\t".join(cells.get(name, UNKNOWN) for name in NAMES)
