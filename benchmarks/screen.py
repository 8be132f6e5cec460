"""`python -m benchmarks.screen SCREEN [VARIANT…]`: compare recipes on 500 sentences, scored on 1,000 others.

Each run adds a line to the results file, and one that is already there is not repeated.
"""

import json
import random
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

import slgan_mt
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import Sentence, Source

SCREENS = {"entities": ("ner", "msra/msra_train_bio"), "words": ("ws", "ud_zh_gsd/zh-ud-train.conllu")}
TRAIN, DEV, UNLABELLED = 500, 1000, 2000  # sentences
Row = dict[str, Any]


def main(
    screen: str,
    variants: Annotated[list[str], typer.Argument(help="Each is settings with spaces between. The first is the base.")],
    seeds: int = 3,
    jobs: int = 1,
    corpora: Path = Path("corpora"),
    encoder: str = "google-bert/bert-base-chinese",
    results: Path = Path("runs/screen.jsonl"),
) -> None:
    """In a variant, TEXT stands for the file of the unlabelled sentences."""
    results.parent.mkdir(parents=True, exist_ok=True)
    results.touch()
    done = {(row["variant"], row["seed"]) for row in _rows(results, screen)}
    due = [(variant, seed) for seed, variant in product(range(seeds), variants) if (variant, seed) not in done]
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        settings = [f"encoder={encoder}", *_write_data(screen, corpora, Path(scratch))] if due else []
        for future in [pool.submit(_run, screen, *each, settings, Path(scratch), results) for each in due]:
            future.result()
    _print_table(_rows(results, screen), variants)


def _write_data(screen: str, corpora: Path, folder: Path) -> list[str]:
    kind, file = SCREENS[screen]
    distinct = {each.text: each for each in read(Source(corpora / file, kind)).sentences if each.known}
    chosen = random.Random(0).sample(list(distinct.values()), TRAIN + DEV + UNLABELLED)
    for split, sentences in (("train", chosen[:TRAIN]), ("dev", chosen[TRAIN : TRAIN + DEV])):
        (folder / f"{split}.jsonl").write_text("".join(map(_as_line, sentences)), encoding="utf-8")
    (folder / "text.txt").write_text("\n".join(each.text for each in chosen[TRAIN + DEV :]), encoding="utf-8")
    files = [f"tasks.task.{split}={folder / split}.jsonl" for split in ("train", "dev")]
    return ["unit=char", f"tasks.task.kind={kind}", "tasks.task.column=spans", *files]


def _as_line(sentence: Sentence) -> str:
    return json.dumps({"text": sentence.text, "spans": [span._asdict() for span in sentence.known]}) + "\n"


def _run(screen: str, variant: str, seed: int, settings: list[str], data: Path, results: Path) -> None:
    own, began = variant.replace("TEXT", str(data / "text.txt")).split(), time.perf_counter()
    with TemporaryDirectory() as output:
        metrics = slgan_mt.fit(None, *settings, *own, f"train.seed={seed}", f"output={output}").metrics
    scores = {key: value for key, value in metrics["dev"]["task"].items() if key == "f1" or key.endswith("_ap")}
    row = {"screen": screen, "variant": variant, "seed": seed, "seconds": round(time.perf_counter() - began, 1)}
    row |= {"last_f1": metrics["epochs"][-1]["dev_mean"]} | scores
    with results.open("a") as file:
        print(json.dumps(row), file=file)


def _rows(results: Path, screen: str) -> list[Row]:
    return [row for row in map(json.loads, results.read_text().splitlines()) if row["screen"] == screen]


def _print_table(rows: list[Row], variants: list[str]) -> None:
    base = {row["seed"]: row for row in rows if row["variant"] == variants[0]}
    print("| Variant | Seeds | Dev F1 ± SD | Less the first's | Last epoch | Time | Error AP: CRF, discriminator |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for variant in variants:
        own = [row for row in rows if row["variant"] == variant and row["seed"] in base]
        f1 = [100 * row["f1"] for row in own]
        gain = fmean(100 * (row["f1"] - base[row["seed"]]["f1"]) for row in own)
        last = fmean(100 * row["last_f1"] for row in own)
        cost = fmean(row["seconds"] / base[row["seed"]]["seconds"] for row in own)
        errors = ", ".join(f"{fmean(row[key] for row in own):.2f}" for key in own[0] if key.endswith("_ap"))
        spread = f" ± {stdev(f1):.2f}" if f1[1:] else ""
        cells = f"`{variant}`", len(own), f"{fmean(f1):.2f}{spread}", f"{gain:+.2f}", f"{last:.2f}", f"{cost:.1f}×"
        print("|", *(f"{cell} |" for cell in (*cells, errors)))


if __name__ == "__main__":
    typer.run(main)
