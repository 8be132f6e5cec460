"""The CRF's forward-backward in plain torch, one position of every sequence at a time.

A step is a matrix product of probabilities, so no tags × tags table is kept per position. It runs in float64, whose
range holds paths that trail the best by hundreds of nats.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from slgan_mt.encoding.batch import Sequences

_FLOOR = -600.0  # stands in for an illegal transition, so that no sum reaches zero


class _Order(NamedTuple):
    """Rows regrouped by position, longest sequence first, so that each step reads one contiguous block."""

    from_start: Tensor
    from_end: Tensor
    running: list[int]  # sequences still running at each position


class _Layout(NamedTuple):
    owner: Tensor  # the sequence of each row
    firsts: Tensor  # the first row of each sequence that has one
    lasts: Tensor


def messages(emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor]) -> tuple[Tensor, Tensor]:
    """The log weight of reaching each tag from the start and from the end [2, masks, units, tags], each row up to a
    constant, and the log-partitions [masks, sequences]."""
    order, layout = _order(sequences), _layout(sequences)
    emissions, transitions = emissions.double(), transitions.double()
    odds = transitions[:-2].clamp(min=_FLOOR).exp()
    incoming = _sweep(
        emissions, order.from_start, order.running, transitions[-2], lambda state: (state.exp() @ odds).log()
    )
    outgoing = _sweep(
        emissions, order.from_end, order.running, transitions[-1], lambda state: (state.exp() @ odds.T).log()
    )

    state = incoming + emissions
    removed = state.amax(-1)
    removed[:, layout.lasts] = (state[:, layout.lasts] + transitions[-1]).logsumexp(-1)
    totals = removed.new_zeros(len(removed), len(sequences.lengths)).index_add_(1, layout.owner, removed)
    return torch.stack([incoming, outgoing]), totals.float()


def gradients(
    emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor], messages: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Expected counts of tags and of transitions, each sequence under its weight [masks, sequences]."""
    layout = _layout(sequences)
    incoming, outgoing = messages
    state = incoming + emissions
    counts = (state + outgoing).softmax(-1) * weights[:, layout.owner, None]
    previous = (state - state.amax(-1, keepdim=True)).exp().roll(1, dims=1)
    arriving = (counts / incoming.exp()).index_fill_(1, layout.firsts, 0)
    pairs = previous.flatten(0, 1).T @ arriving.flatten(0, 1) * transitions[:-2].double().clamp(min=_FLOOR).exp()
    ends = [counts[:, rows].sum((0, 1)) for rows in (layout.firsts, layout.lasts)]
    return counts.float(), torch.vstack([pairs, *ends]).float()


def best_path(emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor]) -> Tensor:
    order, steps = _order(sequences), transitions[:-2]
    incoming = _sweep(
        emissions,
        order.from_start,
        order.running,
        transitions[-2],
        lambda state: (state[..., None] + steps).amax(-2),
    )
    # Walking back recomputes the one column that each step needs, which is cheaper than keeping every argmax.
    into = steps.T.contiguous()
    onward = transitions[-1]
    tags: list[Tensor] = []
    for state in (incoming + emissions)[order.from_end].split(order.running):
        tags.append((state + (onward[: len(state)] if tags else onward)).argmax(-1))
        onward = into[tags[-1]]
    return torch.empty_like(order.from_end).index_copy_(0, order.from_end, torch.cat(tags))


def _sweep(
    emissions: Tensor, rows: Tensor, running: list[int], first: Tensor, advance: Callable[[Tensor], Tensor]
) -> Tensor:
    blocks = emissions.index_select(-2, rows).split(running, dim=-2)
    arrivals = [first.expand_as(blocks[0])]
    for block, count in zip(blocks, running[1:], strict=False):
        state = (arrivals[-1] + block).narrow(-2, 0, count)
        arrivals.append(advance(state - state.amax(-1, keepdim=True)))
    return torch.empty_like(emissions).index_copy_(-2, rows, torch.cat(arrivals, dim=-2))


def _order(sequences: Sequences[Tensor]) -> _Order:
    lengths = np.array(sequences.lengths)
    by_length = np.argsort(-lengths, kind="stable")
    position, rank = np.nonzero(np.arange(lengths.max())[:, None] < lengths[by_length])
    ends = lengths.cumsum()[by_length[rank]]
    from_start, from_end = torch.from_numpy(np.stack([ends - lengths[by_length[rank]] + position, ends - 1 - position]))
    device = sequences.offsets.device
    return _Order(from_start.to(device), from_end.to(device), np.bincount(position).tolist())


def _layout(sequences: Sequences[Tensor]) -> _Layout:
    lengths = sequences.offsets.diff()
    return _Layout(
        torch.repeat_interleave(lengths), sequences.offsets[:-1][lengths > 0], sequences.offsets[1:][lengths > 0] - 1
    )
