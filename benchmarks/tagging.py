"""`python -m benchmarks.tagging MODEL FILE`: tag a labelled file's raw sentences, beside Hugging Face's pipeline."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice, tee
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import torch
import transformers
import typer

from benchmarks.micro import matrix_rate, seconds
from slgan_mt import Tagger
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import Source
from slgan_mt.encoding.units import split_units
from slgan_mt.export.exporter import export_model
from slgan_mt.model.hardware import has_bf16
from slgan_mt.tagging.formats import written
from slgan_mt.tagging.inputs import Input, read_inputs

GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if GPU else "cpu")
BATCH_SIZES = (1, 32, 128, 512) if GPU else (1, 4, 16)
Contender = Callable[[Path, Path], None]  # from a file to a file


def main(
    model: str,
    file: Path,
    encoder: Annotated[str, typer.Option(help="The pipeline's: the model's own.")] = "google-bert/bert-base-chinese",
    sentences: Annotated[int, typer.Option(help="The file is repeated if need be.")] = 10_000 if GPU else 120,
    line: Annotated[int, typer.Option(help="Characters in the longest line.")] = 1_000_000 if GPU else 16_000,
    rounds: int = 2,
    quick: Annotated[bool, typer.Option(help="Leave out the start-up times and the long lines.")] = False,
) -> None:
    corpus = [sentence.text for sentence in read(Source(file, "ws")).sentences]
    with TemporaryDirectory() as folder:
        scratch, trained = Path(folder), Tagger.from_pretrained(model)
        models = {f"torch {'bf16' if has_bf16(DEVICE) else 'fp32'}": model}
        for precision in () if GPU else ("fp32", "int8"):
            export_model(trained.spec, trained.weights, scratch / precision, precision == "int8", {})
            models[f"ONNX {precision}"] = str(scratch / precision)
        taggers = {name: trained if path == model else Tagger.from_pretrained(path) for name, path in models.items()}

        texts = list(islice(cycle(corpus), sentences))
        _print_ceiling(trained, texts)
        contenders = _pipelines(encoder) | {name: partial(_tag, tagger) for name, tagger in taggers.items()}
        contenders |= {
            f"{name}, a text a call": partial(_tag_singly, tagger)
            for name, tagger in taggers.items()
            if name != "ONNX fp32" and not GPU
        }
        _print_race(contenders, texts, scratch, rounds)
        if not quick:
            _print_starts(models, corpus[0], rounds)
            _print_long_lines(*taggers.popitem(), corpus, line)


def _tag(tagger: Tagger, source: Path, target: Path) -> None:
    inputs, texts = tee(read_inputs(source, "utf-8", False, tagger.spec.unit))
    results = zip(inputs, tagger.stream(each.text for each in texts), strict=True)
    with target.open("w", encoding="utf-8") as file:
        file.writelines(written(results, "jsonl", tagger, False))


def _tag_singly(tagger: Tagger, source: Path, target: Path) -> None:
    results = ((Input(text), tagger(text)) for text in source.read_text(encoding="utf-8").splitlines())
    target.write_text("".join(written(results, "jsonl", tagger, False)), encoding="utf-8")


def _pipelines(encoder: str) -> dict[str, Contender]:
    """One layer, from an untrained head that finds no entity, which spares the pipeline most of its work per token."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    classifier = transformers.AutoModelForTokenClassification.from_pretrained(
        encoder, id2label=dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-ORG", "I-ORG"]))
    )
    classifier.classifier.bias.data[0] = 10
    pipeline = transformers.pipeline("token-classification", classifier, tokenizer=encoder, device=DEVICE)

    def run(source: Path, target: Path, **options: Any) -> None:
        results = pipeline(source.read_text(encoding="utf-8").splitlines(), **options)
        target.write_text("".join(json.dumps(each, default=float) + "\n" for each in results))

    return {f"pipeline, batch {size}": partial(run, batch_size=size) for size in BATCH_SIZES}


def _print_ceiling(tagger: Tagger, texts: list[str]) -> None:
    spec, peak = tagger.spec, matrix_rate(DEVICE)
    tokens = sum(len(spec.tokenizer(split_units(text, spec.unit)).ids) for text in texts)
    characters, sizes = sum(map(len, texts)), spec.encoder["packed"]
    operations = 2 * tokens * sizes["layers"] * sizes["width"] * (4 * sizes["width"] + 2 * sizes["inner"])
    hardware = torch.cuda.get_device_name() if GPU else f"{torch.get_num_threads()} CPU threads"
    print(f"{hardware}, torch {torch.__version__}: {len(texts)} sentences, {characters} characters")
    print(f"The matrix rate, {peak / 1e9:.0f} GFLOP/s, allows torch {characters * peak / operations:.0f} characters/s")


def _print_race(contenders: dict[str, Contender], texts: list[str], scratch: Path, rounds: int) -> None:
    """Each round runs every contender once, since a machine's speed drifts. Each one's best round counts."""
    source, target, rates = scratch / "texts.txt", scratch / "results.jsonl", dict.fromkeys(contenders, 0.0)
    for chosen in [texts[: len(texts) // 20 + 1], *[texts] * rounds]:  # the first only warms up
        source.write_text("\n".join(chosen), encoding="utf-8")
        for name, contender in contenders.items():
            took = seconds(partial(contender, source, target), DEVICE, 1)
            assert target.read_bytes().count(b"\n") == len(chosen)
            rates[name] = max(rates[name], (chosen is texts) * sum(map(len, texts)) / took)
    default, *others = (rate for name, rate in rates.items() if name.startswith("pipeline"))
    print("\n| Contender | Characters/s | × default pipeline | × best pipeline |\n|---|--:|--:|--:|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:.0f} | {rate / default:.2f} | {rate / max(default, *others):.2f} |")


def _print_starts(models: dict[str, str], text: str, rounds: int) -> None:
    slgan = [sys.executable, "-c", "from slgan_mt.cli import console; console()"]
    commands = {"`slgan --help`": ["--help"]} | {f"one sentence, {name}": ["predict", models[name]] for name in models}
    print("\n| Whole process | Seconds |\n|---|--:|")
    for name, arguments in commands.items():
        run = partial(subprocess.run, [*slgan, *arguments], input=text.encode(), capture_output=True, check=True)
        print(f"| {name} | {seconds(run, DEVICE, rounds):.2f} |")


def _print_long_lines(name: str, tagger: Tagger, corpus: list[str], longest: int) -> None:
    print(f"\n| One line, {name} | Characters | Characters/s |\n|---|--:|--:|")
    bare = [re.sub("[。！？.!?]", "", text) for text in corpus]
    for kind, source in {"sentences": "。".join(bare), "no sentence ends": "".join(bare)}.items():
        for size in (longest // 4, longest):
            line, began = "".join(islice(cycle(source), size)), time.perf_counter()
            tagger(line)
            print(f"| {kind} | {size} | {size / (time.perf_counter() - began):.0f} |")


if __name__ == "__main__":
    typer.run(main)
