"""One HTML page, with no script and nothing to fetch, that draws words and entities on texts."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, Template

from slgan_mt.data.sentence import levels
from slgan_mt.tagging.results import Result

DOUBTFUL = 0.8  # a lower score is marked


class Mark(NamedTuple):
    start: int
    end: int
    label: str | None
    score: float | None = None
    wrong: bool = False


class Line(NamedTuple):
    """Marks are in order and disjoint within each layer."""

    name: str
    text: str
    words: Sequence[Mark]
    entities: Sequence[Mark]


def result_page(results: Iterable[Result], notes: Sequence[str] = ()) -> Iterator[str]:
    return page("Tagged text", map(result_lines, results), notes)


def form_page(result: Result, notes: Sequence[str] = ()) -> Iterator[str]:
    """With a form that holds the text and posts it back, and a paragraph for each sentence."""
    lines = result_lines(result)
    sentences = ([_part(line, each["start"], each["end"]) for line in lines] for each in result["sentences"])
    paragraphs = ([first, *(line for line in inner if line.entities)] for first, *inner in sentences)
    return page("Tag a text", paragraphs, notes, form=result["text"])


def result_lines(result: Result) -> list[Line]:
    """Entities inside others are drawn on further lines."""
    words = [Mark(word["start"], word["end"], word["pos"], word["score"]) for word in result["words"]]
    entities = [Mark(each["start"], each["end"], each["label"], each["score"]) for each in result["entities"]]
    return lines_of("", result["text"], words, entities)


def lines_of(name: str, text: str, words: Sequence[Mark], entities: Sequence[Mark]) -> list[Line]:
    outer, *inner = levels(entities) or [[]]  # type: ignore[arg-type]
    return [Line(name, text, words, outer), *(Line(name, text, [], level) for level in inner)]  # type: ignore[arg-type]


def page(
    title: str, paragraphs: Iterable[Sequence[Line]], notes: Sequence[str] = (), form: str | None = None
) -> Iterator[str]:
    """The page in pieces, a paragraph at a time."""
    return _template().generate(title=title, paragraphs=paragraphs, notes=notes, form=form)


@cache
def _template() -> Template:
    environment = Environment(loader=PackageLoader("slgan_mt.tagging", "."), autoescape=True)
    return environment.get_template("page.html", globals={"cover": _cover, "doubtful": DOUBTFUL})


def _part(line: Line, start: int, end: int) -> Line:
    def moved(marks: Sequence[Mark]) -> list[Mark]:
        covered = _cover(marks, start, end)
        return [mark._replace(start=first - start, end=after - start) for first, after, mark in covered if mark]

    return Line(line.name, line.text[start:end], moved(line.words), moved(line.entities))


def _cover(marks: Sequence[Mark], start: int, end: int) -> Iterator[tuple[int, int, Mark | None]]:
    """From `start` to `end`: the part of each mark that lies there, and the gaps between."""
    first = bisect_right(marks, start, key=lambda mark: mark.end)
    for mark in marks[first : bisect_left(marks, end, key=lambda mark: mark.start)]:
        if start < mark.start:
            yield start, mark.start, None
        yield max(start, mark.start), (start := min(end, mark.end)), mark
    if start < end:
        yield start, end, None
