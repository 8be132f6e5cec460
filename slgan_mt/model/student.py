"""The student's encoder: dilated convolutions over the embeddings of pieces and of hashed pairs of pieces."""

from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from slgan_mt.encoding.batch import Batch
from slgan_mt.model.ops import dropout

PAIR_MULTIPLIER = 1_000_003  # of the hash of two pieces
_MOST_PIECE_WEIGHTS = 2_800_000  # so that a large vocabulary still makes a small file


@dataclass(frozen=True)
class StudentSizes:
    vocabulary: int
    embedding: int
    pairs: int  # rows of their table
    pair_embedding: int
    width: int
    head_width: int
    dilations: list[int]
    epsilon: float = 1e-5

    @staticmethod
    def named(size: str, vocabulary: int) -> "StudentSizes":
        embedding = max(8, min(96, _MOST_PIECE_WEIGHTS // vocabulary // 8 * 8))
        if size == "small":
            return StudentSizes(vocabulary, embedding, 131_071, 24, 128, 64, [1, 2, 4, 1])
        return StudentSizes(vocabulary, embedding, 131_071, 24, 256, 128, [1, 2, 4, 8, 2, 1])


class Convolution(nn.Module):
    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        self.mix, self.norm = nn.Linear(3 * width, width), nn.LayerNorm(width, epsilon)

    def forward(self, hidden: Tensor, neighbours: Tensor, rate: float) -> Tensor:
        """`neighbours` [3 × tokens] holds each token's left neighbour, itself and its right neighbour."""
        window = hidden.index_select(0, neighbours).view(len(hidden), -1)
        return self.norm(hidden + dropout(self.mix(window).relu(), rate))


class StudentEncoder(nn.Module):
    def __init__(self, sizes: StudentSizes, dropout_rate: float = 0.0) -> None:
        super().__init__()
        self.sizes, self.dropout_rate = sizes, dropout_rate
        self.width, self.depth, self.head_width = sizes.width, len(sizes.dilations), sizes.head_width
        self.pieces = nn.Embedding.from_pretrained(torch.zeros(sizes.vocabulary, sizes.embedding), freeze=False)
        self.pairs = nn.Embedding.from_pretrained(torch.zeros(sizes.pairs, sizes.pair_embedding), freeze=False)
        self.widen = nn.Linear(sizes.embedding + sizes.pair_embedding, sizes.width)
        self.layers = nn.ModuleList(Convolution(sizes.width, sizes.epsilon) for _ in sizes.dilations)

    def forward(self, batch: Batch[Tensor]) -> Tensor:
        rate, pieces, offsets = self.dropout_rate if self.training else 0.0, batch.pieces, batch.windows.offsets
        rows = torch.arange(len(pieces), device=pieces.device)[:, None]
        firsts, lasts = rows - batch.positions[:, None], offsets[torch.searchsorted(offsets, rows, right=True)] - 1
        # Past the edge of its window a token sees the control token there, and never another text.
        sides = torch.arange(-1, 2, device=pieces.device)
        neighbours = {step: (rows + step * sides).clamp(firsts, lasts).flatten() for step in {1, *self.sizes.dilations}}
        pairs = self.pairs((pieces[neighbours[1][::3]] * PAIR_MULTIPLIER + pieces) % self.sizes.pairs)
        if rate:  # or the student would lean on the pairs that it has seen, and fail on new ones
            pairs = pairs * dropout(pairs.new_ones(len(pairs), 1), 3 * rate if rate < 0.3 else rate)
        hidden = self.widen(dropout(torch.cat([self.pieces(pieces), pairs], dim=1), rate))
        for layer, step in zip(self.layers, self.sizes.dilations, strict=True):
            hidden = layer(hidden, neighbours[step], rate)
        return hidden

    def describe(self) -> dict[str, Any]:
        return {"student": asdict(self.sizes)}

    @torch.no_grad()
    def inherit(self, embeddings: Tensor) -> None:
        """Start from the principal components of a teacher's piece embeddings [vocabulary, its width]."""
        centred = embeddings - embeddings.mean(0)
        components = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[:, : self.sizes.embedding]
        reduced = centred @ components
        self.pieces.weight[:, : reduced.shape[1]] = reduced / reduced.std()
