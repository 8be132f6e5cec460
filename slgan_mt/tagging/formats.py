"""What `slgan predict` writes, a result at a time."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic_core import PydanticSerializationError, to_json

from slgan_mt.data.conllu_writer import UNIVERSAL_POS, Annotation, filled_in, new_sentence
from slgan_mt.data.readers.lines import plain_suffix
from slgan_mt.data.sentence import UNKNOWN, WORD, Kind, Sentence, Span, levels
from slgan_mt.data.writers import LEFT_RAW_IN_JSON, Labelled, json_line, write
from slgan_mt.errors import InputError
from slgan_mt.storage.spec import LEVEL
from slgan_mt.tagging.inputs import Input
from slgan_mt.tagging.results import Result
from slgan_mt.tagging.tagger import Tagger

Output = Literal["jsonl", "conllu", "conll", "text", "html", "label_studio", "doccano"]
Layers = dict[str, list[Span]]  # by task, and for the words ""
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")


def format_of(output: Path | None) -> Output:
    suffixes: dict[str, Output] = {".conllu": "conllu", ".conll": "conll", ".html": "html"}
    return suffixes.get(plain_suffix(output or Path()), "jsonl")


def written(tagged: Iterable[tuple[Input, Result]], to: Output, tagger: Tagger, given: bool) -> Iterator[str]:
    """An input that failed keeps its place in the formats that have a line for each text."""
    if to == "jsonl":
        return (json_line(each.fields) if each.failed else _json_line(each, result) for each, result in tagged)
    kinds: set[Kind] = {*tagger.tasks}
    if to == "text":
        if kinds == {"ner"} and not given and tagger.spec.unit != "word":
            raise InputError("The model finds no words, only entities. Choose jsonl, conllu, conll or html.")
        return write(
            (Labelled(each["text"], _spans(each["words"], "pos"), ()) for _, each in tagged), "segmented", kinds
        )
    tagged = (pair for pair in tagged if not pair[0].failed)
    if to == "html":
        from slgan_mt.tagging.page import result_page

        return result_page((result for _, result in tagged), [f"Tasks: {', '.join(tagger.tasks.values())}"])
    if to == "conllu":
        return _conllu(tagged, tagger)
    if to == "conll":
        sentences = (sentence for pair in tagged for sentence in _sentences(*pair, tagger))
        records = (Labelled(text, layers[""], _outermost(layers, tagger)) for text, layers in sentences)
        return write(records, "conll", kinds)
    texts = (
        Labelled(each["text"], _spans(each["words"], "pos"), _spans(each["entities"], "label")) for _, each in tagged
    )
    return write(texts, to, kinds)


def _outermost(layers: Layers, tagger: Tagger) -> list[Span]:
    return next(iter(levels(layers[tagger.tasks["ner"]])), []) if "ner" in tagger.tasks else []


def _json_line(source: Input, result: Result) -> str:
    """Beside a GPU, the standard library's writer would be most of the host's work."""
    if source.is_sentence and (sentences := result["sentences"]):
        result["sentences"] = [{"start": sentences[0]["start"], "end": sentences[-1]["end"]}]
    row = source.fields | result
    try:
        line = to_json(row).decode()
    except (PydanticSerializationError, UnicodeError):  # half of a surrogate pair
        return json_line(row)
    return json_line(row) if LEFT_RAW_IN_JSON.search(line) else line + "\n"


def _conllu(tagged: Iterable[tuple[Input, Result]], tagger: Tagger) -> Iterator[str]:
    columns, number = _columns(tagger), 0
    for source, result in tagged:
        if source.conllu and isinstance(source.text, Sentence):
            words = [Span(*bounds, UNKNOWN) for bounds in source.text.tokens]
            annotations = _annotations(_layers(result, tagger), columns, tagger)
            yield filled_in(*source.conllu, result["text"], words, list(annotations))
            continue
        for text, layers in _sentences(source, result, tagger):
            yield new_sentence(number := number + 1, text, layers[""], list(_annotations(layers, columns, tagger)))


def _columns(tagger: Tagger) -> dict[str, str]:
    """A task writes to the column that it was read from. One that has none free writes to MISC."""
    spec, columns = tagger.spec, dict[str, str]()
    for task in (*tagger.tasks.values(), *tagger.decoder.others):
        tags = spec.tasks[task]
        usual = "misc" if tags.kind != "pos" else "upos" if UNIVERSAL_POS.issuperset(tags.labels) else "xpos"
        column = spec.conllu_columns.get(task, usual)
        if task != tagger.tasks.get("ws"):
            columns[task] = "misc" if column in columns.values() else column
    return columns


def _annotations(layers: Layers, columns: Mapping[str, str], tagger: Tagger) -> Iterator[Annotation]:
    for task, column in columns.items():
        kind, key = tagger.spec.tasks[task].kind, "NER" if task == tagger.tasks.get("ner") else task
        outer, *inner = levels(layers[task]) or [[]]
        yield Annotation(key, kind, outer, column)
        for level, spans in enumerate(inner, 2):
            yield Annotation(f"{key}{LEVEL}{level}", kind, spans)


def _layers(result: Result, tagger: Tagger) -> Layers:
    layers = {task: _spans(spans, "label", WORD) for task, spans in result.get("layers", {}).items()}
    layers[""] = _spans(result["words"], "pos")
    firsts = {"pos": layers[""], "ner": _spans(result["entities"], "label")}
    return layers | {task: firsts[kind] for kind, task in tagger.tasks.items() if kind != "ws"}


def _sentences(source: Input, result: Result, tagger: Tagger) -> Iterator[tuple[str, Layers]]:
    """Each sentence's text with its spans. A line of these formats has single spaces, and no other whitespace."""
    layers = _layers(result, tagger)
    extents = [(each["start"], each["end"]) for each in result["sentences"]]
    for start, end in [(extents[0][0], extents[-1][1])] if source.is_sentence and extents else extents:
        text, moved = _single_spaced(result["text"][start:end])
        own = {
            task: spans[bisect_left(spans, start, key=_start) : bisect_left(spans, end, key=_start)]
            for task, spans in layers.items()
        }
        yield (
            text,
            {
                task: [Span(moved[each.start - start], moved[each.end - start], each.label) for each in spans]
                for task, spans in own.items()
            },
        )


def _single_spaced(text: str) -> tuple[str, Sequence[int]]:
    """The text as one line, and where each of its offsets has moved."""
    text = _UNWRITABLE.sub("\ufffd", text)
    if (line := re.sub(r"\s+", " ", text)) == text:
        return text, range(len(text) + 1)
    moved = [0]
    for before, character in zip("x" + text, text, strict=False):
        moved.append(moved[-1] + (not (before.isspace() and character.isspace())))
    return line, moved


def _start(span: Span) -> int:
    return span.start


def _spans(objects: Sequence[Any], key: str, default: str = UNKNOWN) -> list[Span]:
    return [Span(each["start"], each["end"], each[key] or default) for each in objects]
