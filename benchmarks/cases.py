"""The workloads: seeded samples of real corpora, written as files that every contender reads."""

import random
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import regex
import yaml

from slgan_mt.config import SAMPLE_CONFIG
from slgan_mt.corpus.sampling import draw_order
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import Kind, Source

Tagged = list[tuple[str, str]]  # a sentence's characters with their BIOES tags
Row = dict[Kind, Tagged]
LONGEST = 510  # the baselines cannot read past one window


class Case(NamedTuple):
    corpus: str
    batch_size: int
    batches: int  # in an epoch, where the corpus has that many
    epochs: dict[str, int]  # by contender; whole runs are comparable where these agree

    @property
    def name(self) -> str:
        return f"{self.corpus}-{self.batch_size}"


def _every(epochs: int, *contenders: str) -> dict[str, int]:
    return dict.fromkeys(("slgan", *contenders), epochs)


_BRIEF = {"slgan": 12, "A": 3, "A-grouped": 3, "A-compiled": 3, "B": 2}
CASES = {
    "cuda": [
        Case("mix", 64, 64, _every(4, "A", "A-grouped", "A-compiled", "B")),
        *(Case("mix", size, 16, _BRIEF) for size in (16, 256)),
        *(Case(corpus, size, 14, _BRIEF) for corpus in ("resume", "pd199801") for size in (16, 64, 256)),
        Case("one_task", 64, 48, _every(8)),
        Case("three_tasks", 64, 48, _every(8)),
        Case("two_minutes", 64, 125, _every(100)),
    ],
    "cpu": [
        Case("resume", 32, 5, _every(2, "A", "A-grouped", "slgan-3", "slgan-12", "B", "C")),
        Case("mix", 16, 8, _every(2, "A")),
        Case("pd199801", 16, 1, _every(2, "A")),
        Case("whole_weibo", 16, 85, _every(1, "A-grouped")),
    ],
}
# Those of gpu.sh, which are run only when named.
_QUICK = {"slgan": 8, "A": 4, "B": 2}
QUICK_CASES = {
    device: [Case(corpus, 64, batches, _QUICK) for corpus in ("quick_mix", "quick_sample")]
    for device, batches in {"cuda": 24, "cpu": 1}.items()
}


def write_case(case: Case, corpora: Path, encoder: str, folder: Path) -> Path:
    """Write the case's files, with dev and test each an eighth of train, and return the path of its settings."""
    rows = _corpus(case.corpus, corpora)
    size = min(case.batch_size * case.batches, len(rows))
    # Dev and test are only timed, so they may repeat training sentences.
    others = random.Random(-1).sample(rows, size // 4)
    splits = {"train": _typical_sample(rows, size, case), "dev": others[::2], "test": others[1::2]}
    folder.mkdir(parents=True, exist_ok=True)
    tasks = {}
    for kind in sorted({kind for row in rows for kind in row}):
        tasks[kind] = {"kind": kind} | {split: f"{kind}.{split}.conll" for split in splits}
        for split, chosen in splits.items():
            blocks = ("".join(f"{character}\t{tag}\n" for character, tag in row[kind]) for row in chosen if kind in row)
            (folder / tasks[kind][split]).write_text("\n".join(blocks), encoding="utf-8")
    settings = {
        "encoder": encoder,
        "unit": "char",
        "tasks": tasks,
        "train": {"batch_size": case.batch_size, "patience": 1000},
    }
    (folder / "run.yaml").write_text(yaml.safe_dump(settings))
    return folder / "run.yaml"


def _typical_sample(rows: list[Row], size: int, case: Case) -> list[Row]:
    """Of 200 random samples, the one nearest their mean in tokens, and in padded tokens during its last epoch.

    How much a few random batches pad is mostly luck, and the baselines' time follows it.
    """
    order = draw_order(np.ones((size, 1), bool), 1.0, 0, case.epochs["slgan"] - 1)
    # The trainer lists sentences task by task.
    samples = [sorted(random.Random(seed).sample(rows, size), key=sorted) for seed in range(200)]
    if case.corpus == "pd199801":
        samples = [[rows[0], *sample[1:]] for sample in samples]
    lengths = np.array([[len(next(iter(sample[index].values()))) for index in order] for sample in samples])
    longest = np.maximum.reduceat(lengths, np.arange(0, size, case.batch_size), axis=1)
    costs = np.stack([lengths.sum(1), longest.sum(1)], axis=1)
    return samples[np.abs(costs / costs.mean(0) - 1).sum(1).argmin()]


def _corpus(name: str, corpora: Path) -> list[Row]:
    if name == "resume":
        return [{"ner": each} for each in _tagged(Source(corpora / "resume/train.char.bmes", "ner"))]
    if name == "whole_weibo":
        return [{"ner": each} for each in _tagged(Source(corpora / "weibo/weiboNER_2nd_conll.train", "ner"))]
    if name == "quick_sample":
        return joined_sample()
    if name == "pd199801":
        lines = _tagged(Source(corpora / "pd199801/199801.txt", "pos", encoding="gbk"))
        # A first line with a character of every label gives a small sample the corpus's whole tag set.
        glossary = {tag[2:]: character for line in lines for character, tag in line}
        return [{"pos": each} for each in ([(text, f"S-{label}") for label, text in glossary.items()], *lines)]
    treebank = corpora / "ud_zh_gsd/zh-ud-train.conllu"
    both = zip(_tagged(Source(treebank, "ws")), _tagged(Source(treebank, "pos")), strict=True)
    words: list[Row] = [{"ws": ws, "pos": pos} for ws, pos in both]
    entities = _tagged(Source(corpora / "uner_zh_gsd/zh_gsd-ud-train.iob2", "ner"))
    if name in ("mix", "quick_mix", "two_minutes"):
        return words + [{"ner": each} for each in entities]
    # The two corpora hold the same sentences in different punctuation.
    twins = {_letters(each): each for each in entities}
    shared = [row for row in words if _letters(row["ws"]) in twins]
    for row in shared:
        row["ner"] = [(ours[0], theirs[1]) for ours, theirs in zip(row["ws"], twins[_letters(row["ws"])], strict=True)]
    return shared if name == "three_tasks" else [{"ws": row["ws"]} for row in shared]


def joined_sample() -> list[Row]:
    """A stand-in for `mix`: the bundled sample's short sentences, joined to about the lengths of GSD's."""
    kinds: tuple[Kind, ...] = ("ws", "pos", "ner")
    tagged = {kind: _tagged(Source(SAMPLE_CONFIG.with_name("train.conll"), kind)) for kind in kinds}
    draw, rows = random.Random(0), []
    for tasks in [kinds[:2], kinds[2:]] * 2000:
        chosen = draw.sample(range(len(tagged["ws"])), max(1, round(draw.lognormvariate(0.7, 0.5))))
        rows.append({kind: [pair for index in chosen for pair in tagged[kind][index]] for kind in tasks})
    return rows


def _letters(sentence: Tagged) -> str:
    return regex.sub(r"\W", " ", "".join(character for character, _ in sentence))


@cache
def _tagged(source: Source) -> Sequence[Tagged]:
    result = []
    for text, _, spans in read(source).sentences:
        tags = ["O"] * len(text)
        for start, end, label in spans or ():
            prefixes = "S" if end - start == 1 else "B" + "I" * (end - start - 2) + "E"
            tags[start:end] = prefixes if source.kind == "ws" else [f"{prefix}-{label}" for prefix in prefixes]
        if len(text) <= LONGEST:
            result.append([pair for pair in zip(text, tags, strict=True) if not pair[0].isspace()])
    return result
