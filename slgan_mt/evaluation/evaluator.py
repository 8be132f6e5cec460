"""Score a tagger on labelled sentences as `slgan predict` tags them, in training and in `slgan evaluate`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from slgan_mt.data.sentence import Sentence, Span, gaps
from slgan_mt.encoding.blocks import wording_hashes
from slgan_mt.encoding.ragged import Bools, Floats
from slgan_mt.evaluation.calibration import TEMPERATURES, best_temperature
from slgan_mt.evaluation.scoring import scorable, score
from slgan_mt.storage.spec import ModelSpec
from slgan_mt.storage.training_text import TrainingText
from slgan_mt.tagging.decoder import Memo, Temperatures, spans_by_text
from slgan_mt.tagging.network import runs
from slgan_mt.tagging.tagger import Tagger

Scores = dict[str, dict[str, Any]]
# Applies a function to a list of items, perhaps shared among ranks, and gives every result in order.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
_View = tuple[str, bool]  # a test set's name, and whether its words are given
_BATCH = 4096  # characters


class TestSet(NamedTuple):
    task: str
    sentences: Sequence[Sentence]
    labels: Collection[str] | None = None  # that its files label, if the model knows others too


class Tagged(NamedTuple):
    """For each sentence."""

    spans: list[list[Span]]
    probabilities: list[Floats]  # [spans, temperatures]


class Outcome(NamedTuple):
    scores: Scores
    tagged: dict[str, Tagged]  # what each set's `f1` is of
    calibrated: dict[str, Tagged]  # the same, but parts of speech are on the gold words


def _alone(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return list(map(function, items))


class Evaluator:
    """Test sets, batched once and then scored as often as the weights change."""

    def __init__(self, spec: ModelSpec, test_sets: Mapping[str, TestSet], seen: TrainingText | None = None) -> None:
        self._spec, self._seen = spec, seen or TrainingText({}, np.empty(0, np.uint64))
        self.test_sets = {name: each._replace(sentences=list(each.sentences)) for name, each in test_sets.items()}
        alike = defaultdict(list)  # sets with the same texts pass the encoder together
        for name, test_set in self.test_sets.items():
            alike[tuple(sentence.text for sentence in test_set.sentences)].append(name)
        self._batches = [
            (names, rows) for texts, names in alike.items() for rows in runs(np.array(list(map(len, texts))), _BATCH)
        ]
        self._unseen: dict[str, Bools] = {}
        for texts, names in alike.items():
            self._unseen |= dict.fromkeys(names, ~np.isin(wording_hashes(texts), self._seen.wordings))

    def run(self, tagger: Tagger, spread: Spread = _alone, temperatures: Temperatures = ()) -> Outcome:
        views: dict[_View, Tagged] = defaultdict(lambda: Tagged([], []))
        for batch in spread(lambda batch: self._tag(tagger, batch[0], batch[1], temperatures), self._batches):
            for view, tagged in batch.items():
                views[view].spans.extend(tagged.spans)
                views[view].probabilities.extend(tagged.probabilities)
        outcome = Outcome({}, {}, {})
        for name, (task, sentences, _) in self.test_sets.items():
            kind, unseen = self._spec.tasks[task].kind, self._unseen[name]
            main, *second = (views[name, given] for given in self._ways(task))
            result = outcome.scores[name] = score(sentences, main.spans, kind, self._seen.words.get(task))
            if second:
                result["gold_words_f1" if kind == "pos" else "raw_text_f1"] = score(sentences, second[0].spans, kind)[
                    "f1"
                ]
            if unseen.any() and not unseen.all():
                result["unseen_f1"] = score(
                    list(compress(sentences, unseen)), list(compress(main.spans, unseen)), kind
                )["f1"]
            outcome.tagged[name], outcome.calibrated[name] = main, second[0] if kind == "pos" else main
        return outcome

    def fit_temperatures(self, tagger: Tagger, spread: Spread = _alone) -> dict[str, float]:
        """Each task's, from one pass. There must be one test set a task."""
        outcome = self.run(tagger, spread, TEMPERATURES)
        return {
            each.task: best_temperature(*self.counted_spans(outcome, name)) for name, each in self.test_sets.items()
        }

    def counted_spans(self, outcome: Outcome, name: str) -> tuple[Floats, Bools]:
        """Of the predicted spans that count: their probabilities [temperatures, spans], and whether each is right."""
        task, sentences, _ = self.test_sets[name]
        probabilities, right = [], []
        for sentence, spans, rows in zip(sentences, *outcome.calibrated[name], strict=True):
            counted, gold = set(scorable(spans, sentence, self._spec.tasks[task].kind)), set(sentence.known)
            probabilities += [row for span, row in zip(spans, rows, strict=True) if span in counted]
            right += [span in gold for span in spans if span in counted]
        return np.array(probabilities).T, np.array(right, dtype=np.bool_)

    def _ways(self, task: str) -> tuple[bool, ...]:
        """Whether the words are given: for the main score, and then for a second one."""
        kind = self._spec.tasks[task].kind
        if kind == "ner" and self._spec.unit == "word":
            return True, False
        return (False, True) if kind == "pos" else (False,)

    def _tag(self, tagger: Tagger, names: list[str], rows: slice, temperatures: Temperatures) -> dict[_View, Tagged]:
        result: dict[_View, Tagged] = {}
        memo: Memo = {}
        for name in names:
            task, sentences, labels = self.test_sets[name]
            decoder = tagger.decoder.of_task(task)
            for given in self._ways(task):
                texts = list(map(self._with_gold_words, sentences[rows])) if given else sentences[rows]
                document = decoder.document(texts, given)
                layer = decoder.layer(task, decoder.paths(document, temperatures, memo))
                if labels is not None:
                    layer = layer.where(np.isin(layer.labels, list(labels)))
                result[name, given] = Tagged(*spans_by_text(document, layer))
        return result

    def _with_gold_words(self, sentence: Sentence) -> Sentence:
        if self._spec.unit == "word":
            return sentence
        words = sentence.known  # the file's tokens may be its characters
        return sentence._replace(tokens=tuple(sorted([word[:2] for word in words] + gaps(sentence.text, words))))
