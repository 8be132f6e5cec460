"""Each fast CRF path against enumeration of all paths, and against pytorch-crf."""

import itertools

import pytest
import torch
import torchcrf
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from slgan_mt.decoding.crf import IMPOSSIBLE
from slgan_mt.encoding.tags import MAX_TAGS, TagSet
from slgan_mt.model import crf

from tiny import sequences

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["cpu", "kernel"], autouse=True)
def backend(request, use_kernels):
    use_kernels(request.param == "kernel")


def lattice(lengths, tags, device, spread=2.0):
    emissions = torch.randn(sum(lengths), tags, device=device) * spread
    return emissions.requires_grad_(), torch.randn(tags + 2, tags, device=device, requires_grad=True)


def every_path(emissions, transitions):
    """All paths through one sequence, and their transitions in float64."""
    length, tags = emissions.shape
    paths = torch.tensor(list(itertools.product(range(tags), repeat=length)), device=emissions.device)
    emissions, transitions = emissions.double(), transitions.double()
    along = emissions[torch.arange(length), paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    return paths, along + transitions[-2, paths[:, 0]] + transitions[-1, paths[:, -1]]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("constrained", [False, True])
def test_equals_enumeration(device, seed, constrained):
    torch.manual_seed(seed)
    lengths, tags = torch.randperm(5).tolist(), TagSet("ner", "char", ["X"])  # a sequence may be empty
    raw_emissions, raw_transitions = emissions, transitions = lattice(lengths, len(tags), device)
    if constrained:
        codes = torch.tensor([tags.anything, tags.opening])[torch.randint(2, (sum(lengths),))]
        emissions = emissions + torch.tensor(~tags.allowed())[codes].to(device) * IMPOSSIBLE
        transitions = transitions.masked_fill(torch.tensor(~tags.legal(), device=device), IMPOSSIBLE)
    batch, weights = sequences(lengths, device), torch.rand(len(lengths), device=device)
    enumerated = [every_path(part, transitions) for part in emissions.split(lengths) if len(part)]
    present = torch.tensor(lengths, device=device) > 0

    expected = torch.stack([totals.logsumexp(0) for _, totals in enumerated]).float()
    actual = crf.log_partition(emissions[None], transitions, batch)[0]
    assert_close(actual[present], expected)
    assert actual[~present].item() == 0
    inputs = raw_emissions, raw_transitions
    wanted = torch.autograd.grad(expected, inputs, weights[present], retain_graph=True)
    assert_close(torch.autograd.grad(actual, inputs, weights), wanted)

    path = crf.best_path(emissions, transitions, batch)
    assert_close(path, torch.cat([paths[totals.argmax()] for paths, totals in enumerated]))
    one_hot = torch.eye(len(tags), device=device, dtype=torch.float64)
    marginals = torch.cat(
        [torch.einsum("p,plt->lt", totals.softmax(0), one_hot[paths]) for paths, totals in enumerated]
    )
    assert_close(
        torch.autograd.grad(crf.log_partition(emissions[None], transitions, batch).sum(), emissions)[0],
        marginals.float(),
    )

    paths, totals = max(enumerated, key=lambda pair: len(pair[0]))
    start = int(batch.offsets[lengths.index(4)])
    bounds = torch.tensor([(0, 0), (1, 2), (0, 3), (3, 3)], device=device)
    best = paths[totals.argmax()]
    chances = [totals.softmax(0)[(paths == best)[:, first : last + 1].all(1)].sum() for first, last in bounds]
    assert_close(
        crf.span_probability(emissions, transitions, batch, path, *(bounds + start).T), torch.stack(chances).float()
    )


@pytest.mark.parametrize("tags", [1, 4, 13, 64, 100, 176, 256, MAX_TAGS])
def test_equals_pytorch_crf(device, tags):
    lengths = [3, 1] if tags > 256 else [9, 1, 14, 2] if device.type == "cpu" else [90, 1, 300, 2, 33]
    emissions, transitions = lattice(lengths, tags, device)
    gold = torch.randint(tags, (sum(lengths),), device=device)
    masked = emissions + (gold[:, None] != torch.arange(tags, device=device)) * IMPOSSIBLE
    losses, path = crf.loss_and_path(torch.stack([emissions, masked]), transitions, sequences(lengths, device))

    oracle = torchcrf.CRF(tags).to(device, torch.float64)
    learned = oracle.transitions, oracle.start_transitions, oracle.end_transitions
    for parameter, values in zip(learned, (transitions[:-2], transitions[-2], transitions[-1]), strict=True):
        parameter.data.copy_(values)
    padded, padded_gold, real = (pad_sequence(each.split(lengths)) for each in (emissions.double(), gold, gold >= 0))
    expected = -oracle(padded, padded_gold, real, reduction="none")
    d_emissions, *d_learned = torch.autograd.grad(expected.sum(), (emissions, *learned))

    assert_close(losses, expected.float(), rtol=1e-5, atol=1e-4)
    gradients = torch.autograd.grad(losses.sum(), (emissions, transitions))
    assert_close(gradients, (d_emissions, torch.vstack(d_learned).float()), rtol=1e-4, atol=1e-4)
    assert path.tolist() == list(itertools.chain(*oracle.decode(padded, real)))


def test_the_selectable_reference_agrees_on_partly_labelled_text(device):
    lengths, tags = [5, 1, 3], TagSet("ws", "char", ["WORD"])
    emissions, transitions = lattice(lengths, len(tags), device)
    gold = [0, 2, tags.anything, tags.opening, tags.anything, 3, tags.anything, tags.continuing, 3]
    penalty = torch.tensor(~tags.allowed()[[[tags.anything] * 9, gold]], device=device) * IMPOSSIBLE
    results = []
    for function in (crf.loss_and_path, crf.reference_loss_and_path):
        legal = transitions.masked_fill(torch.tensor(~tags.legal(), device=device), IMPOSSIBLE)
        losses, path = function(emissions + penalty, legal, sequences(lengths, device))
        results.append((losses, path, torch.autograd.grad(losses.sum(), (emissions, transitions))))
    assert_close(*results)


def test_confident_emissions_that_contradict_each_other_stay_exact(device):
    tags = TagSet("ws", "char", ["WORD"])
    emissions = torch.zeros(4, 4, device=device)
    emissions[:, 0] = 120  # every unit insists on B, and exp(-120) is zero in fp32
    transitions = torch.tensor(~tags.legal(), device=device) * IMPOSSIBLE
    expected = every_path(emissions, transitions)[1].logsumexp(0).float()
    assert_close(crf.log_partition(emissions[None], transitions, sequences([4], device))[0, 0], expected)
