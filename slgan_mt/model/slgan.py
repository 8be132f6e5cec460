"""SLGAN: both players, and the one loss whose gradient trains them both.

L_G = L_CRF + λ·L_D_out and L_D = L_D_out + L_D_truth (equations 5 and 6). Both players minimise and they share no
weights, so the sum of the three losses gives both gradients, once the part that flows from the discriminator into the
generator is scaled by λ. Every head runs on every batch, in one order: ZeRO mixes up gradients otherwise.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from slgan_mt.config import GanConfig
from slgan_mt.data.batch import Batch, TaskBatch
from slgan_mt.model.discriminator import JudgeHead
from slgan_mt.model.encoder import Encoder
from slgan_mt.model.generator import Generator, Tagged
from slgan_mt.model.hardware import Lane

# The columns of a step's measurements: three losses, then counts of the generator's tags.
MEASURES = ("crf", "d_out", "d_truth", "wrong", "flagged", "caught")


class Slgan(nn.Module):
    def __init__(
        self, generator: Generator, judge_encoder: Encoder | None, gan: GanConfig, task_weights: Sequence[float]
    ) -> None:
        super().__init__()
        self.generator, self.judge_encoder, self.lambda_ = generator, judge_encoder, gan.lambda_
        self.judges = nn.ModuleList()
        if judge_encoder is not None:
            self.judges.extend(
                JudgeHead(judge_encoder.width, head.crf.num_tags, gan) for head in generator.by_task.values()
            )
        self.task_weights = list(task_weights)

    def forward(self, batch: Batch[Tensor]) -> tuple[Tensor, Tensor]:
        """The loss, and the measurements [tasks, MEASURES]. Both add up over ranks and micro-batches."""
        lanes = [Lane(f"task {index}", batch.pieces.device) for index in range(len(batch.tasks))]
        features = self.generator.encoder(batch)
        tagged = []
        for lane, head, task in zip(lanes, self.generator.heads, batch.tasks, strict=True):
            with lane.branch():
                tagged.append(head(features, task))

        judge_features = None if self.judge_encoder is None else self.judge_encoder(batch)
        losses, measures = [], []
        for index, (lane, task) in enumerate(zip(lanes, batch.tasks, strict=True)):
            with lane.branch():
                task_losses, counts = self._losses(index, task, tagged[index], judge_features)
                losses.append(task_losses.sum() * self.task_weights[index])
                measures.append(torch.cat([task_losses.detach(), counts]))
        for lane in lanes:
            lane.join()
        loss = torch.stack(losses).sum()
        # A loss that is not finite spoils its gradient too, so that the optimizer of every rank skips the step.
        return loss * (1 + 0 * loss.detach()), torch.stack(measures)

    def _losses(
        self, index: int, task: TaskBatch[Tensor], tagged: Tagged, judge_features: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        sentences, labelled_units = task.counts
        real = torch.arange(len(tagged.losses), device=sentences.device) < sentences
        crf = (tagged.losses * real).sum(0, keepdim=True)
        if judge_features is None:
            return F.pad(crf, (0, 2)) / labelled_units.clamp(min=1), crf.new_zeros(3)

        gold = task.codes[1]
        labelled = gold < tagged.logits.shape[1]
        wrong = labelled & (tagged.path != gold)
        logits = tagged.logits.detach().lerp(tagged.logits, self.lambda_)  # the same values, λ times the gradient
        verdicts = self.judges[index](judge_features, logits, task)
        truth = F.pad(wrong.long()[:, None], (0, 1))  # a gold tag is never wrong
        errors = -verdicts.log_softmax(-1).gather(2, truth[..., None])[..., 0]
        flagged = labelled & (verdicts[:, 0, 1] > verdicts[:, 0, 0])
        losses = torch.cat([crf, (errors * labelled[:, None]).sum(0)]) / labelled_units.clamp(min=1)
        return losses, torch.stack([wrong, flagged, wrong & flagged]).sum(1, dtype=torch.float32)
