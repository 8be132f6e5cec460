"""Read the layers of a source together, and write them in another format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path

from slgan_mt.data.readers import Reader
from slgan_mt.data.readers.columns import are_spaced_words
from slgan_mt.data.readers.corpus import error_at
from slgan_mt.data.readers.paths import expand, folder_and_split
from slgan_mt.data.sentence import UNKNOWN, Bounds, Kind, Paths, Scheme, Sentence, Source, Span, Target, Unit
from slgan_mt.data.writers import Labelled, whole_file, writer
from slgan_mt.errors import InputError

SAMPLE_SENTENCES = 100


def destination(paths: Paths, output: Path | None, to: Target) -> Path | None:
    """The file to write. A dataset is a folder with a file for each split."""
    files = expand(paths)
    for file in files:
        if file.is_fifo() or file.is_char_device():
            raise InputError(f"{file}: is a pipe, and converting reads it more than once; save it as a file")
    if output == Path("-"):
        output = None
    if to == "dataset":
        folder, split = folder_and_split(output or Path())
        if output is None or split not in (None, "train", "dev", "validation", "test"):
            raise InputError("A dataset is a folder of splits. Name one: --output FOLDER:train, :dev or :test.")
        output = folder / f"{split or 'train'}.jsonl"
    inputs = [folder_and_split(path)[0].resolve() for path in files]
    inputs += [path.with_suffix(".txt") for path in inputs if path.suffix == ".ann"]
    if output and output.exists() and any(map(output.resolve().is_relative_to, inputs)):
        raise InputError(
            f"{output} is also the input, and would lose all that is not converted. Choose another output."
        )
    return output


def detect_unit(source: Source) -> Unit:
    """Whether the tokens are words that have spaces between them."""
    sentences = (sentence for sentence, _, _ in islice(Reader(replace(source, unit="word")), SAMPLE_SENTENCES))
    tokens = [text[start:end] for text, bounds, _ in sentences for start, end in bounds]
    return "word" if are_spaced_words(tokens) else "char"


def convert(readers: Mapping[Kind, Reader], to: Target, scheme: Scheme | None = None) -> Iterator[str]:
    """The lines of each sentence, with the spans that each of the readers finds in it."""
    return whole_file(_written(readers, writer(to, readers.keys(), scheme)), to)


def _written(readers: Mapping[Kind, Reader], write: Callable[[Labelled, int], str]) -> Iterator[str]:
    for number, located in enumerate(zip_longest(*readers.values()), 1):
        first, file, line = next(filter(None, located))
        try:
            if not all(each and each[0].text == first.text for each in located):
                raise InputError(f"{' and '.join(readers)} are not labelled on the same text; convert one at a time")
            yield write(_merged({kind: each[0] for kind, each in zip(readers, located, strict=True)}), number)
        except InputError as error:
            raise error_at(Path(file), line, str(error)) from None


def _merged(layers: dict[Kind, Sentence]) -> Labelled:
    text, tokens, _ = next(iter(layers.values()))
    words = [span[:2] for span in layers["ws"].known] if "ws" in layers else tokens
    entities = layers["ner"].spans if "ner" in layers else ()
    if entities is None:
        entities = (Span(len(text) - len(text.lstrip()), len(text.rstrip()), UNKNOWN),)
    return Labelled(text, _filled(layers["pos"].known if "pos" in layers else [], words), entities)


def _filled(tagged: list[Span], words: Sequence[Bounds]) -> list[Span]:
    """The words that have a part of speech, and between them those that have none."""
    covered = {offset for start, end, _ in tagged for offset in range(start, end)}
    return sorted(tagged + [Span(start, end, UNKNOWN) for start, end in words if covered.isdisjoint(range(start, end))])
