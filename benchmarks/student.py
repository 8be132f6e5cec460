"""`python -m benchmarks.student MODEL… FILE`: tag a labelled file's raw sentences, beside jieba.posseg."""

import subprocess
import sys
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import jieba.posseg
import typer

from slgan_mt import Tagger
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import Source


def main(
    models: list[str], file: Path, sentences: int = 2000, rounds: int = 3, millions: list[int] | None = None
) -> None:
    corpus = [sentence.text for sentence in read(Source(file, "ws")).sentences]
    texts, taggers = list(islice(cycle(corpus), sentences)), {model: Tagger.from_pretrained(model) for model in models}
    contenders: dict[str, Callable[[list[str]], Any]] = {
        "jieba.posseg": lambda texts: list(map(jieba.posseg.lcut, texts))
    }
    contenders |= taggers
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds + 1):  # each round runs every contender, since a machine's speed drifts
        for name, contender in contenders.items():
            best[name] = min(best[name], _seconds(contender, texts))
    print("| Tagger | Characters/s | × jieba.posseg | One sentence, ms |\n|---|--:|--:|--:|")
    for name, contender in contenders.items():
        single = median(_seconds(contender, [text]) for text in corpus[:300])
        rate, ratio = sum(map(len, texts)) / best[name], best["jieba.posseg"] / best[name]
        print(f"| {name} | {rate:,.0f} | {ratio:.2f} | {1000 * single:.2f} |")

    print("\n| `slgan predict` | Characters | Seconds |\n|---|--:|--:|")
    with TemporaryDirectory() as folder:
        source, mean = Path(folder, "texts.txt"), sum(map(len, corpus)) / len(corpus)
        for size in (0, *(millions or ())):
            source.write_text("\n".join(islice(cycle(corpus), max(1, int(size * 1e6 / mean)))), encoding="utf-8")
            for model in models:
                command = [
                    sys.executable,
                    "-c",
                    "from slgan_mt.cli import console; console()",
                    "predict",
                    model,
                    source,
                ]
                seconds = _seconds(
                    lambda each: subprocess.run(each, check=True), [*command, "--output", f"{folder}/out"]
                )
                print(f"| {model} | {f'{size} million' if size else 'one sentence'} | {seconds:.1f} |")


def _seconds(function: Callable[[Any], Any], argument: Any) -> float:
    began = time.perf_counter()
    function(argument)
    return time.perf_counter() - began


if __name__ == "__main__":
    typer.run(main)
