"""From tags to spans that count tokens, in IOB1, IOB2, BIOES, BILOU and BMES alike.

One rule reads them all, and repairs what is ill-formed as conlleval does: a tag that cannot continue the open span
starts one, and a span ends before the first tag that does not continue it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import filterfalse, groupby

from slgan_mt.data.readers.corpus import LineCounter, Record, Run, error_at, share
from slgan_mt.data.sentence import UNKNOWN, WORD, Scheme, Source

Part = tuple[str, str]  # the head of a tag, and its label

TAG = re.compile(r"O|([BIMESLU])(?:[-_]\s*(.+))?", re.IGNORECASE)
SUFFIXED = re.compile(r"(.+)[-_]([BI])")  # PER-B
AFFIXED = re.compile(rf"[BI]([-_].+)?|{SUFFIXED.pattern}")  # no label of the plain scheme
ENTITY_TAG = re.compile(r"O|[BIMESLU][-_].+")  # those of the tags that no word is mistaken for
# The heads of a span's first, middle and last token, and of its only one.
HEADS: dict[Scheme, str] = {"iob1": "IIII", "iob2": "BIIB", "bioes": "BIES", "bilou": "BILU", "bmes": "BMES"}
OUTSIDE = "O"
SYNONYMS = {"L": "E", "U": "S"}
UNTYPED_ENTITY = "ENTITY"  # the label of bare B and I tags
BARE = "-"  # in place of a head, in the plain scheme
NO_SPAN: Part = (OUTSIDE, "")


@lru_cache(maxsize=1024)
def split_tag(tag: str) -> Part | None:
    """The head (B, I, M, E, S or O) and the label, which may be empty. None for anything else."""
    if not (match := TAG.fullmatch(tag)):
        return None
    head = (match[1] or OUTSIDE).upper()
    return SYNONYMS.get(head, head), match[2] or ""


def why_not_plain(tags: Sequence[str], source: Source) -> str | None:
    """Why reading these as entity tags without prefixes would give wrong entities, and what to do."""
    counts = Counter(tag for tag in tags if tag != UNKNOWN)
    if "0" in counts and not all(map(str.isdecimal, counts)):
        return "the digit 0 stands for the letter O; replace it"
    if counts and all(map(str.isdecimal, counts)):
        return "the tags are numbers; set `tag_names` to their names in order, such as O,B-PER,I-PER"
    for tag in counts:
        if suffixed := SUFFIXED.fullmatch(tag):
            return suffixed.expand(r"\g<0> has its prefix last; write \2-\1")
        if AFFIXED.fullmatch(tag):
            bare = next((other for other, _ in counts.most_common() if not TAG.fullmatch(other)), None)
            if bare is None:
                return f"{tag} has a prefix; leave `scheme` unset"
            return f"{tag} has a prefix and {bare} has none; write O outside entities, and a prefix inside them"
        if tag[0] in "Bb" and len(tag) > 2 and counts.keys() & {"I" + tag[1:], "i" + tag[1:]}:
            return f"{tag} seems to have a prefix; write a hyphen between each prefix and its label, as in B-PER"
    # Some sets of parts of speech have a rare tag `o`.
    if counts and not source.entity_labels and share(tag.upper() == OUTSIDE for tag in counts.elements()) < 0.05:
        common = ", ".join(tag for tag, _ in counts.most_common(5))
        return (
            f"no tag O marks what is outside entities, so every tag ({common}) would be an entity; "
            "if some are, list them in `entity_labels`" + ", with `scheme` set to plain" * (source.scheme != "plain")
        )
    return None


class Decoder:
    """Reads the sentences of one file, and remembers the lines that its scheme turns out to forbid."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._parts: dict[str, Part] = {UNKNOWN: NO_SPAN}
        self._heads: set[str] = set()  # as the file writes them
        self._untyped: bool | None = None
        self._marks_ends = source.scheme in ("bioes", "bilou", "bmes")
        self._unopened = LineCounter()  # spans that start with I, M or E
        self._unclosed = LineCounter()  # other spans that end without E
        self._free_begins = LineCounter()  # B tags that IOB1 would have written as I

    @property
    def scheme(self) -> Scheme:
        if self._source.scheme:
            return self._source.scheme
        if "M" in self._heads or (self._marks_ends and self._source.kind != "ner" and "I" not in self._heads):
            return "bmes"
        if self._heads & set("LUES"):
            return "bilou" if self._heads & set("LU") else "bioes"
        return "iob1" if self._unopened.count > self._free_begins.count else "iob2"

    def repairs(self) -> LineCounter:
        if self._marks_ends:
            return self._unopened + self._unclosed
        if self.scheme == "iob1":
            return self._free_begins if self._source.scheme else LineCounter()
        return self._unopened

    def learn(self, tags: set[str]) -> None:
        """Meet the tags of the next sentences. Those that make no sense are refused where they stand."""
        kind, scheme, tags = self._source.kind, self._source.scheme, tags - self._parts.keys()
        if scheme == "plain":
            labels = filterfalse(AFFIXED.fullmatch, tags)
            self._parts |= {tag: NO_SPAN if tag.upper() == OUTSIDE else (BARE, tag) for tag in labels}
            return
        allowed = "OB" + (HEADS[scheme] if scheme else "IMESLU")
        parts = {tag: part for tag in tags if (part := split_tag(tag)) and tag[0].upper() in allowed}
        if self._untyped is None and set(parts.values()) - {NO_SPAN}:
            self._untyped = kind == "ner" and not any(label for _, label in parts.values())
        for tag, (head, label) in parts.items():
            if kind == "ws":
                self._parts[tag] = ("S" if head == OUTSIDE else head, WORD)
            elif head == OUTSIDE:
                self._parts[tag] = NO_SPAN
            elif bool(label) != self._untyped:
                self._parts[tag] = (head, label or UNTYPED_ENTITY)
            self._heads.add(tag[0].upper())
            self._marks_ends |= head in "ME"

    def decode(self, record: Record, tags: Sequence[str]) -> list[Run]:
        if self._source.kind == "ner" and tags.count(OUTSIDE) == len(tags):
            return []
        try:
            parts = list(map(self._parts.__getitem__, tags))
        except KeyError:
            parts = [self._parts.get(tag) or self._refuse(record, index, tag) for index, tag in enumerate(tags)]
        if UNKNOWN not in tags:
            return self._runs(parts, record.lines)
        unknown = self._unknown(tags, parts)
        runs = self._runs([NO_SPAN if gap else part for part, gap in zip(parts, unknown, strict=True)], record.lines)
        if self._source.kind == "ner":
            stretches = [list(group) for gap, group in groupby(range(len(tags)), unknown.__getitem__) if gap]
            runs += [(stretch[0], stretch[-1] + 1, UNKNOWN) for stretch in stretches]
        return sorted(runs)

    def _runs(self, parts: list[Part], lines: Sequence[int]) -> list[Run]:
        runs, start, open_label = [], 0, None
        for index, part in enumerate([*parts, NO_SPAN]):
            if part is NO_SPAN and open_label is None:
                continue
            head, label = part
            if label != open_label or head in "BS":
                if open_label is not None:
                    runs.append((start, index, open_label))
                if head in "IME":
                    self._unopened.add(lines[index])
                elif open_label is not None and self._marks_ends:
                    self._unclosed.add(lines[min(index, len(parts) - 1)])
                if head == "B" and label != open_label and not self._marks_ends:
                    self._free_begins.add(lines[index])
                start, open_label = index, label or None
            if head in "ES":
                runs.append((start, index + 1, label))
                open_label = None
        return runs

    def _unknown(self, tags: Sequence[str], parts: list[Part]) -> list[bool]:
        """The unlabelled tokens, and those of any span that by its tags starts or ends among them."""
        unknown = [tag == UNKNOWN for tag in tags]
        continuing, unfinished = "ME" + "I" * (self.scheme != "iob1"), "BIM" * self._marks_ends
        for index in range(1, len(tags)):
            unknown[index] |= unknown[index - 1] and parts[index][0] in continuing
        for index in reversed(range(len(tags) - 1)):
            unknown[index] |= unknown[index + 1] and parts[index][0] in unfinished
        return unknown

    def _refuse(self, record: Record, index: int, tag: str) -> Part:
        if record.tokens[index].isspace():
            return NO_SPAN
        source, advice = self._source, "fix the tag, or set `column`"
        if suffixed := SUFFIXED.fullmatch(tag):
            expected, advice = suffixed.expand(r"\2-\1"), "put the prefix of each tag before its label"
        elif tag == "0" and source.kind == "ner":
            expected, advice = "the letter O", "replace the digit 0 with it"
        elif source.scheme:
            expected, advice = f"a tag of the scheme {source.scheme}", f"{advice} or `scheme`"
        elif source.kind == "ws":
            expected = "B, M, E or S"
        else:
            expected = "O or a tag such as B-X, I-X, M-X, E-X or S-X"
        raise error_at(source.file, record.lines[index], f"expected {expected}, found {tag!r}; {advice}")
