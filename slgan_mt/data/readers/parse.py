"""From one file to its sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, compress, islice, pairwise
from operator import add, itemgetter
from unicodedata import normalize

from slgan_mt.data.readers import label_studio
from slgan_mt.data.readers.brat import read_brat
from slgan_mt.data.readers.columns import Tagging, choose_tags, doubts
from slgan_mt.data.readers.conll import read_conll
from slgan_mt.data.readers.conllu import is_conllu, read_conllu
from slgan_mt.data.readers.corpus import (
    SAMPLE_TOKENS,
    Layout,
    LineCounter,
    Record,
    Run,
    error_at,
    first_tokens,
    share,
    take_sample,
)
from slgan_mt.data.readers.formats import detect_format
from slgan_mt.data.readers.json_values import JSON_START, json_rows
from slgan_mt.data.readers.lines import head_and_lines, read_parts
from slgan_mt.data.readers.markup import without_markup
from slgan_mt.data.readers.offsets import as_spans, overlap_fault, place_spans, place_tokens, trimmed
from slgan_mt.data.readers.paths import brat_files, is_dataset
from slgan_mt.data.readers.piped import read_piped, read_piped_tags
from slgan_mt.data.readers.rows import Row, read_tokens, sample_rows
from slgan_mt.data.readers.schemes import OUTSIDE, Decoder
from slgan_mt.data.readers.segmented import MARKS, read_segmented
from slgan_mt.data.readers.shapes import span_field
from slgan_mt.data.readers.spreadsheet import with_tabs
from slgan_mt.data.readers.standoff import read_spans
from slgan_mt.data.sentence import HUB, UNKNOWN, Sentence, Source
from slgan_mt.data.splitting import UNSPACED_SCRIPT
from slgan_mt.errors import InputError

MAX_LABELS = 10_000
READERS = {"conllu": read_conllu, "conll": read_conll, "piped": read_piped, "word|tag": read_piped_tags}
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
        wanted = {*source.entity_labels, UNKNOWN} if source.entity_labels and source.kind == "ner" else set()
        count = spans = 0
        single_tokens, spaces_show_words = True, source.unit == "char" and source.kind != "ner"
        for count, (sentence, line) in enumerate(self._sentences(), 1):  # noqa: B007
            if wanted and sentence.spans:
                sentence = sentence._replace(spans=tuple(span for span in sentence.spans if span.label in wanted))
            found = sentence.spans or ()
            if sentence.spans is None:
                self._counters[UNLABELLED].add(line)
            if source.kind != "ws":
                labels.update(map(itemgetter(2), found))
            if len(labels) > MAX_LABELS:
                raise error_at(source.file, line, f"over {MAX_LABELS:,} different labels so far; check `column`")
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
        if absent := sorted(wanted - labels - {UNKNOWN}):
            notes.append(f"no entity has these of `entity_labels`: {', '.join(absent)}")
        if twins := _near_twins(labels):
            notes.append(f"labels that differ only in case, width or a final period count apart: {', '.join(twins)}")
        self.notes = [f"{source.file}: {note}" for note in self.notes + notes]

    def _empty(self) -> InputError:
        return InputError(f"{self._source.file}: is empty, or holds no sentence; check the path")

    def _sentences(self) -> Located:
        source = self._source
        if is_dataset(source.file):
            from slgan_mt.data.readers.dataset import read_dataset  # importing `datasets` takes a second

            self.layout = Layout("dataset")
            return self._from_rows(read_dataset(source.file))
        if source.format == "dataset":
            raise InputError(f"{source.file}: is no dataset's folder; write one on the hub as {HUB}OWNER/NAME:SPLIT")
        if files := brat_files(source, source.file):
            self.layout = Layout("brat")
            return read_brat(*files, source, self._counters)
        parts = read_parts(source.file, source.encoding)
        first = next(parts, "")
        parts = chain([first], parts)
        if source.format == "jsonl" or (not source.format and JSON_START.match(first)):  # it may be one long line
            self.layout = Layout("jsonl")
            return self._from_rows(json_rows(parts, source.file))
        head, lines = head_and_lines(parts, source.file)
        if not any(head):
            raise self._empty()
        self.layout = Layout(detect_format(head, source))
        if self.layout.format == "jsonl":
            return self._from_rows(json_rows((f"{line}\n" for line in lines), source.file))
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
        if field := label_studio.task_field(sample, self._source):
            sample, rows = sample_rows(label_studio.flattened(rows, field, self._source, self._counters))
        if field := field or span_field(sample, self._source):
            self.layout = self.layout._replace(column=field)
            return read_spans(sample, rows, field, self._source, self._counters)
        return self._from_records(read_tokens(sample, rows, self._source))

    def _from_records(self, records: Iterator[Record]) -> Located:
        source, decoder = self._source, Decoder(self._source)
        records = without_markup((record for record in records if any(map(str.strip, record.tokens))), source)
        if not (sample := take_sample(records)):
            return
        tagging = choose_tags(sample, source)
        spaced_out = source.unit == "char" and _texts_are_segmented(sample)
        self.notes += doubts(sample, tagging, source)
        while sample:
            tagging = tagging.revised(sample, source)
            all_tags = list(map(tagging.tags, sample))
            if not tagging.whole:
                inner_tags = (record.columns[column] for column in tagging.inner for record in sample)
                decoder.learn(set(chain(*all_tags, *inner_tags)))
            for record, tags in zip(sample, all_tags, strict=True):
                if spaced_out and _text_is_segmented(record):
                    record = record._replace(texts=())
                yield self._sentence(record, tags, tagging, decoder), record.lines[0]
            sample = take_sample(records)
        self._counters[REPAIRED] = decoder.repairs()
        scheme = None if tagging.column is None else "plain" if tagging.whole else decoder.scheme
        self.layout = self.layout._replace(column=tagging.setting, scheme=scheme)

    def _sentence(self, record: Record, tags: Sequence[str], tagging: Tagging, decoder: Decoder) -> Sentence:
        tokens = record.tokens
        text, bounds = place_tokens(tokens, record.texts, self._source.separator)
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
            runs = self._runs(record, tags, tagging, decoder)
            spans = place_spans(trimmed(runs, tokens) if has_spaces else runs, bounds)
        return Sentence(text, places, spans)

    def _runs(self, record: Record, tags: Sequence[str], tagging: Tagging, decoder: Decoder) -> list[Run]:
        runs = decoder.decode(record, tags)
        if self._source.scheme == "plain" and self.layout.format in MARKS:  # each item is a whole entity
            wanted = self._source.entity_labels
            items = [(index, index + 1, tag) for index, tag in enumerate(tags) if tag.upper() not in (OUTSIDE, UNKNOWN)]
            unknown = [run for run in runs if run[2] == UNKNOWN]
            runs = sorted({*items, *unknown, *(group for group in record.groups if group[2])})
            self._check_levels([run for run in runs if not wanted or run[2] in wanted], record)
        elif tagging.inner:
            inner = (run for column in tagging.inner for run in decoder.decode(record, record.columns[column]))
            runs = sorted({*runs, *(run for run in inner if run[2] != UNKNOWN)})
            self._check_levels(runs, record)
        return runs

    def _check_levels(self, runs: list[Run], record: Record) -> None:
        if fault := overlap_fault(as_spans(runs), "ner"):
            raise error_at(self._source.file, record.lines[0], f"counting tokens, {fault}")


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
