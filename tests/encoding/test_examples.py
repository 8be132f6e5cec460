"""From sentences to units, pieces, tags and batches."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from slgan_mt.data.readers import read
from slgan_mt.data.sentence import UNKNOWN, WORD, Sentence, Source, Span
from slgan_mt.encoding.batch import Shape, pack
from slgan_mt.encoding.budgets import balance
from slgan_mt.encoding.examples import View, build_examples
from slgan_mt.encoding.tags import Spans, TagSet
from slgan_mt.encoding.units import split_units
from slgan_mt.model.pretrained import Pretrained

from tiny import draw_epoch

WS = TagSet("ws", "char", [WORD])
# Whatever joins or parts clusters: line ends, flags, emoji, marks, conjuncts, jamo, a prefix and half a surrogate pair.
TRICKY = st.lists(st.sampled_from("a1' 山\r\n\u3000🇨🇳👩\u200d\ufe0f\u0301क्षि\u1100\u1161\u11a8가각\u0600\ud800")).map(
    "".join
)
quick = settings(derandomize=True, deadline=None, max_examples=60)


@pytest.fixture(scope="module")
def tokenizer(encoder):
    return Pretrained(str(encoder)).tokenizer(16)


def spelled(tokenizer, text):
    return [tokenizer.backend.id_to_token(piece) for piece in tokenizer(split_units(text, "char")).ids[1:-1]]


def segmented(words):
    bounds = tuple(pairwise(accumulate(map(len, words), initial=0)))
    return Sentence("".join(words), bounds, tuple(Span(*each, WORD) for each in bounds))


@pytest.mark.parametrize("template", ["{}", "conll", "conllu"])
def test_the_encoders_input_holds_no_gold_word_boundaries(tokenizer, tmp_path, template):
    def file(words):
        rows = [f"{index}\t{word}\t_\tX\t_\t_\t0\tdep\t_\t_" for index, word in enumerate(words, 1)]
        return {
            "{}": " ".join(words),
            "conll": "\n".join(f"{word}\tNN\tO" for word in words),
            "conllu": "\n".join(rows),
        }[template]

    raw = build_examples([View([Sentence("我用ipad12在北京", (), None)], WS, "text")], "char", tokenizer)[0]
    golds = []
    for words in (["我", "用", "ipad", "12", "在", "北京"], ["我用", "ip", "ad1", "2在北", "京"]):
        (tmp_path / "data").write_text(file(words) + "\n", encoding="utf-8")
        (example,) = build_examples(
            [View(read(Source(tmp_path / "data", "ws")).sentences, WS, "labels")], "char", tokenizer
        )
        assert example.pieces.ids.tolist() == raw.pieces.ids.tolist()
        assert example.pieces.rows.tolist() == raw.pieces.rows.tolist()
        assert example.targets[0].given.tolist() == raw.targets[0].given.tolist()
        golds.append(example.targets[0].gold.tolist())
    assert golds[0] != golds[1]


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("我用iPad", ["我", "用", "i", "##p", "##a", "##d"]),
        ("ＡＢ１ 2", ["a", "##b", "##1", "2"]),
        ("\u1109\u1165\u110b\u116e\u11af", ["서", "##울"]),
        ("“水”", ['"', "水", '"']),
        ("去\u200b杭😀州", ["去", "[UNK]", "杭", "[UNK]", "州"]),
        ("前[SEP]后", ["前", "[", "s", "##e", "##p", "]", "后"]),
    ],
)
def test_each_character_gets_a_known_piece_where_one_exists(tokenizer, text, pieces):
    assert spelled(tokenizer, text) == pieces


def test_a_control_token_as_a_word_is_ordinary_text(tokenizer):
    assert (
        tokenizer(split_units("[SEP]", "word", [(0, 5)])).ids.tolist().count(tokenizer.backend.token_to_id("[SEP]"))
        == 1
    )


def test_the_word_splitter():
    text = "We're in the U.S., can't pay $1,000.50 to O'Brien's well-known café (https://a.b/c)."
    expected = "We 're in the U.S. , ca n't pay $ 1,000.50 to O'Brien 's well-known café ( https://a.b/c ) ."
    assert " ".join(split_units(text, "word").texts) == expected


@quick
@given(st.text(), st.sampled_from(["char", "word"]))
def test_units_cover_all_but_whitespace(text, unit):
    units = split_units(text, unit)
    assert units.texts == [text[start:end] for start, end in zip(units.starts, units.ends, strict=True)]
    assert "".join("".join(units.texts).split()) == "".join(text.split())


@settings(quick, max_examples=300)
@given(TRICKY)
def test_characters_are_unicodes_grapheme_clusters(text):
    assert split_units(text, "char").texts == [each for each in regex.findall(r"\X", text) if not each.isspace()]


def test_every_character_clings_where_unicode_says_so():
    characters = [chr(point) for point in range(2**16)]
    for text in ("".join(f"{each}{each}가{each}क{each}क" for each in characters), "🇨" * 301):
        assert split_units(text, "char").texts == [each for each in regex.findall(r"\X", text) if not each.isspace()]


@quick
@given(st.lists(TRICKY, max_size=6), st.sampled_from(["char", "word"]))
def test_texts_are_encoded_together_as_they_are_alone(tokenizer, texts, unit):
    examples = build_examples([View([Sentence(text, (), None) for text in texts], WS, "text")], unit, tokenizer)
    alone = [units for text in texts if len((units := split_units(text, unit)).starts)]
    for example, units in zip(examples, alone, strict=True):
        assert example.units.texts == units.texts and example.targets[0].given.tolist() == WS.from_text(units).tolist()
        assert all(map(np.array_equal, example.pieces, tokenizer(units)))


def test_threads_may_share_a_tokenizer(encoder, tokenizer):
    shared = Pretrained(str(encoder)).tokenizer(16)
    texts = [split_units(f"ab{number}山{chr(0x4E00 + number)}" * 20, "char") for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert [each.ids.tolist() for each in pool.map(shared, texts)] == [
            tokenizer(each).ids.tolist() for each in texts
        ]


@quick
@given(st.text("山水天地人", min_size=1, max_size=90))
def test_windows_cover_every_unit_with_context(tokenizer, text):
    pieces = tokenizer(split_units(text, "char"))
    assert "".join(map(tokenizer.backend.id_to_token, pieces.ids[pieces.rows])) == text
    assert max(pieces.windows) <= 16 and sum(pieces.windows) == len(pieces.ids)
    for shift in (-1, 1):  # no unit is read at a cut
        assert (
            "".join(map(tokenizer.backend.id_to_token, pieces.ids[pieces.rows[1:-1] + shift]))
            == text[1 + shift :][: max(0, len(text) - 2)]
        )


@quick
@given(
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from(["A", "b-c", None])), min_size=1),
    st.sampled_from(["pos", "ner"]),
)
def test_spans_become_a_legal_path_and_come_back(parts, kind):
    sentence = segmented(["山" * size for size, _ in parts])
    labels = [label or (None if kind == "ner" else "A") for _, label in parts]
    spans = [Span(*bounds, label) for bounds, label in zip(sentence.tokens, labels, strict=True) if label]
    tags, units = TagSet(kind, "char", ["A", "b-c"]), split_units(sentence.text, "char")
    path = tags.from_spans(units, Spans.of(spans))
    assert tags.to_spans(units, path) == spans
    assert tags.legal()[[-2, *path[:-1], -1], [*path, path[-1]]].all()
    assert tags.allowed()[tags.from_words(units, Spans.of(spans)), path].all()


def test_whitespace_ends_a_word_but_not_an_entity():
    units, ner = split_units("型7 2升", "char"), TagSet("ner", "char", ["X"])
    words = [Span(0, 1, WORD), Span(1, 4, WORD), Span(4, 5, WORD)]
    assert WS.from_spans(units, Spans.of(words)).tolist() == [3, WS.anything, WS.opening, 3]
    assert ner.to_spans(units, ner.from_spans(units, Spans.of([Span(1, 4, "X")]))) == [Span(1, 4, "X")]


def test_a_span_that_cuts_a_cluster_is_unlabelled():
    spans = [Span(0, 1, WORD), Span(1, 2, WORD), Span(2, 3, WORD)]
    assert WS.from_spans(split_units("e\u0301山", "char"), Spans.of(spans)).tolist() == [WS.opening, 3]


def test_a_stretch_of_unknown_label_allows_any_tag():
    units, ner = split_units("山水天地", "char"), TagSet("ner", "char", ["X"])
    spans = Spans.of([Span(0, 1, "X"), Span(1, 3, UNKNOWN)])
    assert ner.from_spans(units, spans).tolist() == [3, ner.anything, ner.anything, 4]
    assert not ner.forbidden(units, spans).any()


def test_shared_sentences_merge_and_repeats_stay(tokenizer):
    first, second = segmented(["山", "水"]), segmented(["天地"])
    views = [View([first, segmented(["山水"])], WS, "labels"), View([second, first], WS, "labels")]
    examples = build_examples(views, "char", tokenizer)
    assert [{view: target.sentence for view, target in each.targets.items()} for each in examples] == [
        {0: 0, 1: 1},
        {0: 1},
        {1: 0},
    ]


@pytest.fixture(scope="module")
def uneven(tokenizer):
    sentences = [segmented([f"{number}", "山" * (number % 23 + 1)]) for number in range(1000)]
    return build_examples([View(sentences[:900], WS, "labels"), View(sentences[900:], WS, "labels")], "char", tokenizer)


@pytest.mark.parametrize(("temperature", "small_task"), [(1, 100), (2, 250), (1e9, 500)])
def test_temperature_sets_each_tasks_share(uneven, temperature, small_task):
    epoch = draw_epoch(uneven, temperature, seed=0, epoch=0)
    assert len(epoch) == 1000 and sum(1 in example.targets for example in epoch) == pytest.approx(small_task, abs=20)
    assert max(Counter(id(example) for example in epoch if 0 in example.targets).values()) == 1
    assert list(map(id, epoch)) != list(map(id, draw_epoch(uneven, temperature, seed=0, epoch=1)))


@pytest.mark.parametrize("size", [0, 1, 7, 64, 300])
def test_a_fixed_shape_holds_its_batch_and_ranks_get_equal_loads(uneven, size):
    examples = draw_epoch(uneven, 1, 0, 0)[:size]
    shape = Shape.fitting(examples)
    batch = pack(examples, [WS, WS], shape=shape)
    for sequences in (batch.windows, *(task.sentences for task in batch.tasks)):
        assert (sequences.offsets[-1], len(sequences.lengths)) == shape[:2] and max(sequences.lengths) <= shape.longest
    loads = [sum(len(example.pieces.ids) for example in share) for share in balance(examples, 4)]
    assert np.ptp(loads) <= max((len(example.pieces.ids) for example in examples), default=0)
