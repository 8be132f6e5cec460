"""Time and memory of going from files to what the trainer takes: `python -m benchmarks.preparation CORPORA`.

CORPORA holds msra/ and pd199801/. Their sentences are repeated up to the size asked for, and each repeat begins with
a character of its own, so that no two merge. Every figure is from a new process, and includes the imports.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import psutil
import typer

from slgan_mt.data.readers import read
from slgan_mt.data.sentence import Source

# The file, its encoding, what parts its sentences, what opens a repeat, and its tasks.
CASES = {
    "msra": ("msra/msra_train_bio", "utf-8", "\n\n", "{}\tO\n", ["ner"]),
    "pd-ws": ("pd199801/199801.txt", "gb18030", "\n", "{}/x  ", ["ws"]),
    "pd-ws-pos": ("pd199801/199801.txt", "gb18030", "\n", "{}/x  ", ["ws", "pos"]),
}
PREPARE = """
import time
began = time.perf_counter()
import json, sys
from tokenizers import Tokenizer
from slgan_mt.config import load_config
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.corpus.heads import Head
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.corpus.training_set import TrainingSet

tokenizer = Tokenizer.from_file(sys.argv[1])
tasks, _ = load_tasks(load_config(None, sys.argv[2:]))
examples = TrainingSet({name: Head(task.tags, task.train) for name, task in tasks.items()},
    PieceTokenizer(tokenizer, tokenizer.token_to_id("[UNK]"), 512))
order, prepared = examples.draw(1.0, 0, 0), time.perf_counter()
for start in range(0, len(order), 64)[:1000]:
    examples.take(order[start : start + 64])
print(json.dumps([prepared - began, (time.perf_counter() - prepared) / (start / 64 + 1), len(examples)]))
"""


def main(
    corpora: Path,
    millions: Annotated[float, typer.Option(help="Of characters.")] = 10,
    case: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(CASES)}.")] = None,
) -> None:
    from huggingface_hub import hf_hub_download

    tokenizer = hf_hub_download("google-bert/bert-base-chinese", "tokenizer.json")
    print("| Case | Examples | Cache | Seconds | Anonymous, MB | RSS, MB | 64 examples, ms | On disk, MB |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for name in case or CASES:
        with TemporaryDirectory() as folder:
            file, cache = Path(folder, "train.txt"), Path(folder, "cache")
            _write_repeats(name, corpora, file, millions * 1e6)
            settings = [
                f"tasks.{kind}.{each}" for kind in CASES[name][-1] for each in (f"kind={kind}", f"train={file}")
            ]
            for state in ("empty", "full"):
                seconds, take, examples, anonymous, resident = _measure([tokenizer, *settings], cache)
                disk = sum(path.stat().st_size for path in cache.rglob("*"))
                print(
                    f"| {name} | {examples:,} | {state} | {seconds:.1f} | {anonymous / 1e6:.0f} | {resident / 1e6:.0f} "
                    f"| {1000 * take:.2f} | {disk / 1e6:.0f} |",
                    flush=True,
                )


def _write_repeats(name: str, corpora: Path, target: Path, characters: float) -> None:
    path, encoding, separator, opening, kinds = CASES[name]
    blocks = [block.strip("\n") for block in (corpora / path).read_text(encoding).split(separator) if block.strip()]
    if name.startswith("pd"):
        blocks = [block.split(maxsplit=1)[1] for block in blocks]  # without the line's id
    sentences = read(Source(corpora / path, kinds[0], encoding=encoding)).sentences  # type: ignore[arg-type]
    with target.open("w", encoding="utf-8") as file:
        for repeat in count():
            for block, sentence in zip(blocks, sentences, strict=True):
                file.write(opening.format(chr(ord("一") + repeat)) + block + separator)
                if (characters := characters - 1 - len(sentence.text)) <= 0:
                    return


def _measure(arguments: list[str], cache: Path) -> tuple[float, float, int, int, int]:
    """Memory is the peak of readings 50 ms apart, with child processes. RSS counts mapped files too."""
    environment = os.environ | {"HF_DATASETS_CACHE": str(cache)}
    process = psutil.Popen([sys.executable, "-c", PREPARE, *arguments], env=environment, stdout=subprocess.PIPE)
    anonymous = resident = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            memory = [each.memory_info() for each in (process, *process.children())]
            anonymous = max(anonymous, sum(each.rss - each.shared for each in memory))
            resident = max(resident, sum(each.rss for each in memory))
        time.sleep(0.05)
    seconds, take, examples = json.loads(process.stdout.read())
    return seconds, take, examples, anonymous, resident


if __name__ == "__main__":
    typer.run(main)
