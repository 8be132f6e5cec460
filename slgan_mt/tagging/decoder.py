"""One encoder pass, then each layer's best path under what is known. Python loops over spans only to hand them over."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from slgan_mt.data.sentence import Kind, Sentence
from slgan_mt.decoding.dictionary import Dictionary, Entries
from slgan_mt.decoding.document import Document
from slgan_mt.encoding.batch import Sequences
from slgan_mt.encoding.ragged import Floats, Ints
from slgan_mt.encoding.units import slices
from slgan_mt.model.crf import IMPOSSIBLE
from slgan_mt.storage.spec import ModelSpec
from slgan_mt.tagging.network import Network, runs

Result = dict[str, Any]
_DECIMALS = 6  # of a score: about all that fp32 holds


class _Layer(NamedTuple):
    """Spans, as columns."""

    firsts: Ints  # units
    lasts: Ints
    labels: list[str] | list[None]
    scores: Floats


class Decoder:
    def __init__(self, spec: ModelSpec, network: Network, tasks: Mapping[Kind, str], entries: Entries) -> None:
        self.tasks, self._spec, self._network = tasks, spec, network
        self._tags = {kind: spec.tasks[name] for kind, name in tasks.items()}
        self._dictionary = Dictionary(entries, self._tags)
        self.budget = 65536 if network.device.type == "cuda" else 16384  # units that the CRFs take at once

    def __call__(self, sentences: Sequence[Sentence], given: bool) -> list[Result]:
        """With `given`, the sentences' tokens are their words."""
        spec = self._spec
        document = Document.of(sentences, given, spec.unit, self._dictionary, spec.tokenizer.window - 2)
        paths = self._paths(document, [kind for kind in self.tasks if not (given and kind == "ws")])
        layers = {kind: self._layer(kind, *path) for kind, path in paths.items()}
        words = layers.get("ws") or layers.get("pos")
        if "ws" in layers and "pos" in layers:
            words = layers["ws"]._replace(labels=self._labels("pos", paths["pos"][0][layers["ws"].firsts]))
        elif given and not words:
            firsts, lasts = np.flatnonzero(document.opens), np.flatnonzero(np.roll(document.opens, -1))
            words = _Layer(firsts, lasts, [None] * len(firsts), np.ones(len(firsts)))
        each = zip(
            sentences, _by_text(document, words, "pos"), _by_text(document, layers.get("ner"), "label"), strict=True
        )
        return [{"text": sentence.text, "words": words, "entities": entities} for sentence, words, entities in each]

    @torch.inference_mode()
    def _paths(self, document: Document, kinds: Sequence[Kind]) -> dict[Kind, tuple[Ints, Floats]]:
        """Each kind's best path, and for each unit the probability of its span so far."""
        tokenizer, network, chunks = self._spec.tokenizer, self._network, document.chunks
        if len(chunks) < 2 or not kinds:
            return {}
        (ids, lengths, rows), id_offsets = tokenizer.frame(tokenizer.tokenize(document.units), chunks)
        windows = np.array(lengths)
        window_offsets = windows.cumsum().searchsorted(id_offsets, side="right")
        groups = []
        for run in runs(np.diff(chunks), self.budget):
            part, own_ids, own_windows = (
                slice(offsets[run.start], offsets[run.stop]) for offsets in (chunks, id_offsets, window_offsets)
            )
            logits = network.logits(ids[own_ids], windows[own_windows], rows[part] - own_ids.start)
            groups.append(self._decode(document, kinds, logits, chunks[run.start : run.stop + 1]))
        joined = [torch.cat(parts).cpu().numpy() for parts in zip(*groups, strict=True)]
        return dict(zip(kinds, zip(joined[::2], joined[1::2], strict=True), strict=True))

    def _decode(
        self, document: Document, kinds: Sequence[Kind], logits: dict[str, Tensor], offsets: Ints
    ) -> list[Tensor]:
        """Each kind's path, then its probabilities. They stay on the device, which the host never waits for here."""
        network, part, lengths = self._network, slice(offsets[0], offsets[-1]), np.diff(offsets).tolist()
        sequences = Sequences(network.place(offsets - offsets[0]), lengths, max(lengths))
        decoded, word_opens = [], None
        for kind in kinds:
            task, tags = self.tasks[kind], self._tags[kind]
            own = logits[task]
            if (forbidden := document.forbidden(tags, part)) is not None:
                own = own.add(network.place(forbidden), alpha=IMPOSSIBLE)
            if kind == "pos" and word_opens is not None and self._spec.unit == "char":
                mask_ids = torch.where(word_opens, tags.opening, tags.continuing)
            else:
                mask_ids = network.place(document.mask_ids(tags, part))
            lattice = network.lattice(task, own, mask_ids, sequences)
            path = lattice.best_path()
            if kind == "pos" and word_opens is not None:  # its words are scored already
                decoded += [path, torch.ones_like(path)]
            else:
                opens = network.opens(task, path)
                decoded += [path, lattice.probabilities(path, opens, self._spec.temperatures.get(task, 1.0))]
                word_opens = opens if kind == "ws" else None
        return decoded

    def _layer(self, kind: Kind, path: Ints, probabilities: Floats) -> _Layer:
        firsts, lasts = self._tags[kind].extents(path)
        scores = probabilities[lasts].astype(np.float64).round(_DECIMALS).clip(10.0**-_DECIMALS, 1)
        return _Layer(firsts, lasts, self._labels(kind, path[firsts]), scores)

    def _labels(self, kind: Kind, tags: Ints) -> list[str] | list[None]:
        return np.array([None if kind == "ws" else label for _, label in self._tags[kind].tags], object)[tags].tolist()


def _by_text(document: Document, layer: _Layer | None, key: str) -> list[list[Result]]:
    if layer is None:
        return [[] for _ in document.text_starts[1:]]
    starts, ends = document.units.starts[layer.firsts], document.units.ends[layer.lasts]
    offsets = starts.searchsorted(document.text_starts)
    shifts = document.text_starts[:-1].repeat(np.diff(offsets))
    columns = (starts - shifts).tolist(), (ends - shifts).tolist(), layer.labels, layer.scores.tolist()
    spans = [
        {"text": text, "start": start, "end": end, key: label, "score": score}
        for text, start, end, label, score in zip(slices(document.units.text, starts, ends), *columns, strict=True)
    ]
    return [spans[first:after] for first, after in pairwise(offsets.tolist())]
