"""From the bytes of a file to its sentences."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

import regex

from slgan_mt.data.readers.columns import choose_tags
from slgan_mt.data.readers.conll import read_conll
from slgan_mt.data.readers.conllu import read_conllu
from slgan_mt.data.readers.corpus import NO_TAG, Corpus, Record, count_note, first_tokens, share
from slgan_mt.data.readers.formats import tell_format
from slgan_mt.data.readers.lines import decode
from slgan_mt.data.readers.offsets import place_spans, place_tokens
from slgan_mt.data.readers.schemes import Decoder
from slgan_mt.data.readers.segmented import read_segmented
from slgan_mt.data.sentence import Sentence, Source
from slgan_mt.errors import InputError

READERS = {"conllu": read_conllu, "conll": read_conll, "segmented": read_segmented}
UNSPACED_SCRIPT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]")  # Thai and kin
MANY = 100  # too many for chance


def parse(data: bytes, source: Source) -> Corpus:
    records = _records(decode(data, source), source)
    if source.unit == "char" and _texts_are_segmented(records):
        records = [record._replace(texts=()) for record in records]
    all_tags = choose_tags(records, source)
    decoder = Decoder(set(chain.from_iterable(all_tags)), source)
    join = source.join if source.join is not None else " " if source.unit == "word" else ""

    sentences, misspelt, unlabelled = [], [], []
    for record, tags in zip(records, all_tags, strict=True):
        text, bounds = place_tokens(record.tokens, record.texts, join)
        if record.texts and text != record.texts[0]:
            misspelt.append(record.lines[0])
        if _is_labelled(record, tags):
            spans = place_spans(decoder.decode(record, tags), record.tokens, bounds)
        else:
            spans = None
            unlabelled.append(record.lines[0])
        tokens = tuple(place for place, token in zip(bounds, record.tokens, strict=True) if not token.isspace())
        sentences.append(Sentence(text, tokens, spans))

    notes = [
        *count_note(source, "illegal tag transitions, repaired", decoder.repaired_lines()),
        *count_note(source, "sentences whose tokens do not spell their `# text`, read without it", misspelt),
        *count_note(source, "unlabelled sentences, neither trained on nor scored", unlabelled),
        *_doubts(sentences, source),
    ]
    return Corpus(sentences, notes)


def _records(lines: list[str], source: Source) -> list[Record]:
    records = []
    if any(map(str.strip, lines)):
        records = READERS[source.format or tell_format(lines, source)](lines, source)
    if not (records := [record for record in records if any(map(str.strip, record.tokens))]):
        raise InputError(f"{source.path}: is empty, or holds no sentence; check the path")
    return records


def _texts_are_segmented(records: list[Record]) -> bool:
    """Whether `# text` is only the tokens with spaces between, in a script that is written without them."""
    texts = [(record.texts[0], " ".join(record.tokens)) for record in records if record.texts]
    if not texts or any(text.split() != tokens.split() for text, tokens in texts):
        return False
    return share(map(UNSPACED_SCRIPT.search, first_tokens(records))) > 0.5


def _is_labelled(record: Record, tags: Sequence[str]) -> bool:
    return any(tag != NO_TAG and not token.isspace() for token, tag in zip(record.tokens, tags, strict=True))


def _doubts(sentences: list[Sentence], source: Source) -> Iterator[str]:
    """What is well-formed, but hardly what the file's owner means."""
    if len(sentences) >= MANY and all(len(sentence.tokens) == 1 for sentence in sentences):
        yield f"{source.path}: every sentence is a single token; check its line breaks and `format`"
    if source.unit == "char" and source.kind != "ner" and sum(len(spans or ()) for _, _, spans in sentences) >= MANY:
        neighbours = (pair for _, _, spans in sentences for pair in pairwise(spans or ()))
        if all(word.end < following.start for word, following in neighbours):
            yield f"{source.path}: the text has a space between every two words, which gives the segmentation away"
