"""One encoder pass, then each head's best path under what is known. Tagging and every score come through here."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from slgan_mt.data.sentence import Kind, Sentence, Span
from slgan_mt.decoding.dictionary import Dictionary
from slgan_mt.decoding.document import Document
from slgan_mt.encoding.ragged import Bools, Floats, Ints, rolled, sizes_of
from slgan_mt.encoding.units import slices
from slgan_mt.storage.spec import ModelSpec
from slgan_mt.tagging.network import Network, runs
from slgan_mt.tagging.results import Extent, Result

_DECIMALS = 6  # of a score: about all that fp32 holds
FITTED = (None,)  # in place of temperatures: each task's own
Temperatures = Sequence[float | None]
Memo = dict[bytes, dict[str, Any]]  # logits, by the encoder's input


class Path(NamedTuple):
    tags: Ints  # [units]
    probabilities: Floats  # [units, temperatures]: of each unit's span, up to that unit


class Layer(NamedTuple):
    """A task's spans in order, as columns."""

    firsts: Ints  # units
    lasts: Ints
    labels: np.ndarray
    scores: Floats  # [spans, temperatures]

    def where(self, chosen: Bools | Ints) -> "Layer":
        return Layer(self.firsts[chosen], self.lasts[chosen], self.labels[chosen], self.scores[chosen])


class Decoder:
    """`first` is the task of each kind whose spans are the words and the entities. `others` become further layers."""

    def __init__(
        self,
        spec: ModelSpec,
        network: Network,
        first: Mapping[Kind, str],
        others: Sequence[str],
        dictionary: Dictionary,
    ) -> None:
        self.spec, self.network, self.first, self.others, self.dictionary = spec, network, first, others, dictionary

    def of_task(self, task: str) -> "Decoder":
        """One that gives this task's spans as this one would, and decodes nothing that they do not depend on."""
        kind = self.spec.tags(task).kind
        words = {"ws": self.first["ws"]} if kind == "pos" and "ws" in self.first else {}
        first: dict[Any, str] = words | ({kind: task} if task in self.first.values() else {})
        return Decoder(self.spec, self.network, first, [] if kind in first else [task], self.dictionary)

    def document(self, texts: Sequence[Sentence], given: bool) -> Document:
        return Document.of(texts, given, self.spec, self.dictionary)

    def results(self, texts: Sequence[Sentence], document: Document) -> list[Result]:
        first, paths = self.first, self.paths(document, FITTED, score_first_pos=False)
        layers = {task: self.layer(task, paths) for task in (*first.values(), *self.others) if task in paths}
        words, entities = self._words(document, layers), layers.get(first.get("ner", ""))
        sentences = _sentences(document, list(layers.values()))
        columns = zip(
            texts, sentences, _objects(document, words, "pos"), _objects(document, entities, "label"), strict=True
        )
        results: list[Result] = [
            {"text": text.text, "sentences": sentences, "words": words, "entities": entities}
            for text, sentences, words, entities in columns
        ]
        for task in self.others:
            layer = layers.get(task)
            if layer and self.spec.tasks[task].kind == "ws":
                layer = layer._replace(labels=np.full(len(layer.labels), None))
            for result, spans in zip(results, _objects(document, layer, "label"), strict=True):
                result.setdefault("layers", {})[task] = spans
        return results

    def paths(
        self, document: Document, temperatures: Temperatures, memo: Memo | None = None, score_first_pos: bool = True
    ) -> dict[str, Path]:
        """Each head's. A `memo` spares the encoder an input that it has had."""
        tokenizer, chunks = self.spec.tokenizer, document.chunks
        tasks = [task for task in self.first.values() if not (document.given and task == self.first.get("ws"))]
        heads = [head for task in (*tasks, *self.others) for head in self.spec.heads_of(task)]
        if len(chunks) < 2 or not heads:
            return {}
        (ids, lengths, rows), id_offsets = tokenizer.frame(tokenizer.tokenize(document.units), chunks)
        windows = np.array(lengths)
        window_offsets = windows.cumsum().searchsorted(id_offsets, side="right")
        groups = []
        for run in runs(sizes_of(chunks), self.network.unit_budget):
            units, own_ids, own_windows = (
                slice(offsets[run.start], offsets[run.stop]) for offsets in (chunks, id_offsets, window_offsets)
            )
            inputs = ids[own_ids], windows[own_windows], rows[units] - own_ids.start
            if memo is None:
                logits = self.network.logits(*inputs)
            elif not (logits := memo.get(key := b"".join(each.tobytes() for each in inputs), {})):
                logits = memo[key] = self.network.logits(*inputs)
            offsets = chunks[run.start : run.stop + 1]
            groups.append(self._decode(document, heads, logits, offsets, temperatures, score_first_pos))
        return {head: Path(*map(np.concatenate, zip(*(each[head] for each in groups), strict=True))) for head in heads}

    def layer(self, task: str, paths: Mapping[str, Path]) -> Layer:
        """The spans of all its levels, where entities nest."""
        levels = []
        for head in self.spec.heads_of(task):
            tags, path = self.spec.heads[head], paths[head]
            firsts, lasts = tags.extents(path.tags)
            levels.append(Layer(firsts, lasts, tags.label_of[path.tags[firsts]], path.probabilities[lasts]))
        if len(levels) == 1:
            return levels[0]
        joined = Layer(*map(np.concatenate, zip(*levels, strict=True)))
        keys = zip(joined.firsts.tolist(), (-joined.lasts).tolist(), joined.labels, strict=True)
        places = dict(reversed([(key, index) for index, key in enumerate(keys)]))  # two levels may find one span
        order = np.array([places[key] for key in sorted(places)], dtype=np.int64)
        return joined.where(order)

    def _decode(
        self, document: Document, heads: Sequence[str], logits: Mapping[str, Any], offsets: Ints,
        temperatures: Temperatures, score_first_pos: bool,
    ) -> dict[str, Path]:  # fmt: skip
        part, paths = slice(offsets[0], offsets[-1]), {}
        words: Path | None = None  # the first segmentation's, which every part of speech keeps to
        for head in heads:
            tags, is_first = self.spec.heads[head], head in self.first.values()
            on_words = words if tags.kind == "pos" and self.spec.unit != "word" else None
            if on_words:
                mask_ids = np.where(self._opens(self.first["ws"], on_words.tags), tags.opening, tags.continuing)
            else:
                mask_ids = document.mask_ids(tags, part, is_first)
            forbidden = document.forbidden(tags, part, is_first)
            lattice = self.network.lattice(head, logits[head], mask_ids, offsets - offsets[0], forbidden)
            path = lattice.best_path()
            probabilities = on_words.probabilities.copy() if on_words else np.ones((len(path), len(temperatures)))
            if score_first_pos or not (on_words and is_first):
                for column, temperature in enumerate(temperatures):
                    fitted = temperature or self.spec.temperature(head)
                    probabilities[:, column] *= lattice.probabilities(path, self._opens(head, path), fitted)
            paths[head] = Path(path, probabilities)
            if head == self.first.get("ws"):
                words = paths[head]
        return paths

    def _opens(self, head: str, path: Ints) -> Bools:
        return self.spec.heads[head].opens[path]

    def _words(self, document: Document, layers: Mapping[str, Layer]) -> Layer | None:
        if words := layers.get(self.first.get("pos", "")):
            return words
        if words := layers.get(self.first.get("ws", "")):
            return words._replace(labels=np.full(len(words.labels), None))
        if not document.given and self.spec.unit != "word":
            return None
        firsts, lasts = np.flatnonzero(document.opens), np.flatnonzero(rolled(document.opens, -1))
        return Layer(firsts, lasts, np.full(len(firsts), None), np.ones((len(firsts), 1)))


def spans_by_text(document: Document, layer: Layer) -> tuple[list[list[Span]], list[Floats]]:
    """For each text, its spans and their scores."""
    starts, ends, offsets = _placed(document, layer.firsts, layer.lasts)
    spans = list(map(Span, starts, ends, layer.labels))
    return [spans[first:after] for first, after in pairwise(offsets)], np.split(layer.scores, offsets[1:-1])


def _placed(document: Document, firsts: Ints, lasts: Ints) -> tuple[list[int], list[int], list[int]]:
    """The start and end of each span in its own text, and the offsets of the texts among the spans."""
    starts, ends = document.units.starts[firsts], document.units.ends[lasts]
    offsets = starts.searchsorted(document.text_starts)
    shifts = document.text_starts[:-1].repeat(sizes_of(offsets))
    return (starts - shifts).tolist(), (ends - shifts).tolist(), offsets.tolist()


def _objects(document: Document, layer: Layer | None, key: str) -> list[list[Any]]:
    if layer is None:
        return [[] for _ in document.text_starts[1:]]
    starts, ends, offsets = _placed(document, layer.firsts, layer.lasts)
    texts = slices(document.units.text, document.units.starts[layer.firsts], document.units.ends[layer.lasts])
    scores = layer.scores[:, 0].round(_DECIMALS).clip(10.0**-_DECIMALS, 1).tolist()
    spans = [
        {"text": text, "start": start, "end": end, key: label, "score": score}
        for text, start, end, label, score in zip(texts, starts, ends, layer.labels.tolist(), scores, strict=True)
    ]
    return [spans[first:after] for first, after in pairwise(offsets)]


def _sentences(document: Document, layers: Sequence[Layer]) -> list[list[Extent]]:
    """Within a chunk the model has the last word: no sentence ends inside one of its spans."""
    cuts = document.sentences
    if len(cuts) > len(document.chunks):
        for layer in layers:
            begun, ended = layer.firsts.searchsorted(cuts), np.sort(layer.lasts).searchsorted(cuts)
            cuts = cuts[begun == ended]
    starts, ends, offsets = _placed(document, cuts[:-1], cuts[1:] - 1)
    extents: list[Extent] = [{"start": start, "end": end} for start, end in zip(starts, ends, strict=True)]
    return [extents[first:after] for first, after in pairwise(offsets)]
