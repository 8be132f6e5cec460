"""One encoder pass, then each layer's best path under what is known. Python loops over spans only to hand them over."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from slgan_mt.data.batch import Sequences
from slgan_mt.data.ragged import Ints
from slgan_mt.data.sentence import Kind, Sentence
from slgan_mt.data.units import slices
from slgan_mt.model.crf import IMPOSSIBLE
from slgan_mt.tagging.calibration import Floats
from slgan_mt.tagging.dictionary import Dictionary, Entries
from slgan_mt.tagging.network import Network, runs
from slgan_mt.tagging.passage import Passage
from slgan_mt.tagging.store import Blueprint

Result = dict[str, Any]
_DECIMALS = 6  # of a score: about all that fp32 holds


class _Layer(NamedTuple):
    """Spans, as columns."""

    firsts: Ints  # units
    lasts: Ints
    labels: list[str] | list[None]
    scores: Floats


class Decoder:
    def __init__(self, blueprint: Blueprint, network: Network, tasks: Mapping[Kind, str], entries: Entries) -> None:
        self.tasks, self._blueprint, self._network = tasks, blueprint, network
        self._tags = {kind: blueprint.tasks[name] for kind, name in tasks.items()}
        self._dictionary = Dictionary(entries, self._tags)
        self.budget = 65536 if network.device.type == "cuda" else 16384  # units that the CRFs take at once

    def __call__(self, sentences: Sequence[Sentence], given: bool) -> list[Result]:
        """With `given`, the sentences' tokens are their words."""
        blueprint = self._blueprint
        passage = Passage.of(sentences, given, blueprint.unit, self._dictionary, blueprint.speller.window - 2)
        paths = self._paths(passage, [kind for kind in self.tasks if not (given and kind == "ws")])
        layers = {kind: self._layer(kind, *path) for kind, path in paths.items()}
        words = layers.get("ws") or layers.get("pos")
        if "ws" in layers and "pos" in layers:
            words = layers["ws"]._replace(labels=self._labels("pos", paths["pos"][0][layers["ws"].firsts]))
        elif given and not words:
            firsts, lasts = np.flatnonzero(passage.opens), np.flatnonzero(np.roll(passage.opens, -1))
            words = _Layer(firsts, lasts, [None] * len(firsts), np.ones(len(firsts)))
        each = zip(
            sentences, _by_text(passage, words, "pos"), _by_text(passage, layers.get("ner"), "label"), strict=True
        )
        return [{"text": sentence.text, "words": words, "entities": entities} for sentence, words, entities in each]

    @torch.inference_mode()
    def _paths(self, passage: Passage, kinds: Sequence[Kind]) -> dict[Kind, tuple[Ints, Floats]]:
        """Each kind's best path, and for each unit the probability of its span so far."""
        speller, network, stretches = self._blueprint.speller, self._network, passage.stretches
        if len(stretches) < 2 or not kinds:
            return {}
        (ids, lengths, rows), id_offsets = speller.frame(speller.spell(passage.units), stretches)
        windows = np.array(lengths)
        window_offsets = windows.cumsum().searchsorted(id_offsets, side="right")
        groups = []
        for run in runs(np.diff(stretches), self.budget):
            part, own_ids, own_windows = (
                slice(offsets[run.start], offsets[run.stop]) for offsets in (stretches, id_offsets, window_offsets)
            )
            logits = network.logits(ids[own_ids], windows[own_windows], rows[part] - own_ids.start)
            groups.append(self._decode(passage, kinds, logits, stretches[run.start : run.stop + 1]))
        joined = [torch.cat(parts).cpu().numpy() for parts in zip(*groups, strict=True)]
        return dict(zip(kinds, zip(joined[::2], joined[1::2], strict=True), strict=True))

    def _decode(
        self, passage: Passage, kinds: Sequence[Kind], logits: dict[str, Tensor], offsets: Ints
    ) -> list[Tensor]:
        """Each kind's path, then its probabilities. They stay on the device, which the host never waits for here."""
        network, part, lengths = self._network, slice(offsets[0], offsets[-1]), np.diff(offsets).tolist()
        sequences = Sequences(network.place(offsets - offsets[0]), lengths, max(lengths))
        decoded, word_opens = [], None
        for kind in kinds:
            task, tags = self.tasks[kind], self._tags[kind]
            own = logits[task]
            if (forbidden := passage.forbidden(tags, part)) is not None:
                own = own.add(network.place(forbidden), alpha=IMPOSSIBLE)
            if kind == "pos" and word_opens is not None and self._blueprint.unit == "char":
                codes = torch.where(word_opens, tags.opening, tags.continuing)
            else:
                codes = network.place(passage.codes(tags, part))
            lattice = network.lattice(task, own, codes, sequences)
            path = lattice.best_path()
            if kind == "pos" and word_opens is not None:  # its words are scored already
                decoded += [path, torch.ones_like(path)]
            else:
                opens = network.opens(task, path)
                decoded += [path, lattice.probabilities(path, opens, self._blueprint.temperatures.get(task, 1.0))]
                word_opens = opens if kind == "ws" else None
        return decoded

    def _layer(self, kind: Kind, path: Ints, probabilities: Floats) -> _Layer:
        firsts, lasts = self._tags[kind].extents(path)
        scores = probabilities[lasts].astype(np.float64).round(_DECIMALS).clip(10.0**-_DECIMALS, 1)
        return _Layer(firsts, lasts, self._labels(kind, path[firsts]), scores)

    def _labels(self, kind: Kind, tags: Ints) -> list[str] | list[None]:
        return np.array([None if kind == "ws" else label for _, label in self._tags[kind].tags], object)[tags].tolist()


def _by_text(passage: Passage, layer: _Layer | None, key: str) -> list[list[Result]]:
    if layer is None:
        return [[] for _ in passage.text_starts[1:]]
    starts, ends = passage.units.starts[layer.firsts], passage.units.ends[layer.lasts]
    offsets = starts.searchsorted(passage.text_starts)
    shifts = passage.text_starts[:-1].repeat(np.diff(offsets))
    columns = (starts - shifts).tolist(), (ends - shifts).tolist(), layer.labels, layer.scores.tolist()
    spans = [
        {"text": text, "start": start, "end": end, key: label, "score": score}
        for text, start, end, label, score in zip(slices(passage.units.text, starts, ends), *columns, strict=True)
    ]
    return [spans[first:after] for first, after in pairwise(offsets.tolist())]
