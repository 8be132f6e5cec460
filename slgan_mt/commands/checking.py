"""`slgan check`."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from slgan_mt import report
from slgan_mt.commands.options import AsJson, Encoding, FileFormat, TagColumn
from slgan_mt.data.sentence import Kind, Source

app = Typer()


@app.command()
def check(
    files: list[Path],
    kind: Annotated[Kind, Option()],
    as_json: AsJson = False,
    file_format: FileFormat = None,
    column: TagColumn = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Show what is read from labelled files, with any warnings."""
    from slgan_mt.data.readers import read

    corpora = [
        read(Source(path, kind, format=file_format, column=column, encoding=encoding), cache=False) for path in files
    ]
    notes = [note for corpus in corpora for note in corpus.notes]
    sentences = [sentence for corpus in corpora for sentence in corpus.sentences]
    labels = Counter(span.label for sentence in sentences for span in sentence.spans or ())
    report.warn(notes)
    if as_json:
        print(json.dumps({"sentences": len(sentences), "spans": labels.total(), "labels": labels, "warnings": notes}))
    else:
        print(f"{len(sentences)} sentences, {labels.total()} spans")
        print(*(f"{count:9} {label}" for label, count in labels.most_common()), sep="\n")
