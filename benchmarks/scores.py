"""`python -m benchmarks.scores [NAME…]`: the runs behind the test scores of docs/results.md, after `slgan prepare`.

Each run adds its metrics to the results file, and one that is already there is not repeated.
"""

import json
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated, NamedTuple

import typer

import slgan_mt


class Experiment(NamedTuple):
    corpus: str
    seeds: int = 1
    settings: tuple[str, ...] = ()


# pd199801-dm goes on from the model of pd199801, so with several jobs it needs a later command.
EXPERIMENTS = {
    "pd199801": Experiment("pd199801"),
    "pd199801-dm": Experiment("pd199801", 1, ("start_from=runs/pd199801-0", "unlabelled=[corpora/unlabelled/dm.txt]")),
    "gsd": Experiment("gsd"),
    "conll2003": Experiment("conll2003"),
    "conll2003-documents": Experiment("conll2003", 1, ("tasks.ner.documents=true",)),
    "resume": Experiment("resume", 3),
    "weibo": Experiment("weibo", 5),
    "weibo-bert-crf": Experiment("weibo", 5, ("gan.enabled=false",)),
}
SHOWN = ("f1", "gold_words_f1", "unseen_f1", "r_oov")


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(EXPERIMENTS)}.")] = None,
    setting: Annotated[list[str] | None, typer.Option(help="A key=value for every run.")] = None,
    jobs: int = 1,
    results: Path = Path("runs/scores.jsonl"),
) -> None:
    results.parent.mkdir(parents=True, exist_ok=True)
    results.touch()
    done = {(row["name"], row["seed"]) for row in map(json.loads, results.read_text().splitlines())}
    runs = [(name, seed) for name in names or EXPERIMENTS for seed in range(EXPERIMENTS[name].seeds)]
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        for future in [pool.submit(_run, *run, setting or [], results) for run in runs if run not in done]:
            future.result()
    _print_table(results)


def _run(name: str, seed: int, settings: list[str], results: Path) -> None:
    corpus, _, own = EXPERIMENTS[name]
    config = f"corpora/{corpus}/{corpus}.yaml"
    metrics = slgan_mt.fit(config, *own, *settings, f"train.seed={seed}", f"output=runs/{name}-{seed}").metrics
    row = {"name": name, "seed": seed, "epochs": len(metrics["epochs"]), "best_epoch": metrics["best_epoch"]}
    row["seconds"] = round(sum(epoch["seconds"] for epoch in metrics["epochs"]))
    row["scores"] = {
        f"{split} {task} {key}": round(value, 5)
        for split in ("dev", "test")
        for task, scores in metrics[split].items()
        for key, value in scores.items()
        if value is not None and (key in SHOWN or key.endswith("_ap"))
    }
    with results.open("a") as file:
        print(json.dumps(row), file=file)


def _print_table(results: Path) -> None:
    by_seed = defaultdict(list)
    for row in map(json.loads, results.read_text().splitlines()):
        for key, value in row["scores"].items():
            by_seed[row["name"], row["epochs"], key].append(100 * value)
    print("| Name | Epochs | Score | Seeds | Mean ± SD |\n|---|--:|---|--:|--:|")
    for (name, epochs, key), values in sorted(by_seed.items()):
        spread = f" ± {stdev(values):.2f}" if values[1:] else ""
        print(f"| {name} | {epochs} | {key} | {len(values)} | {fmean(values):.2f}{spread} |")


if __name__ == "__main__":
    typer.run(main)
