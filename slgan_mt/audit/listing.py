"""A file's findings, most doubted first, each with its place and its fix."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from slgan_mt.audit.auditor import Auditor, Finding
from slgan_mt.corpus.sentences import Sentences
from slgan_mt.data.readers import Reader
from slgan_mt.data.sentence import Kind, Source, Span
from slgan_mt.report import printable
from slgan_mt.training.folder import RunFolder

Row = dict[str, Any]
CONTEXT = 20  # characters on either side
_CHUNK = 2000  # sentences in memory at once


def ranked(assigned: Iterable[tuple[RunFolder, Sentences]], task: str) -> list[Finding]:
    """Sentences are numbered as they stand in the file, unlabelled ones included."""
    findings = []
    for run, sentences in assigned:
        auditor = Auditor(run, task)
        for first in range(0, len(sentences), _CHUNK):
            for finding in auditor.findings(sentences[first : first + _CHUNK]):
                findings.append(finding._replace(sentence=sentences.rows.item(first + finding.sentence)))
        del auditor  # before the next fold is trained
    return sorted(findings, key=lambda finding: (-finding.doubt, finding.sentence, finding.start))


def rows(findings: list[Finding], source: Source) -> list[Row]:
    ranks, placed, reader = defaultdict(list), {}, Reader(source)
    for rank, finding in enumerate(findings):
        ranks[finding.sentence].append(rank)
    for number, (sentence, file, _) in enumerate(reader):
        for rank in ranks.get(number, ()):
            line = reader.line_at(sentence, findings[rank].start)
            placed[rank] = {"file": file, "line": line} | _row(findings[rank], sentence.text)
    return [placed[rank] for rank in sorted(placed)]


def lines(listed: Iterable[Row], kind: Kind) -> Iterator[str]:
    for row in flattened(listed, kind):
        yield "{file}:{line}: doubt {doubt:.1f}: {labelled} → {suggested}\n    {context}\n".format_map(row)


def flattened(listed: Iterable[Row], kind: Kind) -> Iterator[Row]:
    """With spans as text on one line, and nothing that steers a terminal."""

    def shown(spans: list[Row]) -> str:
        text = " ".join(span["text"] + f"/{span['label']}" * (kind != "ws") for span in spans)
        return " ".join(text.split()) or "no entity"

    for row in listed:
        flat = row | {side: shown(row[side]) for side in ("labelled", "suggested")}
        yield {key: printable(value) if isinstance(value, str) else value for key, value in flat.items()}


def _row(finding: Finding, text: str) -> Row:
    def spans(side: list[Span]) -> list[Row]:
        return [{"text": text[span.start : span.end]} | span._asdict() for span in side]

    start, end = finding.start, finding.end
    scores = {"doubt": finding.doubt, "crf": finding.crf, "discriminator": finding.discriminator}
    context = f"{text[max(0, start - CONTEXT) : start]}⟦{text[start:end]}⟧{text[end : end + CONTEXT]}"
    return {key: score and round(score, 3) for key, score in scores.items()} | {
        "labelled": spans(finding.labelled),
        "suggested": spans(finding.suggested),
        "context": " ".join(context.split()),
    }
