"""How well the discriminator finds the generator's wrong spans on dev, beside the CRF's own probabilities."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from slgan_mt.encoding.batch import Batch, Sequences
from slgan_mt.encoding.ragged import Bools, Floats, Ints
from slgan_mt.evaluation.calibration import error_average_precision
from slgan_mt.evaluation.evaluator import Evaluator, Outcome
from slgan_mt.model.discriminator import RIGHT, Discriminator, DiscriminatorHead
from slgan_mt.model.hardware import to_device
from slgan_mt.storage.spec import ModelSpec, Weights
from slgan_mt.tagging.network import Lattice
from slgan_mt.tagging.torch_backend import TorchNetwork

_BY_DISCRIMINATOR = -1.0  # in place of a temperature
SCORERS = {"crf_error_ap": 1.0, "discriminator_error_ap": _BY_DISCRIMINATOR}


def add_error_scores(evaluator: Evaluator, outcome: Outcome) -> None:
    """To an outcome whose temperatures were those of SCORERS. A set with no wrong span has none."""
    for name, scores in outcome.scores.items():
        probabilities, right = evaluator.counted_spans(outcome, name)
        if not right.all():
            scores |= {
                key: error_average_precision(row, right) for key, row in zip(SCORERS, probabilities, strict=True)
            }


class DiscriminatingNetwork(TorchNetwork):
    """A generator whose spans the discriminator can score, in the CRF's place."""

    def __init__(
        self, spec: ModelSpec, weights: Weights, discriminator: Discriminator, device: str, precision: str
    ) -> None:
        super().__init__(spec, weights, device, precision)
        self._discriminator = discriminator.to(self.device, self.dtype)
        self._heads = dict(zip(spec.heads, discriminator.by_number, strict=True))

    def logits(self, pieces: Ints, lengths: Ints, rows: Ints | None = None) -> dict[str, Any]:
        """Each head's, with the features that the discriminator reads."""
        logits = super().logits(pieces, lengths, rows)
        return {head: (each, self._features) for head, each in logits.items()}

    def lattice(self, head: str, logits: Any, mask_ids: Ints, offsets: Ints, forbidden: Bools | None = None) -> Lattice:
        (logits, features), lengths = logits, np.diff(offsets).tolist()
        sentences = Sequences(self._place(offsets), lengths, max(lengths))
        crf = super().lattice(head, logits, mask_ids, offsets, forbidden)
        return DiscriminatingLattice(
            crf, self._heads[head], torch.as_tensor(logits).to(self.device), features, sentences
        )

    @torch.inference_mode()
    def _forward(self, batch: Batch[Ints]) -> Any:
        placed, own_encoder = to_device(batch, self.device), self._discriminator.encoder
        features = self.generator.encoder(placed)
        return self.generator.logits(features), own_encoder(placed) if own_encoder else features

    def _gather(self, parts: list[Any], rows: Ints) -> Any:
        logits, features = zip(*parts, strict=True)
        self._features = torch.cat(features)[self._place(rows)]
        return super()._gather(list(logits), rows)


class DiscriminatingLattice(NamedTuple):
    crf: Lattice
    head: DiscriminatorHead
    logits: Tensor  # [units, tags]
    features: Tensor  # [units, width]
    sentences: Sequences[Tensor]

    @property
    def emissions(self) -> Any:
        return self.crf.emissions

    def best_path(self) -> Ints:
        return self.crf.best_path()

    def probabilities(self, path: Ints, opens: Bools, temperature: float) -> Floats:
        if temperature != _BY_DISCRIMINATOR:
            return self.crf.probabilities(path, opens, temperature)
        totals = np.append(0, self._log_right(path)[:, 0].cumsum(dtype=np.float64))
        firsts = np.maximum.accumulate(np.arange(len(path)) * opens)
        return np.exp(totals[1:] - totals[firsts])

    def surprisals(self, path: Ints) -> Floats:
        """For each tag of a path that is not the generator's, the nats that the discriminator holds against it."""
        return -self._log_right(path)[:, 1]

    @torch.inference_mode()
    def _log_right(self, path: Ints) -> Floats:
        """[units, 2]: the log probability that a tag is right, in the generator's stream and in that of `path`."""
        streams = self.head.streams(self.logits, torch.as_tensor(path, device=self.logits.device))
        return self.head(self.features, streams, self.sentences).log_softmax(-1)[..., RIGHT].numpy(force=True)
