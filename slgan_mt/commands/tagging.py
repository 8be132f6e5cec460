"""The subcommands that use a trained model."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from slgan_mt import report
from slgan_mt.commands.options import AsJson, Encoding, ReadingOptions, reading_options
from slgan_mt.commands.output import check_output, write
from slgan_mt.config import Precision, load_config
from slgan_mt.data.sentence import Source
from slgan_mt.errors import InputError, require
from slgan_mt.training.process import starting_up

if TYPE_CHECKING:
    from slgan_mt.evaluation.evaluator import TestSet
    from slgan_mt.storage.spec import ModelSpec
    from slgan_mt.tagging.inputs import Input
    from slgan_mt.tagging.results import Result
    from slgan_mt.tagging.tagger import Tagger

app = Typer()

Model = Annotated[str, Argument(help="A model's folder, its run's, or hf:OWNER/NAME.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda:1. A GPU, if there is one.")]
Output = Literal["jsonl", "conllu", "conll", "text", "html", "label_studio", "doccano"]
DictionaryFile = Annotated[Path | None, Option(help="Words to force: word, POS and entity label, tab-parted.")]


@app.command()
def predict(
    model: Model,
    files: Annotated[list[Path] | None, Argument(help="A text a line, or .jsonl. Standard input if left out.")] = None,
    output: Annotated[Path | None, Option(help="Standard output if left out.")] = None,
    to: Annotated[Output | None, Option(help="jsonl, unless the output ends in .conllu, .conll or .html.")] = None,
    task: Annotated[list[str] | None, Option(help="Use this task in place of the first of its kind.")] = None,
    dictionary: DictionaryFile = None,
    words: Annotated[bool, Option("--words", help="Keep the input's words, which whitespace parts.")] = False,
    encoding: Encoding = "utf-8",
    precision: Precision = "auto",
    device: Device = None,
) -> None:
    """Tag raw text."""
    paths = [None if file == Path("-") else file for file in files or [Path("-")]]
    check_output(output, *paths, dictionary)
    tagger = load_tagger(model, device, precision).using(task or (), dictionary or ())
    from slgan_mt.tagging import formats, inputs

    sources, texts = tee(each for path in paths for each in inputs.read_inputs(path, encoding, words, tagger.spec.unit))
    typed = None in paths and sys.stdin.isatty()
    results = (tagger([each.text])[0] for each in texts) if typed else tagger.stream(each.text for each in texts)
    failures: list[str] = []

    def tagged() -> Iterator[tuple["Input", "Result"]]:
        count = 0
        for count, (result, source) in enumerate(zip(results, sources, strict=True), 1):  # noqa: B007
            if source.failed:
                failures.append(source.fields["error"])
            yield source, result
        if failures and len(failures) == count:  # there is nothing to replace an earlier output with
            raise InputError(failures[0])

    write(formats.written(tagged(), to or formats.format_of(output), tagger, words), output)
    if failures:
        raise InputError(f"{failures[0]}. {len(failures)} line(s) could not be read, and all others were tagged.")


@app.command()
@reading_options
def evaluate(
    model: Model,
    files: Annotated[list[Path], Argument(metavar="FILE...")],
    reading: ReadingOptions,
    task: Annotated[str | None, Option(help="One of the model's tasks, if it has several.")] = None,
    dictionary: DictionaryFile = None,
    as_json: AsJson = False,
    html: Annotated[Path | None, Option(help="Draw the mistakes on this page.")] = None,
    precision: Precision = "auto",
    device: Device = None,
) -> None:
    """Score a model on labelled files, which are read as the task's training files were unless told otherwise."""
    check_output(html, dictionary, *files)
    tagger = load_tagger(model, device, precision)
    from slgan_mt.evaluation import mistakes
    from slgan_mt.evaluation.calibration import calibration_error
    from slgan_mt.evaluation.evaluator import Evaluator
    from slgan_mt.storage.model_folder import locate_model
    from slgan_mt.storage.training_text import TrainingText
    from slgan_mt.tagging.decoder import FITTED
    from slgan_mt.tagging.page import page

    spec = tagger.spec
    if task is None and len(spec.tasks) > 1:
        raise InputError(f"Set --task to one of the model's tasks: {', '.join(spec.tasks)}.")
    task = task or next(iter(spec.tasks))
    test_set, kind = _test_set(spec, task, files, reading), spec.tasks[task].kind
    evaluator = Evaluator(spec, {task: test_set}, TrainingText.of_model(locate_model(model)))
    outcome = evaluator.run(tagger.using([task], dictionary or ()), temperatures=FITTED)
    result, (predicted, scores), notes = outcome.scores[task], outcome.tagged[task], []
    probabilities, right = evaluator.counted_spans(outcome, task)
    if len(right):
        result["calibration_error"] = calibration_error(probabilities[0], right)
        notes.append(f"Calibration error: {100 * result['calibration_error']:.2f}")
    result["confusions"] = mistakes.confusions(test_set.sentences, predicted, kind)
    if result["confusions"]:
        notes += ["Commonest confusions, gold → predicted:", *map(mistakes.describe, result["confusions"])]
    report.scores(result, as_json)
    if not as_json:
        print(*map(report.printable, notes), sep="\n")
    if html:
        drawn = mistakes.drawn(test_set.sentences, predicted, scores, kind)
        notes = [f"F1: {100 * result['f1']:.2f}", *notes, "Red marks a span that the other line lacks."]
        write(page(f"Mistakes of {task} on {', '.join(file.name for file in files)}", drawn, notes), html)


@app.command()
def export(
    model: Model,
    output: Annotated[Path, Argument(help="The folder to write.")],
    int8: Annotated[bool, Option("--int8", help="Quantise the encoder, for speed.")] = False,
    dev: Annotated[
        list[str] | None, Option(metavar="TASK=FILE", help="Where to measure F1. The run's dev sets if left out.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a model for ONNX Runtime, and report how its F1 changes."""
    require("onnxruntime", "slgan export")
    if malformed := [each for each in dev or () if "=" not in each]:
        raise InputError(f"Cannot read --dev {malformed[0]}: write TASK=FILE.")
    from slgan_mt.export.exporter import export_model
    from slgan_mt.storage.model_folder import load_model

    spec, weights = load_model(model)
    files = defaultdict(list)
    for task, _, file in (each.partition("=") for each in dev or ()):
        files[task].append(Path(file))
    test_sets = {task: _test_set(spec, task, paths, {}) for task, paths in files.items()}
    changes = export_model(spec, weights, output, int8, test_sets or _run_dev_sets(Path(model), spec))
    if as_json:
        print(json.dumps(changes))
    else:
        for task, each in changes.items():
            before, after, change = (100 * value for value in each.values())
            print(report.printable(f"{task}: dev F1 {before:.2f} → {after:.2f} ({change:+.2f})"))
    report.say(f"Model: {output}")


def load_tagger(model: str, device: str | None, precision: str) -> "Tagger":
    with starting_up(), redirect_stdout(sys.stderr):
        from slgan_mt.tagging.tagger import Tagger

        return Tagger.from_pretrained(model, device, precision)


def _test_set(spec: "ModelSpec", task: str, files: list[Path], reading: ReadingOptions) -> "TestSet":
    from slgan_mt.corpus.tasks import read_labelled
    from slgan_mt.evaluation.evaluator import TestSet

    path = tuple(files) if files[1:] else files[0]
    corpus = read_labelled(Source.of(path, kind=spec.tags(task).kind, unit=spec.unit, **spec.reading[task] | reading))
    report.warn(corpus.notes)
    return TestSet(task, corpus.sentences)


def _run_dev_sets(model: Path, spec: "ModelSpec") -> dict[str, "TestSet"]:
    """A model names no file, but the run that it lies in does."""
    from slgan_mt.corpus.tasks import load_tasks
    from slgan_mt.evaluation.evaluator import TestSet

    run = model.parent if model.name == "model" else model
    try:
        tasks = load_tasks(load_config(run / "config.yaml"))[0]
    except InputError as error:
        report.warn([f"The change in F1 is not measured. Name dev files with --dev TASK=FILE. ({error})"])
        return {}
    return {name: TestSet(name, task.dev) for name, task in tasks.items() if name in spec.tasks}
