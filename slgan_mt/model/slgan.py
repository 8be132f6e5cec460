"""SLGAN (Tong et al., EMNLP 2024): both players, and the one loss whose gradient trains them both.

    Equation 4:  min_G min_D L(G, D)
    Equation 5:  L_G = L_CRF + λ·L_D_out
    Equation 6:  L_D = L_D_out + L_D_truth

Both players minimise, so L_CRF + L_D_out + L_D_truth gives both gradients, once the part that flows from the
discriminator into the generator is scaled by λ. An encoder that they share gets λ·L_D_truth's gradient too.
Equations 2 and 3 are in discriminator.py, and equation 7 is in crf.py.
Every head runs on every batch, in one order: ZeRO mixes up gradients otherwise.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from slgan_mt.config import GanConfig
from slgan_mt.encoding.batch import Batch, TaskBatch
from slgan_mt.model.crf import best_path
from slgan_mt.model.discriminator import RIGHT, WRONG, Discriminator, gumbel_like
from slgan_mt.model.generator import Generator, HeadOutput
from slgan_mt.model.hardware import SideStream

# The columns of a step's measurements: three losses, then counts of the generator's tags.
MEASURES = ("crf", "d_out", "d_truth", "wrong", "flagged", "caught")


class Slgan(nn.Module):
    def __init__(
        self, generator: Generator, discriminator: Discriminator | None, gan: GanConfig, task_weights: Sequence[float]
    ) -> None:
        super().__init__()
        self.generator, self.discriminator, self.gan = generator, discriminator, gan
        self.task_weights = list(task_weights)

    def forward(self, batch: Batch[Tensor]) -> tuple[Tensor, Tensor]:
        """The loss, and the measurements [tasks, MEASURES]. Both add up over ranks and micro-batches."""
        sides = [SideStream(f"task {index}", batch.pieces.device) for index in range(len(batch.tasks))]
        features = self.generator.encoder(batch)  # [tokens, width]
        generated = []
        for side, head, task in zip(sides, self.generator.heads, batch.tasks, strict=True):
            with side.branch():
                generated.append(head(features, task))

        if self.discriminator and self.discriminator.encoder:
            d_features = self.discriminator.encoder(batch)
        else:  # the backbone is the generator's, so λ scales the gradient into it too
            d_features = features.detach().lerp(features, self.gan.lambda_) if self.discriminator else features
        losses, measures = [], []
        for index, (side, task) in enumerate(zip(sides, batch.tasks, strict=True)):
            with side.branch():
                three_losses, counts = self._losses(index, task, generated[index], d_features)
                losses.append(three_losses.sum() * self.task_weights[index])  # equation 4: one sum for both players
                measures.append(torch.cat([three_losses.detach(), counts]))
        for side in sides:
            side.join()
        loss = torch.stack(losses).sum()
        # A loss that is not finite spoils its gradient too, so that the optimizer of every rank skips the step.
        return loss * (1 + 0 * loss.detach()), torch.stack(measures)

    def _losses(
        self, index: int, task: TaskBatch[Tensor], generated: HeadOutput, d_features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """L_CRF, L_D_out and L_D_truth, each a mean over the labelled units, and the three counts of MEASURES."""
        sentences, labelled_units = task.counts
        real = torch.arange(len(generated.losses), device=sentences.device) < sentences  # the others are filler
        crf_loss = (generated.losses * real).sum(0, keepdim=True)  # equation 7
        if self.discriminator is None:
            return F.pad(crf_loss, (0, 2)) / labelled_units.clamp(min=1), crf_loss.new_zeros(3)

        gold = task.mask_ids[1]  # [units]
        labelled = gold < generated.logits.shape[1]  # a mask id below the number of tags is that one tag
        second_path = self._second_path(index, task, generated)
        # Equation 5: the same values, but λ times the gradient of L_D_out reaches the generator.
        logits = generated.logits.detach().lerp(generated.logits, self.gan.lambda_)
        head = self.discriminator.by_number[index]
        streams = head.streams(logits, second_path)
        d_logits = head(d_features.index_select(0, task.rows), streams, task.sentences)  # [units, 2 streams, 2 classes]

        # Equation 6: L_D_out is the cross-entropy on the generator's tags, and L_D_truth that on the second path.
        is_wrong = torch.stack([generated.path, second_path], dim=1) != gold[:, None]  # [units, 2 streams]
        cross_entropy = -d_logits.log_softmax(-1).gather(2, is_wrong.long()[..., None])[..., 0]
        d_losses = (cross_entropy * labelled[:, None]).sum(0)

        wrong = labelled & is_wrong[:, 0]
        flagged = labelled & (d_logits[:, 0, WRONG] > d_logits[:, 0, RIGHT])
        counts = torch.stack([wrong, flagged, wrong & flagged]).sum(1, dtype=torch.float32)
        return torch.cat([crf_loss, d_losses]) / labelled_units.clamp(min=1), counts

    def _second_path(self, index: int, task: TaskBatch[Tensor], generated: HeadOutput) -> Tensor:
        """Gold, or the best path under noise. The generator is soon right on its training data, and the noise, which
        grows with its certainty, keeps up a supply of plausible wrong tags for the discriminator to learn from."""
        given, gold = task.mask_ids
        if not (self.training and self.gan.path_noise):
            return gold
        head, logits = list(self.generator.by_task.values())[index], generated.logits.detach()
        certainty = logits.amax(-1, keepdim=True) - logits.mean(-1, keepdim=True)  # [units, 1]
        noisy = logits + self.gan.path_noise * certainty * gumbel_like(logits)
        return best_path(head.emissions(noisy, given), generated.transitions.detach(), task.sentences)
