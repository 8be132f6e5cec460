"""Baseline C, for a Python that has Flair: `flair_tagger.py FOLDER EPOCHS BATCH ENCODER AMP` writes C.json."""

import json
import sys
import time
from pathlib import Path

from flair.datasets import ColumnCorpus
from flair.embeddings import TransformerWordEmbeddings
from flair.models import SequenceTagger
from flair.trainers import ModelTrainer
from flair.trainers.plugins import TrainerPlugin


class Clock(TrainerPlugin):
    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []

    @TrainerPlugin.hook
    def before_training_epoch(self, **_: object) -> None:
        self.began = time.perf_counter()

    @TrainerPlugin.hook
    def after_training_epoch(self, **_: object) -> None:
        self.seconds.append(time.perf_counter() - self.began)


def main(folder: Path, epochs: int, batch_size: int, encoder: str, mixed_precision: bool) -> None:
    # ordered.conll is in the order of the other contenders' last epoch, so that all pad alike.
    files = {"train_file": "ordered.conll", "dev_file": "ner.dev.conll", "test_file": "ner.test.conll"}
    corpus = ColumnCorpus(folder, {0: "text", 1: "ner"}, **files)
    embeddings = TransformerWordEmbeddings(encoder, layers="-1", fine_tune=True)
    tagger = SequenceTagger(
        embeddings, corpus.make_label_dictionary("ner"), "ner", use_crf=True, use_rnn=False, reproject_embeddings=False
    )
    clock = Clock()
    ModelTrainer(tagger, corpus).fine_tune(
        folder / "flair", mini_batch_size=batch_size, max_epochs=epochs, shuffle=False, use_amp=mixed_precision,
        fused=True, plugins=[clock],
    )  # fmt: skip
    timings = [{"sentences": len(corpus.train), "seconds": seconds} for seconds in clock.seconds]
    (folder / "C.json").write_text(json.dumps({"epochs": timings}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4], sys.argv[5] == "True")
