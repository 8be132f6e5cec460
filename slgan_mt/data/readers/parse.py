"""From the bytes of a file to its sentences."""

from collections.abc import Sequence
from itertools import chain, pairwise

from slgan_mt.data.readers.columns import choose_tags
from slgan_mt.data.readers.conll import read_conll
from slgan_mt.data.readers.conllu import read_conllu
from slgan_mt.data.readers.corpus import NO_TAG, Corpus, Record, error_at, note
from slgan_mt.data.readers.formats import tell_format
from slgan_mt.data.readers.lines import decode
from slgan_mt.data.readers.offsets import find_tokens, join_tokens, place_spans
from slgan_mt.data.readers.schemes import OUTSIDE, Decoder
from slgan_mt.data.readers.segmented import read_segmented
from slgan_mt.data.sentence import WORD, Sentence, Source, Span
from slgan_mt.errors import InputError

READERS = {"conllu": read_conllu, "conll": read_conll, "segmented": read_segmented}
UNTYPED_ENTITY = "ENTITY"  # the label that bare B, I and O tags give
MANY_GAPS = 100


def parse(data: bytes, source: Source) -> Corpus:
    records = _records(decode(data, source), source)
    all_tags = choose_tags(records, source)
    decoder = Decoder({OUTSIDE, "S", *chain.from_iterable(all_tags)})
    join = source.join if source.join is not None else " " if source.unit == "word" else ""

    sentences, misspelt, unlabelled = [], [], []
    for record, tags in zip(records, all_tags, strict=True):
        text = record.text
        if text is None or (bounds := find_tokens(record.tokens, text)) is None:
            if text is not None:
                misspelt.append(record.lines[0])
            text, bounds = join_tokens(record.tokens, join)
        if NO_TAG in tags and all(
            tag == NO_TAG or token.isspace() for token, tag in zip(record.tokens, tags, strict=True)
        ):
            spans = None
            unlabelled.append(record.lines[0])
        else:
            spans = place_spans(_runs(record, tags, decoder, source), record.tokens, bounds)
        tokens = tuple(place for place, token in zip(bounds, record.tokens, strict=True) if not token.isspace())
        sentences.append(Sentence(text, tokens, spans))

    notes = [
        *note(source, "illegal tag transitions, repaired", decoder.repaired_lines()),
        *note(source, "sentences whose tokens do not spell their `# text`, read without it", misspelt),
        *note(source, "unlabelled sentences, neither trained on nor scored", unlabelled),
    ]
    if source.kind == "ws" and source.unit == "char" and _spaces_give_words_away(sentences):
        notes.append(f"{source.path}: the text has a space between every two words, which gives the answer away")
    return Corpus(sentences, notes)


def _records(lines: list[str], source: Source) -> list[Record]:
    records = []
    if any(map(str.strip, lines)):
        records = READERS[source.format or tell_format(lines, source)](lines, source)
    if not (records := [record for record in records if any(map(str.strip, record.tokens))]):
        raise InputError(f"{source.path}: is empty, or holds no sentence; check the path")
    return records


def _runs(record: Record, tags: Sequence[str], decoder: Decoder, source: Source) -> list[Span]:
    if not decoder.parts.keys() >= set(tags):
        tags = list(tags)
        for index, (line, token, tag) in enumerate(zip(record.lines, record.tokens, tags, strict=True)):
            if tag == NO_TAG and (source.kind == "pos" or token.isspace()):
                tags[index] = OUTSIDE  # no span: in a partly tagged sentence, a word whose part of speech is unknown
            elif tag not in decoder.parts:
                expected = "B, M, E or S" if source.kind == "ws" else "O or a tag such as B-X, I-X, M-X, E-X or S-X"
                raise error_at(source, line, f"expected {expected}, found {tag!r}; fix the tag, or set `column`")
    if source.kind == "ws":
        tags = ["S" if tag == OUTSIDE else tag for tag in tags]
    runs = decoder.decode(tags, record.lines)
    return [Span(start, end, WORD if source.kind == "ws" else label or UNTYPED_ENTITY) for start, end, label in runs]


def _spaces_give_words_away(sentences: list[Sentence]) -> bool:
    gaps = 0
    for sentence in sentences:
        for word, following in pairwise(sentence.spans or ()):
            if word.end == following.start:
                return False
            gaps += 1
    return gaps >= MANY_GAPS
