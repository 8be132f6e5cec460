"""A linear-chain CRF over a flat batch, in at least fp32.

`emissions` is [units, tags], with IMPOSSIBLE added where a tag is not allowed. `transitions` is [tags + 2, tags]: the
scores from each tag (a row) to the next (a column), then those of starting, then those of ending.
"""

from types import ModuleType
from typing import Any

import torch
import torchcrf
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from slgan_mt.encoding.batch import Sequences
from slgan_mt.model import crf_cpu, hardware


def log_partition(emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor]) -> Tensor:
    """[masks, units, tags] to [masks, sequences]: several maskings of the same units go through one pass."""
    return _LogPartition.apply(emissions, transitions, sequences)


@torch.no_grad()
def best_path(emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor]) -> Tensor:
    return _backend(emissions).best_path(emissions, transitions, sequences)


@torch.no_grad()
def span_probability(
    emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor], path: Tensor, firsts: Tensor, lasts: Tensor
) -> Tensor:
    """The probability that the units from each of `firsts` to its `lasts` all have the tags of `path`."""
    (incoming, outgoing), _ = _backend(emissions).messages(emissions[None], transitions, sequences)
    ahead = emissions + outgoing[0]
    alone = (incoming[0] + ahead).log_softmax(-1).gather(1, path[:, None])[:, 0]
    given_previous = (transitions[path.roll(1)] + ahead).log_softmax(-1).gather(1, path[:, None])[:, 0]
    chained = given_previous.double().cumsum(0)
    return (alone[firsts] + chained[lasts] - chained[firsts]).exp().float()


def loss_and_path(emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor]) -> tuple[Tensor, Tensor]:
    """From emissions [2, units, tags], masked as given and as gold: each sequence's loss, and the best path."""
    given, gold = log_partition(emissions, transitions, sequences)
    # Equation 7: log Σ exp s(X, ỹ) − s(X, y). Where gold allows the single path y, its log-partition is s(X, y).
    return given - gold, best_path(emissions[0], transitions, sequences)


def reference_loss_and_path(
    emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor]
) -> tuple[Tensor, Tensor]:
    """The same from pytorch-crf's own loss and decode, on a padded batch."""
    with torch.device("meta"):
        oracle = torchcrf.CRF(transitions.shape[1], batch_first=True)
    del oracle.transitions, oracle.start_transitions, oracle.end_transitions
    oracle.transitions, oracle.start_transitions, oracle.end_transitions = (
        transitions[:-2],
        transitions[-2],
        transitions[-1],
    )
    given, gold = (pad_sequence(list(masked.split(sequences.lengths)), batch_first=True) for masked in emissions)
    real = torch.arange(given.shape[1], device=given.device) < sequences.offsets.diff()[:, None]

    def decode(padded: Tensor) -> list[Tensor]:
        return [torch.tensor(tags, device=padded.device) for tags in oracle.decode(padded.detach(), real)]

    # A path that gold allows scores the same under both masks, so its likelihoods differ by the partitions alone.
    tags = pad_sequence(decode(gold), batch_first=True)
    return oracle(gold, tags, real, "none") - oracle(given, tags, real, "none"), torch.cat(decode(given))


def _backend(emissions: Tensor) -> ModuleType:
    if hardware.runs_kernels(emissions.device):
        from slgan_mt.model.kernels import crf

        return crf
    return crf_cpu


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor]) -> Tensor:
        messages, totals = _backend(emissions).messages(emissions, transitions, sequences)
        ctx.save_for_backward(emissions, transitions, messages)
        ctx.sequences = sequences
        return totals

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, Tensor, None]:
        emissions, transitions, messages = ctx.saved_tensors
        d_emissions, d_transitions = _backend(emissions).gradients(
            emissions, transitions, ctx.sequences, messages, weights
        )
        return d_emissions, d_transitions, None
