"""The CRF's forward-backward and Viterbi in log space. One program walks one sequence in one direction.

The functions are those of `crf_cpu`, where they are described.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from slgan_mt.encoding.batch import Sequences
from slgan_mt.model.kernels.launch import launch
from slgan_mt.model.kernels.sequences import bounds


def messages(emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor]) -> tuple[Tensor, Tensor]:
    masks, units, tags = emissions.shape
    count = len(sequences.lengths)
    result, totals = emissions.new_empty(2, masks, units, tags), emissions.new_empty(2, masks, count)
    launch(
        _sweep, (count, masks, 2),
        emissions.contiguous(), _both_ways(transitions), sequences.offsets, result, totals, None, units, tags,
        **_tiling(tags),
    )  # fmt: skip
    return result, totals[0]


def best_path(emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor]) -> Tensor:
    units, tags = emissions.shape
    path, pointers = (emissions.new_empty(shape, dtype=torch.int64) for shape in ((units,), (units, tags)))
    launch(
        _sweep, (len(sequences.lengths), 1, 1),
        emissions.contiguous(), _both_ways(transitions), sequences.offsets,
        torch.empty_like(pointers, dtype=torch.float32), path, pointers, units, tags, **_tiling(tags),
    )  # fmt: skip
    return path


def gradients(
    emissions: Tensor, transitions: Tensor, sequences: Sequences[Tensor], messages: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    masks, units, tags = emissions.shape
    count, tiling = len(sequences.lengths), _tiling(tags)
    d_emissions, d_transitions = (
        emissions.new_empty(emissions.shape),
        transitions.new_empty(masks * count, tags + 2, tags),
    )
    state = messages[0] + emissions
    launch(
        _counts, (count, masks, triton.cdiv(tags, tiling["CHUNK"])),
        state - state.amax(-1, keepdim=True), messages[0], (state + messages[1]).softmax(-1), transitions.contiguous(),
        sequences.offsets, weights.contiguous(), d_emissions, d_transitions, units, tags, **tiling,
    )  # fmt: skip
    return d_emissions, d_transitions.sum(0)


def _both_ways(transitions: Tensor) -> Tensor:
    """For each direction: a row of scores for the ways into each tag, then the opening and the closing scores."""
    return torch.cat([transitions[:-2].T, transitions[-2:], transitions[:-2], transitions[-1:], transitions[-2:-1]])


def _tiling(tags: int) -> dict[str, int]:
    padded = max(16, triton.next_power_of_2(tags))
    return {
        "PADDED": padded,
        "CHUNK": min(padded, 16384 // padded),
        "num_warps": 1 if padded == 16 else min(16, padded // 8),
    }


@triton.jit(do_not_specialize=["units", "tags"])
def _sweep(
    emissions, tables, offsets, messages, results, pointers, units, tags, PADDED: tl.constexpr, CHUNK: tl.constexpr
):
    """With `pointers`, Viterbi, and `results` is the path. Without, sums, and `results` is the log-partitions."""
    sequence, mask, backwards = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    job = backwards * tl.num_programs(1) + mask
    start, length = bounds(offsets, sequence)
    emissions += mask.to(tl.int64) * units * tags
    messages += job.to(tl.int64) * units * tags
    tables += backwards * (tags + 2) * tags
    every = tl.arange(0, PADDED)
    real = every < tags
    row = start + backwards * (length - 1)
    total = 0.0

    if length > 0:
        arrival = tl.load(tables + tags * tags + every, real, other=0.0)
        tl.store(messages + row * tags + every, arrival, real)
        state = arrival + tl.load(emissions + row * tags + every, real, other=float("-inf"))
        for _ in range(1, length):
            row += 1 - 2 * backwards
            emission = tl.load(emissions + row * tags + every, real, other=float("-inf"))
            peak = tl.max(state, 0)
            total += peak
            for first in range(0, tags, CHUNK):
                into = first + tl.arange(0, CHUNK)
                ways = tl.load(
                    tables + into[:, None] * tags + every[None, :], (into[:, None] < tags) & real[None, :], other=0.0
                )
                ways += (state - peak)[None, :]
                if pointers is not None:
                    best, origin = tl.max(ways, 1, return_indices=True)
                    tl.store(pointers + row * tags + into, origin, into < tags)
                else:
                    best = tl.max(ways, 1)
                    best += tl.log(tl.sum(tl.exp(ways - best[:, None]), 1))
                tl.store(messages + row * tags + into, best, into < tags)
            tl.debug_barrier()  # every thread now reads what all the others wrote
            state = tl.load(messages + row * tags + every, real, other=0.0) + emission

        state += tl.load(tables + (tags + 1) * tags + every, real, other=0.0)
        if pointers is not None:
            tag = tl.argmax(state, 0).to(tl.int64)
            for _ in range(1, length):
                tl.store(results + row, tag)
                # NaN scores must end in a NaN loss, not in a read outside the table.
                tag = tl.load(pointers + row * tags + tl.minimum(tag, tags - 1))
                row -= 1
            tl.store(results + row, tag)
        else:
            top = tl.max(state, 0)
            total += top + tl.log(tl.sum(tl.exp(state - top), 0))
    if pointers is None:
        tl.store(results + job * tl.num_programs(0) + sequence, total)


@triton.jit(do_not_specialize=["units", "tags"])
def _counts(
    states, incoming, marginals, transitions, offsets, weights, d_emissions, d_transitions, units, tags,
    PADDED: tl.constexpr, CHUNK: tl.constexpr,
):  # fmt: skip
    """One sequence's expected counts, for one chunk of the tags that transitions lead into."""
    sequence, mask = tl.program_id(0), tl.program_id(1).to(tl.int64)
    slot = mask * tl.num_programs(0) + sequence
    start, length = bounds(offsets, sequence)
    weight = tl.load(weights + slot)
    every, into = tl.arange(0, PADDED), tl.program_id(2) * CHUNK + tl.arange(0, CHUNK)
    table, in_table = every[:, None] * tags + into[None, :], (every[:, None] < tags) & (into[None, :] < tags)
    steps = tl.load(transitions + table, in_table, other=float("-inf"))
    d_transitions += slot * (tags + 2) * tags
    place = (mask * units + start) * tags

    in_first_row = into < tl.minimum(length, 1) * tags  # an empty sequence has none
    count = tl.load(marginals + place + into, in_first_row, other=0.0) * weight
    tl.store(d_emissions + place + into, count, in_first_row)
    tl.store(d_transitions + tags * tags + into, count, into < tags)
    pairs = tl.zeros([PADDED, CHUNK], tl.float32)
    for _ in range(1, length):
        previous = tl.load(states + place + every, every < tags, other=0.0)
        place += tags
        arrival = tl.load(incoming + place + into, into < tags, other=0.0)
        count = tl.load(marginals + place + into, into < tags, other=0.0) * weight
        tl.store(d_emissions + place + into, count, into < tags)
        pairs += count[None, :] * tl.exp(previous[:, None] + steps - arrival[None, :])
    tl.store(d_transitions + (tags + 1) * tags + into, count, into < tags)
    tl.store(d_transitions + table, pairs, in_table)
