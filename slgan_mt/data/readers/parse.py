"""From one file to its sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, compress, islice, pairwise
from operator import add, itemgetter
from unicodedata import normalize

from slgan_mt.data.readers.columns import Tagging, choose_tags, doubts
from slgan_mt.data.readers.conll import read_conll
from slgan_mt.data.readers.conllu import is_conllu, read_conllu
from slgan_mt.data.readers.corpus import (
    SAMPLE_TOKENS,
    Layout,
    LineCounter,
    Record,
    error_at,
    first_tokens,
    share,
    take_sample,
)
from slgan_mt.data.readers.formats import detect_format
from slgan_mt.data.readers.lines import head_and_lines
from slgan_mt.data.readers.offsets import as_spans, place_spans, place_tokens, trimmed
from slgan_mt.data.readers.paths import is_dataset
from slgan_mt.data.readers.rows import Row, json_rows, read_tokens, sample_rows
from slgan_mt.data.readers.schemes import Decoder
from slgan_mt.data.readers.segmented import read_segmented
from slgan_mt.data.readers.spreadsheet import with_tabs
from slgan_mt.data.readers.standoff import read_spans, span_field
from slgan_mt.data.sentence import HUB, UNKNOWN, Sentence, Source
from slgan_mt.data.splitting import UNSPACED_SCRIPT
from slgan_mt.errors import InputError

MAX_LABELS = 10_000
READERS = {"conllu": read_conllu, "conll": read_conll}
MIN_FOR_WARNING = 100  # sentences or spans: fewer may all look odd by chance
LONGEST_LIKELY_SENTENCE = 1000  # tokens
REPAIRED = "illegal tag transitions, repaired"
MISSPELT = "sentences whose tokens do not spell their `# text`, read without it"
UNLABELLED = "unlabelled sentences, neither trained on nor scored"

Located = Iterator[tuple[Sentence, int]]


class Parser:
    """Yields each sentence and its line. `layout` and `notes` are complete after the last."""

    layout: Layout

    def __init__(self, source: Source) -> None:
        self._source = source
        self._counters: dict[str, LineCounter] = defaultdict(LineCounter)
        self.notes: list[str] = []
        self.token_lines: Sequence[int] = ()  # of the latest sentence, where the format has lines for tokens

    def __iter__(self) -> Located:
        source, labels = self._source, set[str]()
        count = spans = 0
        single_tokens, spaces_show_words = True, source.unit == "char" and source.kind != "ner"
        for count, (sentence, line) in enumerate(self._sentences(), 1):  # noqa: B007
            found = sentence.spans or ()
            if sentence.spans is None:
                self._counters[UNLABELLED].add(line)
            if source.kind != "ws":
                labels.update(map(itemgetter(2), found))
            if len(labels) > MAX_LABELS:
                raise error_at(source.path, line, f"over {MAX_LABELS:,} different labels so far; check `column`")
            spans += len(found)
            single_tokens = single_tokens and len(sentence.tokens) == 1
            spaces_show_words = spaces_show_words and all(
                word.end < following.start for word, following in pairwise(found)
            )
            yield sentence, line
        if not count:
            raise self._empty()

        notes = [f"{what}: {counter}" for what, counter in self._counters.items() if counter.count]
        if single_tokens and count >= MIN_FOR_WARNING:
            notes.append("every sentence is a single token; check its line breaks and `format`")
        if count == 1 and len(sentence.tokens) >= LONGEST_LIKELY_SENTENCE:
            notes.append(f"all its {len(sentence.tokens)} tokens are one sentence; check that it marks their ends")
        if spaces_show_words and spans >= MIN_FOR_WARNING:
            notes.append("the text has a space between every two words, which gives the segmentation away")
        if twins := _near_twins(labels):
            notes.append(f"labels that differ only in case, width or a final period count apart: {', '.join(twins)}")
        self.notes = [f"{source.path}: {note}" for note in self.notes + notes]

    def _empty(self) -> InputError:
        return InputError(f"{self._source.path}: is empty, or holds no sentence; check the path")

    def _sentences(self) -> Located:
        source = self._source
        if is_dataset(source.path):
            from slgan_mt.data.readers.dataset import read_dataset  # importing `datasets` takes a second

            self.layout = Layout("dataset")
            return self._from_rows(read_dataset(source.path))
        if source.format == "dataset":
            raise InputError(f"{source.path}: is no dataset's folder; write one on the hub as {HUB}OWNER/NAME:SPLIT")
        head, lines = head_and_lines(source.path, source.encoding)
        if not any(head):
            raise self._empty()
        self.layout = Layout(detect_format(head, source))
        if self.layout.format == "jsonl":
            return self._from_rows(json_rows(lines, source.path))
        if self.layout.format == "csv":
            lines = with_tabs(head, lines, source)
            head = list(islice(lines, SAMPLE_TOKENS))
            if not any(head):
                raise self._empty()
            read = read_conllu if is_conllu(head) else read_conll
            return self._from_records(read(head, chain(head, lines), source))
        return self._from_records(READERS.get(self.layout.format, read_segmented)(head, lines, source))

    def _from_rows(self, rows: Iterator[tuple[int, Row]]) -> Located:
        sample, rows = sample_rows(rows)
        if not sample:
            raise self._empty()
        if field := span_field(sample, self._source):
            self.layout = self.layout._replace(column=field)
            return read_spans(rows, field, self._source, self._counters)
        return self._from_records(read_tokens(sample, rows, self._source))

    def _from_records(self, records: Iterator[Record]) -> Located:
        source, decoder = self._source, Decoder(self._source)
        records = (record for record in records if any(map(str.strip, record.tokens)))
        if not (sample := take_sample(records)):
            return
        tagging = choose_tags(sample, source)
        spaced_out = source.unit == "char" and _texts_are_segmented(sample)
        self.notes += doubts(sample, tagging, source)
        while sample:
            tagging = tagging.revised(sample, source)
            all_tags = list(map(tagging.tags, sample))
            if not tagging.whole:
                decoder.learn(set(chain.from_iterable(all_tags)))
            for record, tags in zip(sample, all_tags, strict=True):
                if spaced_out and _text_is_segmented(record):
                    record = record._replace(texts=())
                yield self._sentence(record, tags, tagging, decoder), record.lines[0]
            sample = take_sample(records)
        self._counters[REPAIRED] = decoder.repairs()
        scheme = None if tagging.column is None else "plain" if tagging.whole else decoder.scheme
        self.layout = self.layout._replace(column=tagging.column, scheme=scheme)

    def _sentence(self, record: Record, tags: Sequence[str], tagging: Tagging, decoder: Decoder) -> Sentence:
        source, tokens = self._source, record.tokens
        join = source.join if source.join is not None else "" if source.unit == "char" else " "
        text, bounds = place_tokens(tokens, record.texts, join)
        if record.texts and text != record.texts[0]:
            self._counters[MISSPELT].add(record.lines[0])
        places, labels, self.token_lines = bounds, tags, record.lines  # of the tokens that are more than whitespace
        if has_spaces := any(map(str.isspace, tokens)):
            visible = [not token.isspace() for token in tokens]
            places, labels = tuple(compress(bounds, visible)), tuple(compress(tags, visible))
            self.token_lines = tuple(compress(record.lines, visible))
        if labels[0] == UNKNOWN and labels.count(UNKNOWN) == len(labels):
            return Sentence(text, places, None)
        if tagging.whole:
            spans = as_spans(map(add, places, zip(labels)))
            if UNKNOWN in labels:
                spans = tuple(span for span in spans if span.label != UNKNOWN)
        else:
            runs = decoder.decode(record, tags)
            spans = place_spans(trimmed(runs, tokens) if has_spaces else runs, bounds)
        return Sentence(text, places, spans)


def _near_twins(labels: set[str]) -> list[str]:
    folded = {label: normalize("NFKC", label).casefold().removesuffix(".") for label in labels}
    counts = Counter(folded.values())
    return sorted(label for label in labels if counts[folded[label]] > 1)


def _text_is_segmented(record: Record) -> bool:
    return bool(record.texts) and record.texts[0].split() == " ".join(record.tokens).split()


def _texts_are_segmented(records: list[Record]) -> bool:
    """Whether `# text` is only the tokens with spaces between, in a script that is written without them."""
    with_text = [record for record in records if record.texts]
    return all(map(_text_is_segmented, with_text)) and share(map(UNSPACED_SCRIPT.search, first_tokens(records))) > 0.5
