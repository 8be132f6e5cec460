"""`python -m benchmarks`: time every contender on the same sentences, and print the tables."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import torch
import typer
from transformers import AutoConfig

from benchmarks.cases import CASES, QUICK_CASES, Case, write_case
from benchmarks.micro import crf_seconds, matrix_rate
from benchmarks.stock_slgan import D_LAYERS
from benchmarks.workload import Workload
from slgan_mt.encoding.examples import count_tokens
from slgan_mt.model.hardware import has_bf16

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ROOT = Path(__file__).resolve().parents[1]
Result = dict[str, Any]
_D_LAYERS = {"slgan-3": 3, "slgan-12": 12, "B": D_LAYERS}  # of a discriminator's own encoder


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Cases, such as mix-64, and crf. All if left out.")] = None,
    corpora: Path = Path("corpora"),
    encoder: str = "google-bert/bert-base-chinese",
    flair: Annotated[Path | None, typer.Option(help="A Python that has Flair, for baseline C.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Time only these contenders.")] = None,
) -> None:
    known = {case.name: case for case in CASES[DEVICE.type] + QUICK_CASES[DEVICE.type]}
    names = names or [*(case.name for case in CASES[DEVICE.type]), "crf"]
    if unknown := set(names) - {*known, "crf"}:
        raise typer.BadParameter(f"no case {unknown.pop()}; there are {', '.join(known)} and crf")
    peak = matrix_rate(DEVICE)
    hardware = torch.cuda.get_device_name() if DEVICE.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(
        f"{hardware}, torch {torch.__version__}, {'bf16' if has_bf16(DEVICE) else 'fp32'}: {peak / 1e12:.3g} TFLOP/s\n"
    )

    with TemporaryDirectory() as scratch:
        cases = [known[name] for name in names if name != "crf"]
        paths = {case.name: write_case(case, corpora.resolve(), encoder, Path(scratch, case.name)) for case in cases}
        results: dict[tuple[str, str], Result] = {}
        shared: dict[str, list[Case]] = defaultdict(list)
        entered = set()
        for case in cases:  # a case's contenders run back to back, since a machine's speed drifts
            for contender, epochs in case.epochs.items():
                if (only and contender not in only) or (contender == "C" and not flair):
                    continue
                entered.add((case.name, contender))
                if epochs == case.epochs["slgan"]:
                    results |= _race(contender, [case], paths, flair, whole=True)
                else:  # a baseline's brief cases share a process, and so one compilation
                    shared[contender].append(case)
        for contender, group in shared.items():
            results |= _race(contender, group, paths, flair, whole=False)
        _print_table(cases, paths, results, peak)
        if "crf" in names:
            _print_crf(
                Workload(write_case(Case("mix", 64, 1, {"slgan": 1}), corpora.resolve(), encoder, Path(scratch, "crf")))
            )
    if entered - results.keys():
        raise typer.Exit(1)


def _race(
    contender: str, cases: list[Case], paths: dict[str, Path], flair: Path | None, whole: bool
) -> dict[tuple[str, str], Result]:
    settings, epochs = paths[cases[0].name], cases[0].epochs[contender]
    if contender.startswith("slgan"):
        command = ["deepspeed", "--num_accelerators=1", "slgan_mt/train.py", "--ds_config", "ds_configs/zero2.json"]
        command += ["--config", settings, f"train.epochs={epochs}", f"output={settings.with_name(contender)}"]
        command += [f"gan.layers={_D_LAYERS.get(contender, 0)}"]
    elif contender == "C":
        encoder = _write_in_order(settings, epochs - 1)
        command = [
            flair,
            "benchmarks/flair_tagger.py",
            settings.parent,
            epochs,
            cases[0].batch_size,
            encoder,
            has_bf16(DEVICE),
        ]
    else:
        jobs = [f"{paths[case.name]}={case.epochs[contender]}" for case in cases]
        command = [sys.executable, "-m", "benchmarks.baselines", contender, *jobs]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "LOCAL_RANK": "0", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}

    log, began = settings.with_name(f"{contender}.log"), time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), cwd=ROOT, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - began
    if status:
        print(f"{contender} failed:\n{log.read_text()[-3000:]}", file=sys.stderr)
    for line in log.read_text().splitlines():
        if "which is slower" in line:  # the trainer has left its fast path
            print(f"{cases[0].name}: {line}\n")

    results = {}
    for case in cases:
        is_ours = contender.startswith("slgan")
        report = paths[case.name].parent / (f"{contender}/metrics.json" if is_ours else f"{contender}.json")
        if report.exists():
            metrics = json.loads(report.read_bytes())
            rates = [epoch["sentences"] / epoch["seconds"] for epoch in metrics["epochs"]]
            results[case.name, contender] = {
                "rate": median(rates[1:] or rates),
                "sentences": sum(epoch["sentences"] for epoch in metrics["epochs"]),
                "bytes": metrics.get("peak_gpu_bytes", usage.ru_maxrss * 1024),
                "wall": wall if whole else None,
            }
            print(case.name, contender, results[case.name, contender], file=sys.stderr, flush=True)
    return results


def _write_in_order(settings: Path, epoch: int) -> str:
    workload = Workload(settings)
    blocks = settings.with_name("ner.train.conll").read_text(encoding="utf-8").strip().split("\n\n")
    ordered = "\n\n".join(blocks[example.targets[0].sentence] for example in workload.epoch(epoch))
    settings.with_name("ordered.conll").write_text(ordered + "\n", encoding="utf-8")
    return workload.config.encoder


def _print_table(
    cases: list[Case], paths: dict[str, Path], results: dict[tuple[str, str], Result], peak: float
) -> None:
    print(
        "| Case | Tags | Contender | Sentences/s | slgan is | Peak GB | Matrix share | Whole run, s | of steady rate |"
    )
    print("|---|---|---|--:|--:|--:|--:|--:|--:|")
    for case in cases:
        workload = Workload(paths[case.name])
        sizes, examples = AutoConfig.from_pretrained(workload.config.encoder), workload.examples["train"]
        tokens = count_tokens(examples) / len(examples)
        layer_operations = 6 * tokens * sizes.hidden_size * (4 * sizes.hidden_size + 2 * sizes.intermediate_size)
        ours = results.get((case.name, "slgan"))
        for contender in case.epochs:
            if result := results.get((case.name, contender)):
                rate, wall = result["rate"], result["wall"]
                layers = sizes.num_hidden_layers + _D_LAYERS.get(contender, 0)
                cells = [
                    case.name,
                    "+".join(map(str, workload.tag_counts)),
                    contender,
                    f"{rate:.2f}" if rate < 100 else f"{rate:.0f}",
                    f"{ours['rate'] / rate:.2f}×" if ours and contender != "slgan" else "",
                    f"{result['bytes'] / 1e9:.1f}",
                    f"{rate * layers * layer_operations / peak:.0%}",
                    *((f"{wall:.0f}", f"{result['sentences'] / wall / rate:.0%}") if wall else ("", "")),
                ]
                print(f"| {' | '.join(cells)} |")


def _print_crf(workload: Workload) -> None:
    lengths = [len(example.units.starts) for example in workload.epoch(0)[:64]]
    print("\n| CRF tags | Ours, ms | pytorch-crf, ms | Ours is |\n|--:|--:|--:|--:|")
    for tags in (4, 13, 60, 176):
        ours, theirs = crf_seconds(lengths, tags, DEVICE)
        print(f"| {tags} | {1000 * ours:.2f} | {1000 * theirs:.1f} | {theirs / ours:.1f}× |")


if __name__ == "__main__":
    typer.run(main)
