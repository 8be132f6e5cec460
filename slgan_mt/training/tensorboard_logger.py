"""What TensorBoard shows."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

from torch.utils.tensorboard import SummaryWriter

from slgan_mt.data.sentence import Sentence, Span
from slgan_mt.evaluation.evaluator import Evaluator, Outcome
from slgan_mt.model.slgan import MEASURES
from slgan_mt.report import SCORE_NAMES
from slgan_mt.training.error_detection import SCORERS
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.meter import Measurements

ERRORS_SHOWN = 8


class TensorBoardLogger:
    def __init__(
        self, folder: RunFolder, weights: dict[str, float], norm_owners: Sequence[str], resumed_at: int
    ) -> None:
        self._config, self._norm_owners, self._writing = folder.config, norm_owners, folder.writing
        self._weights = weights  # of each head's losses
        _leave_errors_to_flush()
        with self._writing():  # `purge_step` tells a TensorBoard that is open to forget the steps after a checkpoint
            self._writer = SummaryWriter(folder.tensorboard, purge_step=resumed_at + 1 if resumed_at else None)

    def training(self, reading: Measurements, skipped: int) -> None:
        config, taken = self._config, reading.taken
        scalars = {"skipped_steps/total": skipped, "tokens_per_second/total": reading.tokens / reading.seconds}
        rates = {"encoder": config.train.lr, "heads": config.train.head_lr, "crf": config.train.crf_lr}
        scalars |= {f"learning_rate/{part}": rate * reading.lr_factor for part, rate in rates.items()}
        totals: dict[str, float] = dict.fromkeys(MEASURES, 0.0)
        for (name, weight), row, labelled in zip(
            self._weights.items(), reading.measures[taken].sum(0).tolist(), reading.labelled[taken].T, strict=True
        ):
            measures = dict(zip(MEASURES, row, strict=True))
            if steps := int((labelled > 0).sum()):
                scalars |= self._players(name, measures, steps)
            for key, value in measures.items():
                totals[key] += value * (weight if key in MEASURES[:3] else 1)
            scalars[f"tokens_per_second/{name}"] = labelled.sum() / reading.seconds
        if taken.any():
            scalars |= self._players("total", totals, int(taken.sum()))
            squares: dict[str, float] = defaultdict(float)
            for owner, square in zip(self._norm_owners, reading.squared_norms[taken][-1].tolist(), strict=True):
                squares[owner] += square
                squares["total"] += square
            scalars |= {f"gradient_norm/{owner}": square**0.5 for owner, square in squares.items()}
        self._write(reading.step, scalars, {})

    def dev(self, evaluation: Evaluator, outcome: Outcome, mean: float, step: int) -> None:
        scalars, texts = {"dev_f1/mean": mean}, {}
        for name, scores in outcome.scores.items():
            shown = scores.keys() & {*SCORE_NAMES, *SCORERS}
            scalars |= {f"dev_{key}/{name}": scores[key] for key in shown}
            pairs = zip(evaluation.test_sets[name].sentences, outcome.tagged[name].spans, strict=True)
            errors = islice((pair for pair in pairs if set(pair[0].known) != set(pair[1])), ERRORS_SHOWN)
            report = "\n\n".join(_error(*pair, self._config.tasks[name].kind != "ws") for pair in errors)
            texts[f"dev_errors/{name}"] = report or "No errors."
        self._write(step, scalars, texts)

    def close(self) -> None:
        with suppress(OSError):  # the last flush has reported it
            self._writer.close()

    def _write(self, step: int, scalars: dict[str, float], texts: dict[str, str]) -> None:
        """Flushed at once, so that a checkpoint is never ahead of the curves and a full disk is noticed."""
        with self._writing():
            for tag, value in scalars.items():
                self._writer.add_scalar(tag, value, step)
            for tag, text in texts.items():
                self._writer.add_text(tag, text, step)
            self._writer.flush()

    def _players(self, name: str, sums: dict[str, float], steps: int) -> dict[str, float]:
        crf, out, truth = (sums[key] / steps for key in MEASURES[:3])
        scalars = {"generator_loss": crf + self._config.gan.lambda_ * out, "crf_loss": crf}
        if self._config.gan.enabled:
            scalars |= {
                "discriminator_loss": out + truth,
                "discriminator_out_loss": out,
                "discriminator_truth_loss": truth,
            }
            for ratio, base in (("precision", "flagged"), ("recall", "wrong")):
                if sums[base]:
                    scalars[f"discriminator_{ratio}"] = sums["caught"] / sums[base]
        return {f"{key}/{name}": value for key, value in scalars.items()}


@cache
def _leave_errors_to_flush() -> None:
    """The writer's thread would also print a traceback."""
    previous = threading.excepthook
    threading.excepthook = lambda failure: isinstance(failure.exc_value, OSError) or previous(failure)


def _error(sentence: Sentence, predicted: Sequence[Span], labels: bool) -> str:
    def listed(spans: set[Span]) -> str:
        return " | ".join(sentence.text[start:end] + f"/{label}" * labels for start, end, label in sorted(spans))

    gold, guessed = set(sentence.known), set(predicted)
    lines = {"text": sentence.text, "gold": listed(gold - guessed), "predicted": listed(guessed - gold)}
    # TensorBoard renders Markdown. Indented, and with no line break of its own, the user's text stays text.
    return "\n".join(f"    {title:<11}{' '.join(line.split())}" for title, line in lines.items())
