"""SLGAN: both players, and the one loss whose gradient trains them both.

L_G = L_CRF + λ·L_D_out and L_D = L_D_out + L_D_truth (equations 5 and 6). Both players minimise and they share no
weights, so the sum of the three losses gives both gradients, once the part that flows from the discriminator into the
generator is scaled by λ. Every head runs on every batch, in one order: ZeRO mixes up gradients otherwise.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from slgan_mt.config import GanConfig
from slgan_mt.data.batch import Batch, TaskBatch
from slgan_mt.model.crf import best_path
from slgan_mt.model.discriminator import JudgeHead, gumbel_like
from slgan_mt.model.encoder import Encoder
from slgan_mt.model.generator import Generator, Tagged, TagHead
from slgan_mt.model.hardware import Lane

# The columns of a step's measurements: three losses, then counts of the generator's tags.
MEASURES = ("crf", "d_out", "d_truth", "wrong", "flagged", "caught")


class Slgan(nn.Module):
    def __init__(
        self, generator: Generator, judge_encoder: Encoder | None, gan: GanConfig, task_weights: Sequence[float]
    ) -> None:
        super().__init__()
        self.generator, self.judge_encoder, self.lambda_ = generator, judge_encoder, gan.lambda_
        self.judges, self.path_noise = nn.ModuleList(), gan.path_noise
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
        judge, shown = cast(JudgeHead, self.judges[index]), self._second_path(index, task, tagged)
        logits = tagged.logits.detach().lerp(tagged.logits, self.lambda_)  # the same values, λ times the gradient
        verdicts = judge(judge_features, judge.streams(logits, shown), task)
        truth = (torch.stack([tagged.path, shown], dim=1) != gold[:, None]).long()
        wrong = labelled & (tagged.path != gold)
        errors = -verdicts.log_softmax(-1).gather(2, truth[..., None])[..., 0]
        flagged = labelled & (verdicts[:, 0, 1] > verdicts[:, 0, 0])
        losses = torch.cat([crf, (errors * labelled[:, None]).sum(0)]) / labelled_units.clamp(min=1)
        return losses, torch.stack([wrong, flagged, wrong & flagged]).sum(1, dtype=torch.float32)

    def _second_path(self, index: int, task: TaskBatch[Tensor], tagged: Tagged) -> Tensor:
        """Gold, or the best path under noise. The generator is soon right on its training data, and the noise, which
        grows with its certainty, keeps up a supply of plausible wrong tags for the discriminator to learn from."""
        given, gold = task.codes
        if not (self.training and self.path_noise):
            return gold
        head, logits = cast(TagHead, self.generator.heads[index]), tagged.logits.detach()
        certainty = logits.amax(-1, keepdim=True) - logits.mean(-1, keepdim=True)
        noisy = logits + self.path_noise * certainty * gumbel_like(logits)
        return best_path(head.emissions(noisy, given), tagged.scores.detach(), task.sentences)
