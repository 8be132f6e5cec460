"""`python -m benchmarks.documents`: how well sentences are found, and what tagging a document costs in F1."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, batched
from pathlib import Path
from typing import Any

import typer

from slgan_mt import Tagger
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import Sentence, Source, Span
from slgan_mt.encoding.sentence_splitter import sentence_starts
from slgan_mt.encoding.word_splitter import attached_in_print
from slgan_mt.evaluation.scoring import score

app = typer.Typer()
IN_A_PARAGRAPH = 5  # sentences, where a file marks no paragraphs


@app.command()
def sentences(file: Path, language: str) -> None:
    """F1 of whole sentences in a CoNLL-U file's paragraphs, beside pysbd and spaCy's sentencizer."""
    import pysbd
    import spacy

    segmenter, pipeline = pysbd.Segmenter(language, char_span=True), spacy.blank(language)
    pipeline.add_pipe("sentencizer")
    contenders: dict[str, Callable[[str], list[int]]] = {
        "slgan": sentence_starts,
        "pysbd": lambda text: [each.start for each in segmenter.segment(text)],
        "spaCy": lambda text: [each.start_char for each in pipeline(text).sents],
    }
    paragraphs, join = list(_paragraphs(file)), "" if language == "zh" else " "
    for name, starts_of in contenders.items():
        correct = total = 0
        for texts in paragraphs:
            text = join.join(texts)
            gold, found = (_extents(text, each) for each in (accumulate(len(t + join) for t in texts), starts_of(text)))
            correct, total = correct + len(gold & found), total + len(gold) + len(found)
        print(f"{name}: sentence F1 {200 * correct / total:.2f}")


@app.command()
def scores(model: str, file: Path, task: str) -> None:
    """F1 on a labelled file's given words, on its sentences as raw text, and on all of them as one document."""
    tagger = Tagger.from_pretrained(model, precision="fp32").using([task], only=True)
    kind, unit = tagger.spec.tags(task).kind, tagger.spec.unit
    gold = [each for each in read(Source(file, kind, unit)).sentences if each.spans is not None]

    def f1(answers: Sequence[Sentence], texts: Sequence[Any]) -> str:
        layer, key = ("entities", "label") if kind == "ner" else ("words", "pos")
        spans = [
            [Span(each["start"], each["end"], each[key] or "WORD") for each in result[layer]]
            for result in tagger(texts)
        ]  # type: ignore[literal-required]
        return f"{100 * score(answers, spans, kind)['f1']:.2f}"

    if kind != "ws" and unit == "word":
        print("given words", f1(gold, gold))
        gold = gold if file.suffix == ".conllu" else list(map(_as_printed, gold))
    print("raw sentences", f1(gold, [each.text for each in gold]))
    for name, join in {"spaces": " " * (unit != "char"), "line breaks": "\n"}.items():
        document = _joined(gold, join)
        print(f"one document, with {name} between the sentences", f1([document], [document.text]))


def _paragraphs(file: Path) -> Iterator[Sequence[str]]:
    contents = file.read_text(encoding="utf-8")
    for part in re.split(r"^# new(?:par|doc)\b", contents, flags=re.MULTILINE):
        texts = re.findall(r"^# text = (.*)", part, re.MULTILINE)
        yield from filter(None, [texts]) if "# newpar" in contents else batched(texts, IN_A_PARAGRAPH)


def _extents(text: str, starts: Any) -> set[tuple[int, int]]:
    """Counted without whitespace."""
    cuts = sorted({len("".join(text[:start].split())) for start in (0, *starts, len(text))})
    return set(zip(cuts, cuts[1:], strict=False))  # noqa: RUF007


def _as_printed(sentence: Sentence) -> Sentence:
    """A file of tokens has no raw text, so punctuation is attached as it usually is."""
    words = [sentence.text[start:end] for start, end in sentence.tokens]
    text, moved = "", {}
    for word, (start, end), attached in zip(words, sentence.tokens, [True, *attached_in_print(words)], strict=True):
        text += word if attached else f" {word}"
        moved[start], moved[end] = len(text) - len(word), len(text)
    return Sentence(text, (), tuple(Span(moved[start], moved[end], label) for start, end, label in sentence.known))


def _joined(sentences: Sequence[Sentence], join: str) -> Sentence:
    shifts = accumulate((len(each.text + join) for each in sentences), initial=0)
    pairs = zip(sentences, shifts, strict=False)
    spans = (Span(start + shift, end + shift, label) for each, shift in pairs for start, end, label in each.known)
    return Sentence(join.join(each.text for each in sentences), (), tuple(spans))


if __name__ == "__main__":
    app()
