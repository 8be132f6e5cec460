"""Where one trained model disagrees with a file's labels, and how strongly."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from slgan_mt.data.sentence import Sentence, Span
from slgan_mt.encoding.batch import Batch, pack
from slgan_mt.encoding.budgets import by_token_budget, cut_to_fit
from slgan_mt.encoding.examples import Example, View, build_examples
from slgan_mt.model.discriminator import RIGHT
from slgan_mt.model.hardware import to_device
from slgan_mt.tagging.network import Lattice, token_budget
from slgan_mt.tagging.tagger import Tagger
from slgan_mt.training.discriminator_file import load_discriminator
from slgan_mt.training.folder import RunFolder

IMPOSSIBLE_NATS = 80.0  # about the least probability that fp32 holds
DISCRIMINATOR_WEIGHT = 0.25  # chosen on dev
_LONGEST = 2048  # tokens judged as one sequence, since the discriminator's attention is quadratic


class Finding(NamedTuple):
    sentence: int
    start: int
    end: int
    labelled: list[Span]
    suggested: list[Span]
    crf: float  # nats by which the CRF prefers the suggestion, for each tag that it changes
    discriminator: float | None  # nats against the most doubted of those tags

    @property
    def doubt(self) -> float:
        return self.crf + DISCRIMINATOR_WEIGHT * (self.discriminator or 0)


class DecodedBatch(NamedTuple):
    """A batch as the model sees it."""

    examples: list[Example]
    batch: Batch[Tensor]
    lattice: Lattice
    labelled: Tensor  # [units]: the file's path, completed by the model where the file gives no tag


class Auditor:
    def __init__(self, run: RunFolder, task: str) -> None:
        tagger = Tagger.from_pretrained(run.model)
        self._spec, self._network, self._task = tagger.spec, tagger.network, task
        self.tags = tagger.spec.tags(task)
        kept = run.discriminator.exists()
        self._discriminator = load_discriminator(run.discriminator, tagger.spec, tagger.device) if kept else None

    @torch.inference_mode()
    def findings(self, sentences: Sequence[Sentence]) -> Iterator[Finding]:
        for decoded in self.read(sentences):
            best = decoded.lattice.best_path()
            yield from self._disagreements(decoded, best)
            for example, path in zip(decoded.examples, best.split(decoded.lattice.sentences.lengths), strict=True):
                yield from self._unknown_labels(sentences, example, path)

    @torch.inference_mode()
    def read(self, sentences: Sequence[Sentence]) -> Iterator[DecodedBatch]:
        network, tags, task = self._network, self.tags, self._task
        # Parts of speech are judged on the file's words, which only the second view shows.
        views = [View(sentences, tags, "labels"), View(sentences, tags, "words")]
        whole = build_examples(views, self._spec.unit, self._spec.tokenizer)
        examples = [part for example in whole for part in cut_to_fit(example, [tags, tags], _LONGEST)]
        for group in by_token_budget(examples, token_budget(network.device)):
            batch = pack(group, [tags, tags])
            logits = network.logits(batch.pieces, np.diff(batch.windows.offsets), batch.tasks[0].rows)[task]
            placed = to_device(batch, network.device)
            gold, given, sequences = placed.tasks[0].mask_ids[1], placed.tasks[1].mask_ids[0], placed.tasks[0].sentences
            given = given.index_fill(0, sequences.offsets[:-1], tags.opening)  # a cut may go through a word
            labelled = network.lattice(task, logits, gold.where(gold < len(tags), given), sequences).best_path()
            yield DecodedBatch(group, placed, network.lattice(task, logits, given, sequences), labelled)

    def _disagreements(self, decoded: DecodedBatch, best: Tensor) -> Iterator[Finding]:
        """The text is cut wherever neither path is inside a span, and each part where they differ is a finding."""
        examples, batch, lattice, labelled = decoded
        task, temperature = self._task, self._spec.temperatures.get(self._task, 1.0)
        cuts = self._network.opens(task, best) & self._network.opens(task, labelled)
        for_best, for_labelled = (
            _host(lattice.probabilities(path, cuts, temperature).log().clamp(min=-IMPOSSIBLE_NATS))
            for path in (best, labelled)
        )
        against = self._surprisals(decoded)
        paths, changed = (_host(labelled), _host(best)), _host(best != labelled)
        firsts, offsets = np.flatnonzero(_host(cuts)), _host(lattice.sentences.offsets)
        unlabelled = _host(batch.tasks[0].mask_ids[1]) >= len(self.tags)
        differs = np.logical_or.reduceat(changed, firsts) & ~np.logical_or.reduceat(unlabelled, firsts)
        for first, after in np.column_stack([firsts, np.append(firsts[1:], len(changed))])[differs].tolist():
            index = offsets.searchsorted(first, side="right") - 1
            units = examples[index].units.part(slice(first - offsets[index], after - offsets[index]))
            own = first + np.flatnonzero(changed[first:after])
            theirs, ours = (self.tags.to_spans(units, path[first:after]) for path in paths)
            yield Finding(
                examples[index].targets[0].sentence, int(units.starts[0]), int(units.ends[-1]), theirs, ours,
                crf=float(for_best[after - 1] - for_labelled[after - 1]) / len(own),
                discriminator=None if against is None else float(against[own].max()),
            )  # fmt: skip

    def _surprisals(self, decoded: DecodedBatch) -> np.ndarray | None:
        """For each of the file's tags, the nats that the discriminator holds against its being right."""
        if self._discriminator is None:
            return None
        _, batch, lattice, labelled = decoded
        head = self._discriminator.by_number[list(self._spec.tasks).index(self._task)]
        logits = head(self._discriminator.encoder(batch), head.streams(lattice.emissions, labelled), batch.tasks[0])
        return _host(-logits[:, 1].log_softmax(-1)[:, RIGHT])

    def _unknown_labels(self, sentences: Sequence[Sentence], example: Example, best: Tensor) -> Iterator[Finding]:
        """No path holds a label that the model never saw, which is most often mistyped."""
        units, target = example.units, example.targets[0]
        if target.labelled < len(best):
            predicted = self.tags.to_spans(units, _host(best))
            for span in sentences[target.sentence].known:
                if span.label not in self.tags.labels and units.starts[0] <= span.start <= units.starts[-1]:
                    overlapping = [each for each in predicted if each.start < span.end and span.start < each.end]
                    yield Finding(target.sentence, span.start, span.end, [span], overlapping, IMPOSSIBLE_NATS, None)


def _host(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()
