"""Score a tagger on labelled sentences. Training and `slgan evaluate` both come through here."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from slgan_mt.data.sentence import Sentence, Span
from slgan_mt.encoding.batch import Batch, pack
from slgan_mt.encoding.budgets import by_token_budget
from slgan_mt.encoding.examples import View, build_examples
from slgan_mt.encoding.ragged import Bools, Floats, Ints
from slgan_mt.evaluation.calibration import TEMPERATURES, best_temperature
from slgan_mt.evaluation.scoring import scorable, score
from slgan_mt.storage.spec import ModelSpec
from slgan_mt.tagging.network import token_budget
from slgan_mt.tagging.tagger import Tagger

Scores = dict[str, dict[str, Any]]
# Applies a function to a list of items, perhaps shared among ranks, and gives every result in order.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
_Decoded = tuple[Ints, Floats]  # a path, and its units' probabilities [units, temperatures]


class TestSet(NamedTuple):
    task: str
    sentences: Sequence[Sentence]


class Outcome(NamedTuple):
    scores: Scores
    predicted: dict[str, list[list[Span]]]
    probabilities: dict[str, list[Floats]]  # for each sentence, [predicted spans, temperatures]


def _alone(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return list(map(function, items))


class Evaluator:
    """Test sets, batched once and then scored as often as the weights change."""

    def __init__(self, spec: ModelSpec, test_sets: Mapping[str, TestSet], device: torch.device) -> None:
        self._spec, self.test_sets = spec, test_sets
        # Parts of speech are scored twice. Entities are scored on the file's words, which only word units heed.
        shown = {"ws": ("text",), "pos": ("text", "words"), "ner": ("words",)}
        self._views = [
            (name, View(sentences, spec.tasks[task], way))  # type: ignore[arg-type]
            for name, (task, sentences) in test_sets.items()
            for way in shown[spec.tasks[task].kind]
        ]
        examples = build_examples([view for _, view in self._views], spec.unit, spec.tokenizer)
        self._groups = by_token_budget(examples, token_budget(device))
        self._batches = [pack(group, [view.tags for _, view in self._views]) for group in self._groups]

    def run(self, tagger: Tagger, spread: Spread = _alone, temperatures: Sequence[float] = ()) -> Outcome:
        decoded = spread(lambda batch: self._decode(tagger, batch, temperatures), self._batches)
        outcome = Outcome({}, {}, {})
        for number, (name, view) in enumerate(self._views):
            predicted, probabilities = self._spans(number, view, [views[number] for views in decoded])
            known_words = self._spec.known_words.get(self.test_sets[name].task)
            result = score(view.sentences, predicted, view.tags.kind, known_words)
            if name in outcome.scores:
                outcome.scores[name]["gold_words_f1"] = result["f1"]
            else:
                outcome.scores[name], outcome.predicted[name] = result, predicted
                outcome.probabilities[name] = probabilities
        return outcome

    def fit_temperatures(self, tagger: Tagger, spread: Spread = _alone) -> dict[str, float]:
        """Each task's, from one pass. There must be one test set a task."""
        outcome = self.run(tagger, spread, TEMPERATURES)
        return {
            task: best_temperature(*self.counted_spans(outcome, name)) for name, (task, _) in self.test_sets.items()
        }

    def counted_spans(self, outcome: Outcome, name: str) -> tuple[Floats, Bools]:
        """Of the predicted spans that count: their probabilities [temperatures, spans], and whether each is right."""
        task, sentences = self.test_sets[name]
        probabilities, right = [], []
        for sentence, spans, rows in zip(sentences, outcome.predicted[name], outcome.probabilities[name], strict=True):
            counted, gold = set(scorable(spans, sentence, self._spec.tasks[task].kind)), set(sentence.known)
            probabilities += [row for span, row in zip(spans, rows, strict=True) if span in counted]
            right += [span in gold for span in spans if span in counted]
        return np.array(probabilities).T, np.array(right, dtype=np.bool_)

    @torch.inference_mode()
    def _decode(self, tagger: Tagger, batch: Batch[Ints], temperatures: Sequence[float]) -> list[_Decoded]:
        network, decoded = tagger.network, []
        logits = network.logits(batch.pieces, np.diff(batch.windows.offsets))
        for (name, _), view in zip(self._views, (view.map(network.place) for view in batch.tasks), strict=True):
            task = self.test_sets[name].task
            lattice = network.lattice(task, logits[task][view.rows], view.mask_ids[0], view.sentences)
            path = lattice.best_path()
            probabilities = torch.empty(len(path), len(temperatures), device=path.device)
            for column, temperature in enumerate(temperatures):
                probabilities[:, column] = lattice.probabilities(path, network.opens(task, path), temperature)
            decoded.append((path, probabilities))
        return [(path.cpu().numpy(), probabilities.cpu().numpy()) for path, probabilities in decoded]

    def _spans(self, number: int, view: View, decoded: list[_Decoded]) -> tuple[list[list[Span]], list[Floats]]:
        predicted: list[list[Span]] = [[] for _ in range(len(view.sentences))]
        chances: list[Floats] = [np.empty(0)] * len(predicted)
        for group, batch, (path, probabilities) in zip(self._groups, self._batches, decoded, strict=True):
            members = [example for example in group if number in example.targets]
            offsets, lasts = batch.tasks[number].sentences.offsets, view.tags.extents(path)[1]
            units, spans, probabilities = offsets.tolist(), lasts.searchsorted(offsets).tolist(), probabilities[lasts]
            for index, example in enumerate(members):
                sentence = example.targets[number].sentence
                predicted[sentence] = view.tags.to_spans(example.units, path[units[index] : units[index + 1]])
                chances[sentence] = probabilities[spans[index] : spans[index + 1]]
        return predicted, chances
