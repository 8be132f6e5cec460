"""What TensorBoard shows."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from slgan_mt.data.sentence import Sentence, Span
from slgan_mt.model.slgan import MEASURES
from slgan_mt.tagging.evaluation import Evaluation, Outcome
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.meter import Reading

ERRORS_SHOWN = 8


class Board:
    def __init__(self, folder: RunFolder, norm_owners: Sequence[str], resumed_at: int) -> None:
        self._config, self._norm_owners, self._writing = folder.config, norm_owners, folder.writing
        self._path = folder.tensorboard / f"events.out.tfevents.{time.time():.6f}"
        self._write(file_version="brain.Event:2")
        if resumed_at:  # tells a TensorBoard that is open to forget the steps after the checkpoint
            self._write(step=resumed_at + 1, session_log=SessionLog(status=SessionLog.START))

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
        self._write(step=reading.step, summary=_summary(scalars))

    def dev(self, evaluation: Evaluation, outcome: Outcome, mean: float, step: int) -> None:
        scalars = {"dev_f1/mean": mean}
        for name, scores in outcome.scores.items():
            shown = scores.keys() & {"f1", "precision", "recall", "r_oov", "gold_words_f1"}
            scalars |= {f"dev_{key}/{name}": scores[key] for key in shown}
            pairs = zip(evaluation.test_sets[name].sentences, outcome.predicted[name], strict=True)
            errors = islice((pair for pair in pairs if list(pair[0].known) != pair[1]), ERRORS_SHOWN)
            report = "\n\n".join(_error(*pair, self._config.tasks[name].kind != "ws") for pair in errors)
            self._write(step=step, summary=text_pb(f"dev_errors/{name}/text_summary", report or "No errors."))
        self._write(step=step, summary=_summary(scalars))

    def _write(self, **fields: Any) -> None:
        """At once and on this thread, so that a checkpoint is never ahead of the curves and a full disk is noticed."""
        with self._writing():
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())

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


def _summary(scalars: dict[str, float]) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()])


def _error(sentence: Sentence, predicted: Sequence[Span], labels: bool) -> str:
    def listed(spans: set[Span]) -> str:
        return " | ".join(sentence.text[start:end] + f"/{label}" * labels for start, end, label in sorted(spans))

    gold, guessed = set(sentence.known), set(predicted)
    lines = {"text": sentence.text, "gold": listed(gold - guessed), "predicted": listed(guessed - gold)}
    # TensorBoard renders Markdown. Indented, and with no line break of its own, the user's text stays text.
    return "\n".join(f"    {title:<11}{' '.join(line.split())}" for title, line in lines.items())
