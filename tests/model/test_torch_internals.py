"""These fail when a private part of torch changes."""

import pytest
import torch
from torch.testing import assert_close

from slgan_mt.model.encoder import EncoderSizes, PackedEncoder
from slgan_mt.model.hardware import has_bf16
from slgan_mt.model.torch_internals import copy_all, is_out_of_memory, prepack

from tiny import sequences


def test_copy_all():
    whole = torch.zeros(3)
    copy_all([whole[:1], whole[1:]], (torch.ones(1), torch.full((2,), 2.0)))
    assert whole.tolist() == [1, 2, 2]


def test_lack_of_memory_is_told_from_other_errors():
    for size, expected in ((2**55, True), (-1, False)):
        with pytest.raises(RuntimeError) as error:
            torch.empty(size)
        assert is_out_of_memory(error.value) == expected


@torch.no_grad()
def test_prepacked_layers_compute_the_same():
    encoder, cpu = PackedEncoder(EncoderSizes(4, 4, 32, 32, 64, 2, 1, 1e-12)).bfloat16(), torch.device("cpu")
    arguments = torch.randn(9, 32).bfloat16(), sequences([9], cpu), 0.0
    expected = encoder.layers[0](*arguments)
    prepack(encoder, 16)
    assert_close(encoder.layers[0](*arguments), expected, rtol=0, atol=0.05)
    assert not (has_bf16(cpu) and isinstance(encoder.layers[0].up, torch.nn.Linear))
