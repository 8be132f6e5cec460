"""The `slgan` factory for spaCy, which finds it through an entry point. Only spaCy imports this module."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup
from spacy.util import filter_spans

from slgan_mt.data.conllu_writer import UNIVERSAL_POS
from slgan_mt.data.sentence import Sentence
from slgan_mt.tagging.results import Extent, LabelledSpan, Result

if TYPE_CHECKING:
    from slgan_mt.tagging.tagger import Tagger


@Language.factory(
    "slgan",
    default_config={"keep_tokens": False, "tasks": [], "dictionary": None, "device": None, "precision": "auto"},
    assigns=[
        "token.is_sent_start",
        "token.tag",
        "token.pos",
        "token.ent_iob",
        "token.ent_type",
        "doc.ents",
        "doc.spans",
    ],
    retokenizes=True,
)
def make_component(
    nlp: Language, name: str, model: str, keep_tokens: bool, tasks: list[str], dictionary: str | None,
    device: str | None, precision: str,
) -> "SlganComponent":  # fmt: skip
    return SlganComponent(model, keep_tokens, tasks, dictionary, device, precision)


class SlganComponent:
    """Gives a new `Doc` with the model's words as its tokens, or with `keep_tokens` annotates the one it is given."""

    def __init__(
        self, model: str | Path, keep_tokens: bool, tasks: Sequence[str], dictionary: str | None, device: str | None,
        precision: str,
    ) -> None:  # fmt: skip
        self._model, self._keep_tokens = model, keep_tokens
        self._placement, self._choices = (device, precision), (tasks, dictionary or ())

    @cached_property
    def tagger(self) -> "Tagger":
        """Loaded at its first use, since a saved pipeline says where its own copy lies only after it is built."""
        from slgan_mt.tagging.tagger import Tagger  # every pipeline imports this module, so it must be quick

        return Tagger.from_pretrained(self._model, *self._placement).using(*self._choices)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int | None = None) -> Iterator[Doc]:
        """The tagger makes its own batches, by characters."""
        docs, ahead = tee(docs)
        results = self.tagger.stream(_with_words(doc) if self._keep_tokens else doc.text for doc in ahead)
        for result, doc in zip(results, docs, strict=True):
            yield self._annotated(doc if self._keep_tokens else _retokenized(doc, result), result)

    def to_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> None:
        self.tagger.save_pretrained(path)

    def from_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> Self:
        self._model = Path(path).resolve()
        vars(self).pop("tagger", None)
        return self

    def _annotated(self, doc: Doc, result: Result) -> Doc:
        tagger = self.tagger
        if not doc.has_annotation("DEP"):  # a parse has settled the sentences
            starts = {span.start for each in result["sentences"][1:] if (span := _span(doc, each))}
            for token in doc:
                token.is_sent_start = token.i == 0 or token.i in starts
        if "pos" in tagger.tasks:
            _set_parts_of_speech(doc, result)
        layers = dict(result.get("layers", {}))
        if ner := tagger.tasks.get("ner"):
            layers[ner] = result["entities"]
        for task, spans in layers.items():
            doc.spans[task] = _group(doc, spans)
        if ner:
            doc.set_ents(filter_spans(doc.spans[ner]))  # which cannot nest
        return doc


def _with_words(doc: Doc) -> Sentence:
    """Whitespace is no word to the tagger, even inside a token's edges."""
    edges = ((token.idx, token.text) for token in doc if token.text.strip())
    words = tuple((start + len(text) - len(text.lstrip()), start + len(text.rstrip())) for start, text in edges)
    return Sentence(doc.text, words, None)


def _retokenized(doc: Doc, result: Result) -> Doc:
    """A word is cut where an entity starts or ends inside it. A model that finds no words cuts the given tokens."""
    text, layers = result["text"], result.get("layers", {}).values()
    spans: list[Extent] = [*result["words"], *result["entities"], *result["sentences"]]
    spans += [span for layer in layers for span in layer if span["label"]]
    edges = {0, len(text), *(span["start"] for span in spans), *(span["end"] for span in spans)}
    if not result["words"]:
        edges.update(*_with_words(doc).tokens)
    words: list[str] = []
    spaces: list[bool] = []
    for piece in (text[start:end] for start, end in pairwise(sorted(edges))):
        if words and piece.isspace() and piece[0] == " ":  # spaCy keeps one space with the token before it
            spaces[-1], piece = True, piece[1:]
        if piece:
            words.append(piece)
            spaces.append(False)
    new = Doc(doc.vocab, words, spaces, user_data=doc.user_data)
    new.cats, new._context = doc.cats, doc._context  # `as_tuples` travels in it
    return new


def _set_parts_of_speech(doc: Doc, result: Result) -> None:
    for token in doc:
        if token.is_space:
            token.tag_, token.pos_ = "_SP", "SPACE"
    for word in result["words"]:
        for token in _span(doc, word) or ():
            token.tag_ = word["pos"] or ""
            if token.tag_ in UNIVERSAL_POS:  # spaCy's `pos` takes only the universal tags
                token.pos_ = token.tag_


def _group(doc: Doc, spans: Sequence[LabelledSpan]) -> SpanGroup:
    placed = [(span, each["score"]) for each in spans if (span := _span(doc, each, each["label"] or ""))]
    attributes: dict[str, Any] = {"scores": [score for _, score in placed]}
    return SpanGroup(doc, spans=[span for span, _ in placed], attrs=attributes)


def _span(doc: Doc, extent: Extent, label: str = "") -> Span | None:
    return doc.char_span(extent["start"], extent["end"], label, alignment_mode="expand")
