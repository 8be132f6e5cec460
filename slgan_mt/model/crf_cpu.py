"""The compiled CRF of `decoding` on tensors, with the same three functions as the CUDA kernels."""

import numpy as np
import torch
from torch import Tensor

from slgan_mt.decoding.crf import Crf
from slgan_mt.encoding.batch import Sequences
from slgan_mt.encoding.ragged import offsets_of


def messages(emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor]) -> tuple[Tensor, Tensor]:
    """From emissions [masks, units, tags]: the log weight of reaching each tag from the start and from the end
    [2, masks, units, tags], each row up to a constant, and the log-partitions [masks, sequences]."""
    incoming, outgoing, totals = _crf(transitions).messages(*_as_one_batch(emissions, sequences))
    both = torch.from_numpy(np.stack([incoming, outgoing])).view(2, *emissions.shape)
    return both.to(emissions.device), torch.from_numpy(totals).view(len(emissions), -1).to(emissions)


def gradients(
    emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor], messages: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Expected counts of tags and of transitions, each sequence under its weight [masks, sequences]."""
    incoming, outgoing = messages.flatten(1, 2).numpy(force=True)
    batch = _as_one_batch(emissions, sequences)
    d_emissions, d_transitions = _crf(transitions).gradients(
        *batch, incoming, outgoing, weights.flatten().numpy(force=True)
    )
    return torch.from_numpy(d_emissions).view(emissions.shape).to(emissions), torch.from_numpy(d_transitions).to(
        transitions
    )


def best_path(emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor]) -> Tensor:
    path = _crf(transitions).best_path(*_as_one_batch(emissions[None], sequences))
    return torch.from_numpy(path).to(emissions.device)


def _crf(transitions: Tensor) -> Crf:
    return Crf(transitions.numpy(force=True))


def _as_one_batch(emissions: Tensor, sequences: Sequences[Tensor]) -> tuple[np.ndarray, np.ndarray]:
    """Each mask's copy of the sequences counts as so many more."""
    return emissions.flatten(0, 1).numpy(force=True), offsets_of(sequences.lengths * len(emissions))
