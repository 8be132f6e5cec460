"""Score a tagger on labelled sentences. Training and `slgan evaluate` both come through here."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from slgan_mt.data.batch import pack
from slgan_mt.data.examples import View, build_examples
from slgan_mt.data.sampling import by_token_budget
from slgan_mt.data.sentence import Sentence, Span
from slgan_mt.data.units import Ints
from slgan_mt.scoring import score
from slgan_mt.tagging.store import Blueprint
from slgan_mt.tagging.tagger import Tagger, token_budget

Scores = dict[str, dict[str, Any]]
# Applies a function to a list of items, perhaps shared among ranks, and gives every result in order.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


class TestSet(NamedTuple):
    task: str
    sentences: Sequence[Sentence]


class Outcome(NamedTuple):
    scores: Scores
    predicted: dict[str, list[list[Span]]]


class Evaluation:
    """Test sets, batched once and then scored as often as the weights change."""

    def __init__(self, blueprint: Blueprint, test_sets: Mapping[str, TestSet], device: torch.device) -> None:
        self._blueprint, self.test_sets = blueprint, test_sets
        # Parts of speech are scored twice. Entities are scored on the file's words, which only word units heed.
        shown = {"ws": ("text",), "pos": ("text", "words"), "ner": ("words",)}
        self._views = [
            (name, View(sentences, blueprint.tasks[task], way))  # type: ignore[arg-type]
            for name, (task, sentences) in test_sets.items()
            for way in shown[blueprint.tasks[task].kind]
        ]
        examples = build_examples([view for _, view in self._views], blueprint.unit, blueprint.speller)
        self._groups = by_token_budget(examples, token_budget(device))
        self._batches = [pack(group, [view.tags for _, view in self._views]) for group in self._groups]

    def run(self, tagger: Tagger, spread: Spread = lambda function, items: list(map(function, items))) -> Outcome:
        tasks = [self.test_sets[name].task for name, _ in self._views]
        paths = spread(lambda batch: [path.cpu().numpy() for path in tagger.best_paths(batch, tasks)], self._batches)
        outcome = Outcome({}, {})
        for number, (name, view) in enumerate(self._views):
            predicted = self._spans(number, view, [batch_paths[number] for batch_paths in paths])
            result = score(view.sentences, predicted, view.tags.kind, self._blueprint.known_words.get(tasks[number]))
            if name in outcome.scores:
                outcome.scores[name]["gold_words_f1"] = result["f1"]
            else:
                outcome.scores[name], outcome.predicted[name] = result, predicted
        return outcome

    def _spans(self, number: int, view: View, paths: list[Ints]) -> list[list[Span]]:
        predicted: list[list[Span]] = [[] for _ in view.sentences]
        for group, batch, path in zip(self._groups, self._batches, paths, strict=True):
            members = [example for example in group if number in example.targets]
            for example, tags in zip(members, np.split(path, batch.tasks[number].sentences.offsets[1:]), strict=False):
                predicted[example.targets[number].sentence] = view.tags.to_spans(example.units, tags)
        return predicted
