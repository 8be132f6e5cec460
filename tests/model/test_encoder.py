import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel

from slgan_mt.encoding.batch import Batch
from slgan_mt.errors import InputError
from slgan_mt.model.encoder import PackedEncoder, PaddedEncoder, described_encoder
from slgan_mt.model.ops import attend, dropout
from slgan_mt.model.pretrained import Pretrained

from tiny import sequences, write_encoder

LENGTHS = [7, 40, 1, 12]
FAMILIES = [
    ("bert", {}, PackedEncoder),
    ("roberta", {"pad_token_id": 1}, PackedEncoder),
    ("xlm-roberta", {"pad_token_id": 1}, PackedEncoder),
    ("electra", {"embedding_size": 16}, PackedEncoder),
    ("bert", {"hidden_act": "relu"}, PaddedEncoder),
    ("distilbert", {"hidden_dim": 48}, PaddedEncoder),
]


def random_batch(device):
    positions = torch.cat([torch.arange(length) for length in LENGTHS]).to(device)
    return Batch(torch.randint(5, 100, positions.shape, device=device), positions, sequences(LENGTHS, device), [])


@pytest.mark.parametrize(("family", "sizes", "expected_class"), FAMILIES)
def test_equals_the_hugging_face_encoder(tmp_path, device, family, sizes, expected_class):
    original = AutoModel.from_pretrained(write_encoder(tmp_path, family, **sizes)).to(device)
    batch, pretrained = random_batch(device), Pretrained(str(tmp_path))
    alone = [original(window[None], output_hidden_states=True).hidden_states for window in batch.pieces.split(LENGTHS)]
    for layers in (1, 2):
        encoder = pretrained.encoder(dropout=0.0, layers=layers).to(device)
        assert type(encoder) is expected_class
        assert_close(encoder(batch), torch.cat([states[layers][0] for states in alone]))

    rebuilt = described_encoder(encoder.describe()).eval()
    rebuilt.load_state_dict(encoder.state_dict(), assign=True)
    assert_close(rebuilt.to(device)(batch), encoder(batch))


def test_the_two_encoders_share_no_weights(encoder):
    pretrained = Pretrained(str(encoder))
    first, second = (
        {each.data_ptr() for each in built.parameters()} for built in [pretrained.encoder(0), pretrained.encoder(0, 1)]
    )
    assert first.isdisjoint(second)


def test_what_an_encoder_cannot_do_is_named(encoder, tmp_path):
    with pytest.raises(InputError, match=r"window=129 .* nearest valid value is 128"):
        Pretrained(str(encoder)).tokenizer(129)
    with pytest.raises(InputError, match="Cannot load the encoder"):
        Pretrained(str(tmp_path))


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_keeps_the_mean_and_follows_the_seed(rate):
    ones = torch.ones(301, 333)
    torch.manual_seed(1)
    first, second = dropout(ones, rate), dropout(ones, rate)
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.01)
    torch.manual_seed(1)
    assert torch.equal(dropout(ones, rate), first) and not torch.equal(first, second)


def test_attention_with_dropout_is_attention_with_some_weights_dropped(use_kernels):
    use_kernels(False)
    qkv, batch = torch.randn(24, 3, 4, 24), sequences([20, 4], "cpu")
    qkv[:, 2] = torch.eye(24)[:, None]  # the output is then the attention weights themselves
    weights, dropped = attend(qkv, batch), attend(qkv, batch, 0.25)
    assert_close(dropped, weights * (dropped > 0) / 0.75)
    assert (dropped[weights > 0] == 0).float().mean() == pytest.approx(0.25, abs=0.04)

    def with_one_mask(values):
        torch.manual_seed(0)
        return attend(values, sequences([3, 0, 2], "cpu"), 0.25)

    assert torch.autograd.gradcheck(with_one_mask, torch.randn(5, 3, 2, 3, dtype=torch.float64, requires_grad=True))
