"""A trained generator, ready for text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from slgan_mt.data.batch import TaskBatch, pack
from slgan_mt.data.examples import Example, View, build_examples
from slgan_mt.data.sampling import by_token_budget
from slgan_mt.data.sentence import Sentence, Span
from slgan_mt.data.tags import TagSet
from slgan_mt.data.units import Ints
from slgan_mt.model import crf
from slgan_mt.model.generator import TagHead
from slgan_mt.model.hardware import choose_dtype, runs_kernels, to_device
from slgan_mt.model.verification import Outcomes, verify_kernels
from slgan_mt.tagging.network import Network, token_budget
from slgan_mt.tagging.store import Blueprint, load_model

Scored = list[tuple[Span, float]]


class Tagger:
    def __init__(
        self, blueprint: Blueprint, weights: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype
    ) -> None:
        self.blueprint, self.device = blueprint, device
        self.network = Network(blueprint, weights, device, dtype)
        self.generator = self.network._generator

    @classmethod
    def from_pretrained(cls, folder: str | Path, device: str | None = None, precision: str = "auto") -> "Tagger":
        place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        dtype = choose_dtype(precision, place)
        tagger = cls(*load_model(folder), place, dtype)
        if runs_kernels(place):
            verify_kernels(tagger._probe, place, dtype)
        return tagger

    @overload
    def __call__(self, texts: str) -> dict[str, Any]: ...
    @overload
    def __call__(self, texts: list[str]) -> list[dict[str, Any]]: ...
    def __call__(self, texts: str | list[str]) -> dict[str, Any] | list[dict[str, Any]]:
        """Words and entities with their offsets and probabilities, from the model's first task of each kind."""
        if isinstance(texts, str):
            return self([texts])[0]
        blueprint = self.blueprint
        names = {tags.kind: name for name, tags in reversed(blueprint.tasks.items())}
        chosen = [names[kind] for kind in ("ws", "pos", "ner") if kind in names]
        sentences = [Sentence(text, (), None) for text in texts]
        views = [View(sentences, blueprint.tasks[name], "text") for name in chosen]
        results: list[dict[str, Any]] = [{"text": text, "words": [], "entities": []} for text in texts]
        for examples in by_token_budget(
            build_examples(views, blueprint.unit, blueprint.speller), token_budget(self.device)
        ):
            for example, layers in zip(examples, self._tag(examples, chosen), strict=True):
                _fill(results[example.targets[0].sentence], layers)
        return results

    @torch.inference_mode()
    def _tag(self, examples: list[Example], tasks: list[str]) -> list[dict[str, Scored]]:
        tag_sets = [self.blueprint.tasks[name] for name in tasks]
        batch = to_device(pack(examples, tag_sets), self.device)
        features = self.generator.encoder(batch)
        layers: list[dict[str, Scored]] = [{} for _ in examples]
        word_starts = None
        for name, tags, view in zip(tasks, tag_sets, batch.tasks, strict=True):
            codes = view.codes[0]
            if tags.kind == "pos" and word_starts is not None:  # parts of speech agree with the segmentation
                codes = torch.full_like(codes, tags.continuing).index_fill_(0, word_starts, tags.opening)
            path, firsts, scores = self._decode(self.generator.by_task[name], tags, features, view, codes)
            word_starts = firsts if tags.kind == "ws" else word_starts
            remaining = iter(scores)
            for layer, example, own in zip(
                layers, examples, np.split(path, np.cumsum(view.sentences.lengths)), strict=False
            ):
                layer[tags.kind] = list(zip(tags.to_spans(example.units, own), remaining, strict=False))
        return layers

    @torch.inference_mode()
    def _probe(self) -> Outcomes:
        """Everything that tagging asks of the kernels, on a made-up text."""
        blueprint = self.blueprint
        views = [View([Sentence("山 a 1 . " * 10, (), None)], tags, "text") for tags in blueprint.tasks.values()]
        examples = build_examples(views, blueprint.unit, blueprint.speller)
        batch = to_device(pack(examples, list(blueprint.tasks.values())), self.device)
        outcomes = {"encoding": self.generator.encoder(batch)}
        for (name, head), view in zip(self.generator.by_task.items(), batch.tasks, strict=True):
            emissions = torch.randn(len(view.rows), head.crf.num_tags, generator=torch.Generator().manual_seed(0))
            lattice = 5 * emissions.to(self.device), head.scores(), view.sentences
            outcomes[f"marginal for {name}"] = crf.marginals(*lattice)
            outcomes[f"best path for {name}"] = one_hot(crf.best_path(*lattice), head.crf.num_tags).float()
        return outcomes

    def _decode(
        self, head: TagHead, tags: TagSet, features: Tensor, view: TaskBatch[Tensor], codes: Tensor
    ) -> tuple[Ints, Tensor, list[float]]:
        """The best path, and the first unit and the probability of each of its spans."""
        lattice = head.emissions(head.logits(features, view), codes), head.scores(), view.sentences
        path = crf.best_path(*lattice)
        host_path = path.cpu().numpy()
        firsts, lasts = torch.from_numpy(np.stack(tags.extents(host_path))).to(self.device)
        return host_path, firsts, crf.span_probability(*lattice, path, firsts, lasts).tolist()


def _fill(result: dict[str, Any], layers: dict[str, Scored]) -> None:
    def entry(span: Span, score: float, **label: str | None) -> dict[str, Any]:
        return {
            "text": result["text"][span.start : span.end],
            "start": span.start,
            "end": span.end,
            **label,
            "score": score,
        }

    parts_of_speech = {span.start: span.label for span, _ in layers.get("pos", ())}
    words = layers.get("ws") or layers.get("pos", [])
    result["words"] = [entry(span, score, pos=parts_of_speech.get(span.start)) for span, score in words]
    result["entities"] = [entry(span, score, label=span.label) for span, score in layers.get("ner", ())]
