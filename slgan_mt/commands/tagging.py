"""The subcommands that use a trained model."""

import json
import sys
from contextlib import redirect_stdout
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
    from slgan_mt.tagging.tagger import Tagger

app = Typer()

Model = Annotated[str, Argument(help="A model's folder, its run's, or a hub name.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda:1. A GPU, if there is one.")]
Output = Literal["jsonl", "conllu", "conll", "text", "html"]


@app.command()
def predict(
    model: Model,
    file: Annotated[Path | None, Argument(help="A text a line, or .jsonl. Standard input if left out.")] = None,
    output: Annotated[Path | None, Option(help="Standard output if left out.")] = None,
    to: Annotated[Output | None, Option(help="jsonl, unless the output ends in .conllu, .conll or .html.")] = None,
    task: Annotated[list[str] | None, Option(help="Use this task in place of the first of its kind.")] = None,
    dictionary: Annotated[Path | None, Option(help="Words to force: word, POS and entity label, tab-parted.")] = None,
    words: Annotated[bool, Option("--words", help="Keep the input's words, which whitespace parts.")] = False,
    encoding: Encoding = "utf-8",
    precision: Precision = "auto",
    device: Device = None,
) -> None:
    """Tag raw text."""
    file = None if file == Path("-") else file
    check_output(output, file, dictionary)
    tagger = _load(model, device, precision).using(task or (), dictionary or ())
    from slgan_mt.tagging import formats

    texts = formats.read_texts(file, encoding, words, tagger.spec.unit)
    typed = not file and sys.stdin.isatty()
    results = (tagger([text])[0] for text in texts) if typed else tagger.stream(texts)
    write(formats.written(results, to or formats.format_of(output), tagger, words), output)


@app.command()
@reading_options
def evaluate(
    model: Model,
    file: Path,
    task: Annotated[str, Option(help="The name of one of the model's tasks.")],
    reading: ReadingOptions,
    as_json: AsJson = False,
    html: Annotated[Path | None, Option(help="Draw the mistakes on this page.")] = None,
    precision: Precision = "auto",
    device: Device = None,
) -> None:
    """Score a model on a labelled file, which is read as the task's training files were unless told otherwise."""
    check_output(html, file)
    tagger = _load(model, device, precision)
    from slgan_mt.evaluation import mistakes
    from slgan_mt.evaluation.calibration import calibration_error
    from slgan_mt.evaluation.evaluator import Evaluator
    from slgan_mt.tagging.page import page

    spec, test_set = tagger.spec, _test_set(tagger.spec, task, file, reading)
    evaluation, kind = Evaluator(spec, {task: test_set}, tagger.device), spec.tasks[task].kind
    outcome = evaluation.run(tagger, temperatures=[spec.temperatures.get(task, 1.0)])
    result, predicted, notes = outcome.scores[task], outcome.predicted[task], []
    probabilities, right = evaluation.counted_spans(outcome, task)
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
        drawn = mistakes.drawn(test_set.sentences, predicted, outcome.probabilities[task], kind)
        notes = [f"F1: {100 * result['f1']:.2f}", *notes, "Red marks a span that the other line lacks."]
        write(page(f"Mistakes of {task} on {file.name}", drawn, notes), html)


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
    files = dict(each.split("=", 1) for each in dev or ())
    test_sets = {task: _test_set(spec, task, Path(file), {}) for task, file in files.items()}
    changes = export_model(spec, weights, output, int8, test_sets or _run_dev_sets(Path(model), spec))
    if as_json:
        print(json.dumps(changes))
    else:
        for task, each in changes.items():
            before, after, change = (100 * value for value in each.values())
            print(report.printable(f"{task}: dev F1 {before:.2f} → {after:.2f} ({change:+.2f})"))
    report.say(f"Model: {output}")


def _load(model: str, device: str | None, precision: str) -> "Tagger":
    with starting_up(), redirect_stdout(sys.stderr):
        from slgan_mt.tagging.tagger import Tagger

        return Tagger.from_pretrained(model, device, precision)


def _test_set(spec: "ModelSpec", task: str, file: Path, reading: ReadingOptions) -> "TestSet":
    from slgan_mt.corpus.tasks import read_labelled
    from slgan_mt.evaluation.evaluator import TestSet

    corpus = read_labelled(Source(file, spec.tags(task).kind, spec.unit, **spec.reading[task] | reading))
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
