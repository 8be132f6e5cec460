"""`python -m benchmarks.audit RUN FILE --task NAME`: spoil 5% of a file's spans, and see which ranking finds them.

If FILE is the run's training file, the folds are trained on the spoilt copy. Needs `pip install cleanlab`.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer
from cleanlab.token_classification.rank import get_label_quality_scores
from scipy.special import softmax
from sklearn.metrics import average_precision_score

from slgan_mt.audit.auditor import Auditor, Finding
from slgan_mt.audit.folds import assign
from slgan_mt.audit.listing import ranked
from slgan_mt.commands.auditing import run_config
from slgan_mt.config import load_ds_config
from slgan_mt.corpus.sentences import Sentences
from slgan_mt.corpus.tasks import labelled_sentences
from slgan_mt.data.sentence import Sentence, Span
from slgan_mt.storage.spec import as_array
from slgan_mt.training.folder import RunFolder

SHARE = 0.05
SIGNALS = {"CRF": "crf", "discriminator": "discriminator", "both": "doubt"}
Figures = dict[str, tuple[float, ...]]  # by ranking: average precision over sentences, then over spans


def main(
    run: Path,
    file: Path,
    task: Annotated[str, typer.Option(help="An entity task.")] = "ner",
    draws: Annotated[int, typer.Option(help="Spoilt copies, over which the figures are averaged.")] = 1,
    seed: int = 0,
    spurious: Annotated[bool, typer.Option(help="A fourth kind of fault: a span where none belongs.")] = False,
) -> None:
    config = run_config(run, [])
    source = config.tasks[task].source(str(file.resolve()), config.unit)
    clean, results = labelled_sentences(source), []
    for draw in range(seed, seed + draws):
        spoil = partial(_spoil, labels=sorted(clean.labels), random=Random(draw), spurious=spurious)
        spoilt, truths = zip(*map(spoil, clean), strict=True)
        with TemporaryDirectory() as folder:
            copy = replace(config.tasks[task], train=_written(spoilt, Path(folder, "train.jsonl")))
            copy = replace(copy, format=None, column=None, scheme=None, encoding="utf-8", dev=None)
            if str(source.path) == config.tasks[task].train:
                if dev := config.tasks[task].dev:
                    copy.dev = _written(labelled_sentences(replace(source, path=Path(dev))), Path(folder, "dev.jsonl"))
                judging = replace(config, output=folder, tasks=config.tasks | {task: copy})
            else:
                judging = config
            sentences = labelled_sentences(copy.source(copy.train, config.unit))
            assigned = list(assign(judging, task, sentences, load_ds_config(None)))
            results.append(_ours(ranked(assigned, task), truths) | _cleanlab(assigned, task, truths))
        print(f"Draw {draw}: {sum(map(len, truths))} spans spoilt in {len(clean)} sentences")
    print("\n| Ranking | Average precision, sentences | spans |\n|---|--:|--:|")
    for name in results[0]:
        means = [f"{fmean(values):.3f}" for values in zip(*(result[name] for result in results), strict=True)]
        print(f"| {name} | {' | '.join(means)} |")


def _spoil(sentence: Sentence, labels: list[str], random: Random, spurious: bool) -> tuple[Sentence, list[Span]]:
    """The sentence with some spans dropped, retyped or with an edge moved by a token, and where that was done."""
    spans, truths = list(sentence.known), []
    for span in sentence.known:
        if random.random() < SHARE:
            others = [each for each in spans if each != span]
            # For each kind of fault, its ways: what then stands for the span, and where the fault lies.
            kinds = [
                [([], span)],
                [([span._replace(label=label)], span) for label in labels if label != span.label],
                [([each], span) for each in _moved(span, sentence) if not _overlaps(each.start, each.end, others)],
                [([span, each], each) for each in _alike(span, sentence, spans + truths) if spurious],
            ]
            instead, fault = random.choice(random.choice([ways for ways in kinds if ways]))
            spans, truths = others + instead, [*truths, fault]
    return sentence._replace(spans=tuple(sorted(spans))), truths


def _alike(span: Span, sentence: Sentence, taken: list[Span]) -> list[Span]:
    """Of as many tokens and the same label, wherever there is room."""
    tokens = [Span(*token, span.label) for token in sentence.tokens]
    size = len(_overlaps(span.start, span.end, tokens))
    alike = (first._replace(end=last.end) for first, last in zip(tokens, tokens[size - 1 :], strict=False))
    return [each for each in alike if not _overlaps(each.start, each.end, taken)]


def _moved(span: Span, sentence: Sentence) -> list[Span]:
    starts, ends = zip(*sentence.tokens, strict=True)
    first, last = starts.index(span.start), ends.index(span.end)
    edges = (first - 1, last), (first + 1, last), (first, last - 1), (first, last + 1)
    return [Span(starts[left], ends[right], span.label) for left, right in edges if 0 <= left <= right < len(ends)]


def _overlaps(start: int, end: int, spans: Iterable[Span]) -> list[Span]:
    return [span for span in spans if span.start < end and start < span.end]


def _written(sentences: Iterable[Sentence], path: Path) -> str:
    with path.open("w", encoding="utf-8") as file:
        for text, tokens, spans in sentences:
            words = [{"text": text[start:end], "start": start, "end": end} for start, end in tokens]
            entities = [span._asdict() | {"text": text[span.start : span.end]} for span in spans or ()]
            print(json.dumps({"text": text, "words": words, "entities": entities}), file=file)
    return str(path)


def _ours(findings: list[Finding], truths: Sequence[list[Span]]) -> Figures:
    """A sentence ranks by its worst finding. A spoilt span with no finding counts as never found."""
    touched = [_overlaps(each.start, each.end, truths[each.sentence]) for each in findings]
    found = {(each.sentence, span) for each, spans in zip(findings, touched, strict=True) for span in spans}
    figures = {}
    for name, signal in SIGNALS.items():
        scores, worst = [getattr(each, signal) or 0.0 for each in findings], np.full(len(truths), -1e9)
        np.maximum.at(worst, [each.sentence for each in findings], scores)
        of_spans = average_precision_score(list(map(bool, touched)), scores) * len(found) / sum(map(len, truths))
        figures[name] = average_precision_score(list(map(bool, truths)), worst), of_spans
    return figures


def _cleanlab(assigned: list[tuple[RunFolder, Sentences]], task: str, truths: Sequence[list[Span]]) -> Figures:
    """On the same models' marginals: of the tags, and summed by label as cleanlab's tutorial does."""
    quality = {name: np.ones(len(truths)) for name in ("cleanlab, tags", "cleanlab, labels")}
    for run, sentences in assigned:
        auditor = Auditor(run, task)
        label_of = np.unique([label for _, label in auditor.tags.tags], return_inverse=True)[1]
        for examples, batch, lattice, labelled in auditor.read(list(sentences)):
            rows = sentences.rows[[example.targets[0].sentence for example in examples]]
            offsets, emissions = batch.tasks[0].sentences.offsets, as_array(lattice.emissions)
            incoming, outgoing, _ = auditor.network.crf(task).messages(emissions, offsets)
            probabilities, cuts = softmax(incoming + emissions + outgoing, axis=1), offsets[1:-1]
            for scores, classes in zip(quality.values(), (np.arange(len(label_of)), label_of), strict=True):
                merged = (probabilities @ np.eye(classes.max() + 1)[classes]).clip(0, 1)
                given = [part.tolist() for part in np.split(classes[labelled], cuts)]
                np.minimum.at(scores, rows, get_label_quality_scores(given, np.split(merged, cuts))[0])
    return {name: (average_precision_score(list(map(bool, truths)), -scores),) for name, scores in quality.items()}


if __name__ == "__main__":
    typer.run(main)
