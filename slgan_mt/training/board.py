"""What TensorBoard shows."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from torch.utils.tensorboard import SummaryWriter

from slgan_mt.data.sentence import Sentence, Span
from slgan_mt.model.slgan import MEASURES
from slgan_mt.tagging.evaluation import Evaluation, Outcome
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.meter import Reading

ERRORS_SHOWN = 8


class Board:
    def __init__(self, folder: RunFolder, norm_owners: Sequence[str], resumed_at: int) -> None:
        self._config, self._norm_owners, self._writing = folder.config, norm_owners, folder.writing
        # Purging tells a TensorBoard that is open to forget the steps after the checkpoint.
        purge_step = resumed_at + 1 if resumed_at else None
        with self._writing():
            self._writer = SummaryWriter(str(folder.tensorboard), purge_step=purge_step, max_queue=1000, flush_secs=10)

    def training(self, reading: Reading, skipped: int) -> None:
        config, taken = self._config, reading.taken
        scalars = {"skipped_steps/total": skipped, "tokens_per_second/total": reading.tokens / reading.seconds}
        rates = {"encoder": config.train.lr, "heads": config.train.head_lr, "crf": config.train.crf_lr}
        scalars |= {f"learning_rate/{part}": rate * reading.lr_factor for part, rate in rates.items()}
        totals: dict[str, float] = dict.fromkeys(MEASURES, 0.0)
        for (name, task), row, labelled in zip(
            config.tasks.items(), reading.measures[taken].sum(0).tolist(), reading.labelled[taken].T, strict=True
        ):
            measures = dict(zip(MEASURES, row, strict=True))
            if steps := int((labelled > 0).sum()):
                scalars |= self._players(name, measures, steps)
            for key, value in measures.items():
                totals[key] += value * (task.weight if key in MEASURES[:3] else 1)
            scalars[f"tokens_per_second/{name}"] = labelled.sum() / reading.seconds
        if taken.any():
            scalars |= self._players("total", totals, int(taken.sum()))
            squares: dict[str, float] = defaultdict(float)
            for owner, square in zip(self._norm_owners, reading.squared_norms[taken][-1].tolist(), strict=True):
                squares[owner] += square
                squares["total"] += square
            scalars |= {f"gradient_norm/{owner}": square**0.5 for owner, square in squares.items()}
        with self._writing():
            for tag, value in scalars.items():
                self._writer.add_scalar(tag, value, reading.step)

    def dev(self, evaluation: Evaluation, outcome: Outcome, mean: float, step: int) -> None:
        with self._writing():
            self._writer.add_scalar("dev_f1/mean", mean, step)
            for name, scores in outcome.scores.items():
                for key in ("f1", "precision", "recall", "r_oov", "gold_words_f1"):
                    if key in scores:
                        self._writer.add_scalar(f"dev_{key}/{name}", scores[key], step)
                pairs = zip(evaluation.test_sets[name].sentences, outcome.predicted[name], strict=True)
                errors = islice((pair for pair in pairs if list(pair[0].spans or ()) != pair[1]), ERRORS_SHOWN)
                report = "\n\n".join(_error(*pair, self._config.tasks[name].kind != "ws") for pair in errors)
                self._writer.add_text(f"dev_errors/{name}", report or "No errors.", step)

    def flush(self) -> None:
        with self._writing():
            self._writer.flush()

    def close(self) -> None:
        with self._writing():
            self._writer.close()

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


def _error(sentence: Sentence, predicted: Sequence[Span], labels: bool) -> str:
    def listed(spans: set[Span]) -> str:
        return " | ".join(sentence.text[start:end] + f"/{label}" * labels for start, end, label in sorted(spans))

    gold, guessed = set(sentence.spans or ()), set(predicted)
    lines = {"text": sentence.text, "gold": listed(gold - guessed), "predicted": listed(guessed - gold)}
    # TensorBoard renders Markdown. Indented, and with no line break of its own, the user's text stays text.
    return "\n".join(f"    {title:<11}{' '.join(line.split())}" for title, line in lines.items())
