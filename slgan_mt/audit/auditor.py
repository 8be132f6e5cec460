"""Where one trained model disagrees with a file's labels, and how strongly."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from slgan_mt.data.sentence import Sentence, Span, levels
from slgan_mt.encoding.batch import Batch, pack
from slgan_mt.encoding.budgets import by_token_budget, cut_to_fit
from slgan_mt.encoding.examples import Example, View, build_examples
from slgan_mt.encoding.ragged import Ints
from slgan_mt.model.hardware import precision_name
from slgan_mt.storage.model_folder import load_model
from slgan_mt.tagging.network import Lattice
from slgan_mt.tagging.tagger import Tagger
from slgan_mt.tagging.torch_backend import TorchNetwork
from slgan_mt.training.discriminator_file import load_discriminator
from slgan_mt.training.error_detection import DiscriminatingLattice, DiscriminatingNetwork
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
    batch: Batch[Ints]
    lattice: Lattice
    labelled: Ints  # [units]: the file's path, completed by the model where the file gives no tag


class Auditor:
    def __init__(self, run: RunFolder, task: str) -> None:
        spec, weights = load_model(run.model)
        # The discriminator needs the features in torch, where a student runs only if it is given a precision.
        tagger = Tagger(spec, weights, precision="fp32" if spec.is_student else "auto", check=True)
        self._spec, self.network, self._task, self.tags = spec, tagger.network, task, spec.tags(task)
        if run.discriminator.exists():  # this network hands the discriminator the features of the generator's one pass
            placement = str(tagger.device), precision_name(cast(TorchNetwork, tagger.network).dtype)
            discriminator = load_discriminator(run.discriminator, spec, tagger.device)
            self.network = DiscriminatingNetwork(spec, weights, discriminator, *placement)

    def findings(self, sentences: Sequence[Sentence]) -> Iterator[Finding]:
        """Of nested entities, only the outermost are audited."""
        sentences = [each._replace(spans=each.spans and tuple(levels(each.spans)[0])) for each in sentences]
        for decoded in self.read(sentences):
            best, offsets = decoded.lattice.best_path(), decoded.batch.tasks[0].sentences.offsets
            yield from self._disagreements(decoded, best)
            for example, path in zip(decoded.examples, np.split(best, offsets[1:-1]), strict=True):
                yield from self._unknown_labels(sentences, example, path)

    def read(self, sentences: Sequence[Sentence]) -> Iterator[DecodedBatch]:
        network, tags, task = self.network, self.tags, self._task
        # Parts of speech are audited on the file's words, which only the second view shows.
        views = [View(sentences, tags, "labels"), View(sentences, tags, "words")]
        whole = build_examples(views, self._spec.unit, self._spec.tokenizer)
        examples = [part for example in whole for part in cut_to_fit(example, [tags, tags], _LONGEST)]
        for group in by_token_budget(examples, network.token_budget):
            batch = pack(group, [tags, tags])
            logits = network.logits(batch.pieces, np.diff(batch.windows.offsets), batch.tasks[0].rows)[task]
            gold, given, offsets = (
                batch.tasks[0].mask_ids[1],
                batch.tasks[1].mask_ids[0],
                batch.tasks[0].sentences.offsets,
            )
            given[offsets[:-1]] = tags.opening  # a cut may go through a word
            labelled = network.lattice(task, logits, np.where(gold < len(tags), gold, given), offsets).best_path()
            yield DecodedBatch(group, batch, network.lattice(task, logits, given, offsets), labelled)

    def _disagreements(self, decoded: DecodedBatch, best: Ints) -> Iterator[Finding]:
        """The text is cut wherever neither path is inside a span, and each part where they differ is a finding."""
        examples, batch, lattice, labelled = decoded
        cuts, temperature = self.tags.opens[best] & self.tags.opens[labelled], self._spec.temperature(self._task)
        for_best, for_labelled = (
            np.log(lattice.probabilities(path, cuts, temperature).clip(np.exp(-IMPOSSIBLE_NATS)))
            for path in (best, labelled)
        )
        against = lattice.surprisals(labelled) if isinstance(lattice, DiscriminatingLattice) else None
        changed = best != labelled
        firsts, offsets = np.flatnonzero(cuts), batch.tasks[0].sentences.offsets
        unlabelled = batch.tasks[0].mask_ids[1] >= len(self.tags)
        differs = np.logical_or.reduceat(changed, firsts) & ~np.logical_or.reduceat(unlabelled, firsts)
        for first, after in np.column_stack([firsts, np.append(firsts[1:], len(changed))])[differs].tolist():
            index = offsets.searchsorted(first, side="right") - 1
            units = examples[index].units.part(slice(first - offsets[index], after - offsets[index]))
            own = first + np.flatnonzero(changed[first:after])
            theirs, ours = (self.tags.to_spans(units, path[first:after]) for path in (labelled, best))
            yield Finding(
                examples[index].targets[0].sentence, int(units.starts[0]), int(units.ends[-1]), theirs, ours,
                crf=float(for_best[after - 1] - for_labelled[after - 1]) / len(own),
                discriminator=None if against is None else float(against[own].max()),
            )  # fmt: skip

    def _unknown_labels(self, sentences: Sequence[Sentence], example: Example, best: Ints) -> Iterator[Finding]:
        """No path holds a label that the model never saw, which is most often mistyped."""
        units, target = example.units, example.targets[0]
        if target.labelled < len(best):
            predicted = self.tags.to_spans(units, best)
            for span in sentences[target.sentence].known:
                if span.label not in self.tags.labels and units.starts[0] <= span.start <= units.starts[-1]:
                    overlapping = [each for each in predicted if each.start < span.end and span.start < each.end]
                    yield Finding(target.sentence, span.start, span.end, [span], overlapping, IMPOSSIBLE_NATS, None)
