"""What each format means, on files small enough to check by eye."""

import csv
import io
import re
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slgan_mt
from slgan_mt.data.readers import Reader, read
from slgan_mt.data.sentence import WORD, Sentence, Source, Span
from slgan_mt.data.writers import Labelled, write
from slgan_mt.errors import InputError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


@pytest.fixture(autouse=True, scope="module")
def scratch_folder(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("readers")):
        yield


def corpus(content, kind, **options):
    Path("in.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read(Source(Path("in.txt"), kind, **options))


def texts(content, kind, **options):
    return [sentence.text for sentence in corpus(content, kind, **options).sentences]


def shown(content, kind, **options):
    """Each sentence as `word|word` or `text/LABEL|text/LABEL`, or None where it is unlabelled."""
    return [
        None if spans is None else "|".join(f"{text[a:b]}/{label}".removesuffix(f"/{WORD}") for a, b, label in spans)
        for text, _, spans in corpus(content, kind, **options).sentences
    ]


def word(index, form, upos="_", xpos="_", misc="_"):
    return f"{index}\t{form}\t_\t{upos}\t{xpos}\t_\t_\t_\t_\t{misc}\n"


THREE_COLUMNS = "我\tPRON\tO\n去\tVERB\tO\n杭州\tPROPN\tB-LOC\n西湖\tPROPN\tI-LOC\n\n下雨\tVERB\tO\n了\tPART\tO\n\n"
UNIVERSAL_NER = (
    "# sent_id = 1\n# text = 去New York\n1\t去\tO\t-\tann\n2\tNew\tB-LOC\tB-X\tann\n3\tYork\tI-LOC\tI-X\tann\n"
)
CONLL_2003 = "-DOCSTART- -X- O O\n\nEU NNP I-NP I-ORG\nsays VBZ I-VP O\n# # I-NP O\n\nAnn NNP I-NP I-PER\n"
WEIBO = "科0\tO\n技1\tO\n30\tB-X\n" + "".join(f"1{place}\tI-X\n" for place in range(1, 11)) + "\ufffd\ufffd0\tO\n"
CHINESE_CONLLU = word(1, "我", "PRON", "PN") + word(2, "喜欢", "VERB", "VV") + "\n" + word(1, "好", "ADJ", "VA") + "\n"
FRENCH_CONLLU = (
    word(1, "Près", "ADV")
    + word("2-3", "des")
    + word(2, "de", "ADP")
    + word(3, "les", "DET")
    + word("3.1", "sont", "AUX")
    + word(4, "10 000", "NUM", misc="SpaceAfter=No")
    + word(5, ".", "PUNCT")
)
PEOPLES_DAILY = "19980101-01-001-001/m  [中央/n  电台/n]nt  [/w  好/a  ]/w  [1]/m  \n\n19980101-01-001-002/m  来/v  \n"


@pytest.mark.parametrize(
    ("content", "kind", "expected"),
    [
        (THREE_COLUMNS, "ws", ["我|去|杭州|西湖", "下雨|了"]),
        (THREE_COLUMNS, "pos", ["我/PRON|去/VERB|杭州/PROPN|西湖/PROPN", "下雨/VERB|了/PART"]),
        (THREE_COLUMNS, "ner", ["杭州西湖/LOC", ""]),
        ("为{wei4}/p ［中央/n 电台/n］nt {/w a{b1}/x\n", "pos", ["为/p|中央/n|电台/n|{/w|a{b1}/x"]),
        ('"我们 , 来"\r\n""" 好 """\r\n" 好 , 来 "\r\n', "ws", ["我们|,|来", '"|好|"', '"|好|,|来|"']),
        ('"我们/r ,/w 来/v"\n', "pos", ["我们/r|,/w|来/v"]),
        (UNIVERSAL_NER, "ws", ["去|New|York"]),
        (UNIVERSAL_NER, "ner", ["New York/LOC"]),
        (CONLL_2003, "pos", ["EU/NNP|says/VBZ|#/#", "Ann/NNP"]),
        (CONLL_2003, "ner", ["EU/ORG", "Ann/PER"]),
        (WEIBO, "ws", ["科技|31111111111|\ufffd\ufffd"]),
        (WEIBO, "ner", ["31111111111/X"]),
        ("我们\n来\n\n好\n", "ws", ["我们|来", "好"]),
        ("1\t我们\n2\t来\n\n1\t好\n", "ws", ["我们|来", "好"]),
        ("我 B\n们 E\n来 S\n研 B\n究 M\n生 E\n", "ws", ["我们|来|研究生"]),
        ("我 b\n们 e\n来 s\n", "ws", ["我们|来"]),
        ("我\tB\n们\tI\n来\tB\n", "ws", ["我们|来"]),
        ("2001 B\n年 E\n", "ws", ["2001年"]),
        ("我 B-PN\n们 E-PN\n来 S-VV\n", "ws", ["我们|来"]),
        ("我 B-PN\n们 E-PN\n来 S-VV\n", "pos", ["我们/PN|来/VV"]),
        ("我 B PN O\n们 E PN O\n来 S VV O\n", "pos", ["我们/PN|来/VV"]),
        ("杭 B-NR B-LOC\n州 E-NR E-LOC\n好 S-VA O\n", "ner", ["杭州/LOC"]),
        ("杭州\tPROPN\tB-LOC\n西湖\tPROPN\tI-LOC\n", "ws", ["杭州|西湖"]),
        ("一 m\n两 m\n杯 q\n", "pos", ["一/m|两/m|杯/q"]),
        ("一 m\n两 m\n杯 q\n", "ws", ["一|两|杯"]),
        ("an\tO\nileus\tB\nrisk\tI\n", "ner", ["ileusrisk/ENTITY"]),
        ("a S-NN B_PER\nb S_NN I_PER\nc S_VV O\n", "ner", ["ab/PER"]),
        ("# id 7\tdomain=en\nAnn _ _ B-PER\nsays _ _ O\n", "ner", ["Ann/PER"]),
        ("1\tO\n2\tB-X\n", "ner", ["2/X"]),
        ("text\t_\n", "ner", [None]),
        (CHINESE_CONLLU, "ws", ["我|喜欢", "好"]),
        (CHINESE_CONLLU, "pos", ["我/PRON|喜欢/VERB", "好/ADJ"]),
        (FRENCH_CONLLU, "pos", ["Près/ADV|des/ADP+DET|10 000/NUM|./PUNCT"]),
        (word(1, "去") + word(2, "杭州", misc="NER=B-LOC|SpaceAfter=No"), "ner", ["杭州/LOC"]),
        ("我们  来 了\n好　吧\t!  \n", "ws", ["我们|来|了", "好|吧|!"]),
        ("许多　社区\n文山区　有　个\n", "ws", ["许多|社区", "文山区|有|个"]),
        ("人 人人\n人人 人\n", "ws", ["人|人人", "人人|人"]),
        ("我 爱 USA\n", "ws", ["我|爱|USA"]),
        ("a b\n", "ws", ["a|b"]),
        ("1 a b c d e f g h i\n", "ws", ["1|a|b|c|d|e|f|g|h|i"]),
        ("# 话题 #\n1/2 杯\n", "ws", ["#|话题|#", "1/2|杯"]),
        ("1/2/m  杯/q //w\n", "ws", ["1/2|杯|/"]),
        ("1/2/m  杯/q //w\n", "pos", ["1/2/m|杯/q|//w"]),
        ("a_b_NN 1/2_CD __PU ,_,\n", "pos", ["a_b/NN|1/2/CD|_/PU|,/,"]),
        ("我/b 们/e 来/s\n", "ws", ["我们|来"]),
        ("Ann/B-PER says/O\n", "ner", ["Ann/PER"]),
        (PEOPLES_DAILY, "pos", ["中央/n|电台/n|[/w|好/a|]/w|[1]/m", "来/v"]),
    ],
)
def test_layouts_are_told_from_the_file(content, kind, expected):
    assert shown(content, kind) == expected
    assert [note for note in corpus(content, kind).notes if "unlabelled" not in note] == []


@pytest.mark.parametrize("kind", ["ws", "pos", "ner"])
def test_the_sample_needs_no_settings(kind):
    path = Path(slgan_mt.__file__).parent / "sample" / "dev.conll"
    sentences, notes = read(Source(path, kind))
    assert notes == []
    assert len(sentences) == len(path.read_text(encoding="utf-8").strip().split("\n\n"))
    assert all(tuple(span[:2] for span in spans) == tokens for _, tokens, spans in sentences) == (kind != "ner")


def test_column_selects_the_tags():
    assert shown(CHINESE_CONLLU, "pos", column=5) == ["我/PN|喜欢/VV", "好/VA"]
    assert shown(CONLL_2003, "ner", column=3, unit="word") == ["EU/NP|says/VP|#/NP", "Ann/NP"]
    assert shown("cats cat NNS\nsleep sleep VBP\n", "pos", column=3) == ["cats/NNS|sleep/VBP"]


def test_column_may_be_a_name():
    assert shown(CHINESE_CONLLU, "pos", column="XPOS") == ["我/PN|喜欢/VV", "好/VA"]
    assert shown("word\tcoarse\tfine\ncats\tN\tNNS\n", "pos", column="fine") == ["cats/NNS"]


@pytest.mark.parametrize(
    ("content", "kind", "options", "layout"),
    [
        (CONLL_2003, "ner", {}, "format conll, column 4, scheme iob1"),
        (UNIVERSAL_NER, "ner", {}, "format conll, column 3, scheme iob2"),
        ("我 B\n们 E\n来 S\n", "ws", {}, "format conll, column 2, scheme bmes"),
        ("a B-X\nb L-X\nc O\n", "ner", {}, "format conll, column 2, scheme bilou"),
        (CHINESE_CONLLU, "pos", {}, "format conllu, column upos, scheme plain"),
        (PEOPLES_DAILY, "pos", {"format": "segmented"}, "format word/tag, column 2, scheme plain"),
        ("我_PN 来_VV\n", "ws", {}, "format word_tag"),
        ("我们 来 了\n", "ws", {}, "format segmented"),
    ],
)
def test_the_layout_is_reported_and_can_be_set(content, kind, options, layout):
    expected = corpus(content, kind, **options)
    reader = Reader(Source(Path("in.txt"), kind, **options))
    list(reader)
    assert str(reader.layouts["in.txt"]) == layout
    assert corpus(content, kind, **reader.layouts["in.txt"]._asdict()) == expected


def test_scheme_says_what_tags_mean_and_which_are_ill_formed():
    assert shown("Ann PER\nLee PER\nin O\nRome LOC\n", "ner", scheme="plain", unit="word") == ["Ann Lee/PER|Rome/LOC"]
    assert shown("ab\tB-X\ncd\tI-X\n", "pos", scheme="plain") == ["ab/B-X|cd/I-X"]
    assert shown("km/h and/or a/b\n", "ws", scheme="plain") == ["km/h|and/or|a/b"]
    assert corpus(CONLL_2003, "ner", scheme="iob2").notes[0].endswith("repaired: 2 (lines 3, 7)")
    assert corpus("a B-X\nb O\n", "ner", scheme="bioes").notes[0].endswith("repaired: 1 (line 2)")


@pytest.mark.parametrize(
    ("tags", "kind", "expected"),
    [
        ("B-X I-X _ _ O", "ner", "ab/X|cd/_"),
        ("O _ I-X B-X _", "ner", "bc/_|d/X|e/_"),
        ("I-X O _ I-X O", "ner", "a/X|cd/_"),
        ("S-X B-X _ E-X O", "ner", "a/X|bcd/_"),
        ("B E _ _ S", "ws", "ab|e"),
        ("B _ E B E", "ws", "de"),
        ("B I _ I B", "ws", "ab|e"),
        ("S-NN _ E-VV B-NN E-NN", "pos", "a/NN|de/NN"),
    ],
)
def test_a_span_that_runs_into_an_unlabelled_stretch_is_part_of_it(tags, kind, expected):
    content = "".join(f"{token} {tag}\n" for token, tag in zip("abcde", tags.split(), strict=True))
    assert (shown(content, kind), corpus(content, kind).notes) == ([expected], [])


def test_format_settles_what_is_ambiguous():
    assert shown("我们\n来\n", "ws", format="conll") == ["我们|来"]
    assert shown("我们\n来\n", "ws", format="segmented") == ["我们", "来"]
    assert shown("a_b/c d_e/f\n", "pos", format="word/tag") == ["a_b/c|d_e/f"]


@pytest.mark.parametrize("content", [THREE_COLUMNS, CHINESE_CONLLU, "我 喜欢\n好 的 呀\n", "我/r 喜欢/v\n"])
def test_gold_boundaries_stay_out_of_the_text(content):
    words = [sentence.split("|") for sentence in shown(content, "ws")]
    assert texts(content, "ws") == ["".join(sentence) for sentence in words]
    assert texts(content, "ws", unit="word") == [" ".join(sentence) for sentence in words]
    assert texts(content, "ws", unit="word", join="") == texts(content, "ws")


def test_raw_text_outranks_join():
    assert texts(FRENCH_CONLLU, "pos", join="") == ["Près des 10 000."]
    assert texts(FRENCH_CONLLU + "\n" + word(1, "Ah") + word(2, "bon"), "ws")[1] == "Ah bon"
    [sentence] = corpus("# text = Près  des 10\u202f000.\n" + FRENCH_CONLLU, "ws").sentences
    assert sentence.text == "Près  des 10\u202f000."
    assert sentence.tokens == ((0, 4), (6, 9), (10, 16), (16, 17))


def test_raw_text_that_the_tokens_do_not_spell_is_reported():
    sentences, notes = corpus("# text = 他喜欢\n" + CHINESE_CONLLU, "ws")
    assert sentences[0].text == "我喜欢"
    assert notes == ["in.txt: sentences whose tokens do not spell their `# text`, read without it: 1 (line 2)"]
    assert texts("# text = Loin\n" + FRENCH_CONLLU, "ws") == ["Près des 10 000."]


def test_a_text_comment_that_only_spaces_out_the_words_is_no_raw_text():
    assert texts("# text = 我 喜欢\n" + CHINESE_CONLLU, "ws") == ["我喜欢", "好"]
    assert texts("# text = 비가 온다\n" + word(1, "비가") + word(2, "온다"), "ws") == ["비가 온다"]


def test_doubtful_files_are_reported():
    assert "gives the segmentation away" in corpus(CHINESE_CONLLU * 50, "ws", join=" ").notes[0]
    assert corpus("a B-PER\nb B-Per\nc B-LOC\n", "ner").notes[0].endswith("count apart: PER, Per")
    assert "single token" in corpus("我/r\n喜欢/v\n\n" * 50, "pos").notes[0]


@pytest.mark.parametrize("separator", ["\t", " "])
@pytest.mark.parametrize(
    "token", ["#", "#tag", '"', '"a"', "NA", "_", "\u200b", "\ufeff", "a\u2028b", "a\x85b", "0", "O"]
)
def test_odd_tokens_are_tokens(token, separator):
    content = f"去 O\n\n{token} B-X\n去 O\n{token} B-Y\n".replace(" ", separator)
    assert shown(content, "ner") == ["", f"{token}/X|{token}/Y"]


@pytest.mark.parametrize("line", [" \t{}", "  {}", " {}", "\u3000\t{}", "\u3000 {}"])
def test_whitespace_is_a_token_but_never_the_edge_of_a_span(line):
    rows = [line.format("B-X"), "a I-X", line.format("I-X"), "b I-X", line.format("I-X"), line.format("B-Y"), "c O"]
    [(text, tokens, spans)] = corpus("\n".join([*rows, "d O", "e O", "f O"]), "ner").sentences
    assert text.replace("\u3000", " ") == " a b  cdef"
    assert tokens[:3] == ((1, 2), (3, 4), (6, 7))
    assert spans == (Span(1, 4, "X"),)


def test_offsets_count_code_points():
    assert corpus("😀 O\n\u200b O\n杭 B-LOC\n州 E-LOC\n", "ner").sentences == [
        Sentence("😀\u200b杭州", ((0, 1), (1, 2), (2, 3), (3, 4)), (Span(2, 4, "LOC"),))
    ]


ANY_FILE = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "crlf converted twice": lambda text: text.replace("\n", "\r\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "bom of each joined file": lambda text: text.replace("\n\n", "\n\n\ufeff"),
    "no final break": str.rstrip,
    "extra breaks": lambda text: "\n\n" + text.replace("\n\n", "\n\n\n") + "\n\n",
    "lone tabs": lambda text: text.replace("\n\n", "\n\t\n"),
    "trailing blanks": lambda text: text.replace("\n", " \t\n"),
    "indented": lambda text: "  " + text.replace("\n", "\n  "),
    "spaces for tabs": lambda text: text.replace("\t", "   "),
    "padded cells": lambda text: text.replace("\t", " \t\t "),
    "ideographic spaces": lambda text: text.replace("\t", "\u3000") if "#" not in text else text,
}


@pytest.mark.parametrize("change", ANY_FILE.values(), ids=ANY_FILE)
def test_files_as_people_save_them_equal_the_clean_file(change):
    for content, kind in [
        *((THREE_COLUMNS, kind) for kind in ("ws", "pos", "ner")),
        (UNIVERSAL_NER, "ner"),
        (CONLL_2003, "pos"),
        (CHINESE_CONLLU, "pos"),
        (PEOPLES_DAILY, "pos"),
        ("我们 来 了\n\n好 吧\n", "ws"),
        ('{"text": "去杭州", "label": [[1, 3, "LOC"]]}\n\n{"text": "好", "label": []}\n', "ner"),
    ]:
        assert corpus(change(content), kind) == corpus(content, kind)


@pytest.mark.parametrize(
    "content",
    [
        "Word\tPOS\tTag\n" + THREE_COLUMNS,
        "# exported on Monday\n" + THREE_COLUMNS,
        "# two words\n" + THREE_COLUMNS,
        THREE_COLUMNS.replace("\n\n", "\n-DOCSTART-\n"),
        THREE_COLUMNS.replace("去\t", "去 "),
        re.sub(r"\S+", r'"\g<0>"', THREE_COLUMNS),
    ],
)
@pytest.mark.parametrize("kind", ["ws", "pos", "ner"])
def test_column_files_as_people_type_them(content, kind):
    assert corpus(content, kind) == corpus(THREE_COLUMNS, kind)


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    "content", [THREE_COLUMNS + '"\tPUNCT\tO\n,\tPUNCT\tO\na;b\tX\tO\n', UNIVERSAL_NER, FRENCH_CONLLU]
)
def test_columns_saved_by_a_spreadsheet(content, delimiter):
    rows = [line.split("\t") for line in content.splitlines()]
    width = max(map(len, rows))
    csv.writer(saved := io.StringIO(), delimiter=delimiter).writerows(row + [""] * (width - len(row)) for row in rows)
    kind = "ner" if content == UNIVERSAL_NER else "pos"
    assert corpus("\ufeff" + saved.getvalue(), kind) == corpus(content, kind)


def test_a_count_of_tokens_saved_as_decimals_is_still_a_count():
    assert corpus(re.sub(r"(?m)^\d", r"\g<0>.0", UNIVERSAL_NER), "ner") == corpus(UNIVERSAL_NER, "ner")


@pytest.mark.parametrize(("encoding", "text"), [("gbk", "我们"), ("cp950", "我們"), ("utf-16", "我们")])
def test_other_encodings_need_the_setting(encoding, text):
    content = f"{text} a\nb c d\n".encode(encoding)
    assert shown(content, "ws", encoding=encoding) == [f"{text}|a", "b|c|d"]
    with pytest.raises(InputError, match=r"in.txt, line 1: not utf-8 text; set `encoding`"):
        corpus(content, "ws")


@pytest.mark.parametrize(
    ("tags", "expected", "lines"),
    [
        ("O M-X E-X", "bc/X", "1 (line 2)"),
        ("B-X M-X O", "ab/X", "1 (line 3)"),
        ("S-X E-X B-X", "a/X|b/X|c/X", "2 (lines 2, 3)"),
        ("B-X I-Y I-Y", "a/X|bc/Y", "1 (line 2)"),
        ("B-X O I-X", "a/X|c/X", "1 (line 3)"),
    ],
)
def test_ill_formed_tags_are_repaired_and_counted(tags, expected, lines):
    content = "".join(f"{token} {tag}\n" for token, tag in zip("abc", tags.split(), strict=True))
    assert shown(content, "ner") == [expected]
    assert corpus(content, "ner").notes == [f"in.txt: illegal tag transitions, repaired: {lines}"]


@pytest.mark.parametrize(
    ("content", "kind", "expected"),
    [
        ("a\t_\nb\t_\n\nc\tB-X\nd\tO\n", "ner", [None, "c/X"]),
        ("ab\t_\t_\ncd\t_\t_\n", "pos", [None]),
        ("我\t_\n们\t_\n", "ws", [None]),
        ("我 _\n\n我 B\n们 E\n", "ws", [None, "我们"]),
        (word(1, "我") + word(2, "来"), "pos", [None]),
        ("我/_ 来/_\n我/r 来/_\n", "pos", [None, "我/r"]),
        ("我 来\n我/r 来/v 了/y\n", "pos", [None, "我/r|来/v|了/y"]),
    ],
)
def test_unlabelled_sentences_have_no_spans(content, kind, expected):
    assert shown(content, kind) == expected
    assert corpus(content, kind).notes == ["in.txt: unlabelled sentences, neither trained on nor scored: 1 (line 1)"]


@pytest.mark.parametrize(
    ("content", "kind", "options", "message"),
    [
        ("", "ws", {}, "is empty"),
        ("\ufeff\r\n \n", "ner", {}, "is empty"),
        ("-DOCSTART- -X- O O\n", "ner", {}, "holds no sentence"),
        ("# text = a\n", "pos", {"format": "conllu"}, "holds no sentence"),
        (b"a O\nb O\n\xff O\n", "ner", {}, "line 3: not utf-8"),
        ("a O\n".encode("utf-16-le"), "ner", {}, "NUL character"),
        ("a O\n", "ner", {"encoding": "chinese-ish"}, "no encoding is called"),
        ("a O\nb O\nc\nd O\n", "ner", {}, "line 3: expected 2 columns"),
        ("a O\nb B-X\nc PER\n", "ner", {}, "line 3: expected O or a tag"),
        ("a O\nb B-X\nc I\n", "ner", {}, "line 3: expected O or a tag"),
        ("a B-X B-Y\nb O O\n", "ner", {}, "columns 2 and 3 could each hold the ner tags; set `column`"),
        ("cats cat NNS\nsleep sleep VBP\n", "pos", {}, "columns 2 and 3 could each"),
        (THREE_COLUMNS, "ner", {"column": 1}, "the columns with tags are: 2, 3"),
        (THREE_COLUMNS, "ner", {"column": 2}, "line 1: column 2 has 'PRON': no tag O marks"),
        (THREE_COLUMNS, "ws", {"column": 3}, "column 3 holds entity tags"),
        (THREE_COLUMNS, "ner", {"column": "ner"}, "`column` is ner, but the columns with tags are: 2, 3"),
        ("a B-X\nb E-X\n", "ner", {"scheme": "iob2"}, "line 2: expected a tag of the scheme iob2"),
        ("a O\n", "ner", {"format": "dataset"}, "hf:OWNER/NAME:SPLIT"),
        ("a O\n", "ner", {"encoding": "hex"}, "no encoding is called"),
        (UNIVERSAL_NER, "pos", {}, "no column holds parts of speech"),
        (UNIVERSAL_NER + "1\t好\tO\t-\tann\n", "ner", {}, "line 6: expected token 4"),
        (UNIVERSAL_NER * 2, "ner", {}, "line 6: a comment inside a sentence"),
        (WEIBO + "好\tO\n", "ner", {}, "line 15: '好' lacks the position"),
        ("去 O\n杭 B-LOC\n州 I-LOC\n", "ws", {}, "every token is one character"),
        ("我们 来 了\n好 吧\n", "pos", {}, "no column holds parts of speech"),
        ("a\tNN\tO\nb\t\tO\tnote\nc\tNN\tO\n", "pos", {}, "line 2: column 2 is empty"),
        ("a\tNN\tO\nNew York\t\tO\nc\tNN\tO\n", "pos", {}, "line 2: column 2 is empty"),
        ("d1 a O\nd1 b O\n\nd1 c O\nd1 d O\n\nd2 e O\nd2 f O\n", "ner", {}, "'d1' seems to number a document"),
        ("pos\ttag\tword\nNN\tO\tcat\n", "ner", {}, "the tokens are in column 3"),
        ("我们|来|了\n你|好\n不 是\n", "ws", {}, "line 3: no | parts the words"),
        *((f"{top}\n我们|来|了\n你|好\n", "ws", {}, "line 1: no | parts") for top in ("Report|||", "sep=|", "```txt")),
        ("Học_sinh Việt_Nam\nHọc_sinh Nông_thôn\n", "ws", {}, "set `underscores`"),
        ("Tôi là sinh_viên\nanh yêu em\n", "ws", {}, "set `underscores`"),
        ("他 来\n他 去 [青岛 港]ns\n", "ws", {}, "line 2: the brackets of '[青岛 港]ns' are markup"),
        ('{"annotations": [["Ann", {"entities": []}]]}', "ner", {}, "if `annotations` holds the rows"),
        ("a B-X\nb OTHER\nc OTHER\n", "ner", {}, "B-X has a prefix and OTHER has none"),
        ("a\tNN\nb\tNN\n\tNN\tnote\n", "pos", {}, "line 3: the token is empty"),
        (CHINESE_CONLLU.replace("VERB", "").replace("VV", "VV\t_"), "pos", {}, "line 2: column 4 is empty"),
        ("O\twho\nO\tis\nB-PER\tAnn\n", "ws", {}, "the tags come before the tokens"),
        ("나/NP+는/JX 학교/NNG\n" * 25, "ws", {}, "several tags each"),
        ("我们 来 了\n" * 2 + "我/r " * 5, "ws", {}, "line 3: these words have tags"),
        ("我们来了\n好吧\n", "ws", {}, "set `format`"),
        ("我/r 来/v 了\n", "ws", {}, "line 1: '了' lacks the tag"),
        ('a,O\nb,O\n",O\nc,O\n', "ner", {}, "line 3: not valid CSV"),
        ('a,O\nb,O\nc,O\n",O\n",O\n', "ner", {}, "line 4: a quote is left open"),
        (CHINESE_CONLLU, "ner", {}, "no entity tags"),
        (CHINESE_CONLLU, "pos", {"column": 11}, "5 is XPOS"),
        (CHINESE_CONLLU.replace("\n\n", "\n"), "ws", {}, "line 3: expected word 3, found 1"),
        (CHINESE_CONLLU.replace("\tVV", ""), "ws", {}, "line 2: CoNLL-U has an ID and 9 more fields, found 9"),
        (word("1-2", "du") + word(1, "de"), "ws", {}, "line 1: the sentence ends inside the range 1-2"),
    ],
)
def test_errors_name_the_file_and_the_cause(content, kind, options, message):
    with pytest.raises(InputError, match=rf"^in\.txt.*{re.escape(message)}"):
        corpus(content, kind, **options)


@pytest.mark.parametrize("name", ["absent.conll", ".", "a" * 300])
def test_a_path_that_is_no_file_is_an_input_error(tmp_path, name):
    with pytest.raises(InputError, match="cannot be read"):
        read(Source(tmp_path / name, "ws"))


SCHEMES = {"IOB1": "IIII", "IOB2": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES"}
stretches = st.lists(st.tuples(st.integers(1, 4), st.sampled_from([None, "PER", "creative-work"])), min_size=1)


@seeded
@given(stretches, st.sampled_from(list(SCHEMES)))
def test_every_scheme_gives_the_same_spans(stretches, scheme):
    begin, inside, end, single = SCHEMES[scheme]
    tags, spans = [], []
    for length, label in stretches:
        heads = [single] if length == 1 else [begin, *inside * (length - 2), end]
        if scheme == "IOB1" and tags and tags[-1][2:] == label:
            heads[0] = "B"
        if label:
            spans.append(Span(len(tags), len(tags) + length, label))
        tags += [f"{head}-{label}" if label else "O" for head in heads]
    [sentence], notes = corpus("".join(f"山\t{tag}\n" for tag in tags), "ner")
    assert (sentence.spans, notes) == (tuple(spans), [])


@pytest.mark.parametrize(
    ("content", "kind", "options", "message"),
    [
        ("我去杭州\tO O B-LOC I-LOC\n张三\tB-PER I-PER\n", "ner", {}, "a row holds a whole sentence"),
        ("Ann loves Rome\tNNP VBZ NNP\nBob is here\tNNP VBZ RB\n", "pos", {}, "a row holds a whole sentence"),
        ("1\t我们 来 了\n2\t天气 很 好\n", "ws", {}, "a row holds a whole sentence"),
        ("Ann\tB-PER\nloves\t\nit\t\n", "ner", {}, "line 2: .* fill each empty cell"),
        ("Ann PER-B\nLee PER-I\nis O\n", "ner", {"scheme": "plain"}, "line 1: .* prefix last; write B-PER"),
        ("Ann PER\nLee PER\nis O\n", "ner", {}, "set `scheme` to plain"),
        (THREE_COLUMNS, "pos", {"column": 3}, "holds entity tags, not parts of speech"),
        ("我们#PN 来#VV 了#AS\n" * 20 + "好#VA\n" * 9, "ws", {}, "'我们#PN' have a tag after another mark"),
        ("我们／r 来／v 了／u\n好／a\n" * 20, "ws", {}, "have a tag after another mark"),
        ("我们/ 来/ 了\n好\n" * 20, "ws", {}, "are parted by a mark"),
        ("我们/r|来/v|了/u\n" * 20, "ws", {}, "words that have tags are parted by"),
        ("<PER>Ann</PER> loves it\nit rains\n", "ws", {}, "marked inline"),
        ("{{PER:阿梅}}去了\n好\n", "ws", {"format": "segmented"}, "marked inline"),
        ("sail O\n##s O\nsleep O\n##ing O\n", "ner", {}, "word pieces"),
        ("我们/来/了\n" * 50, "ws", {}, "are parted by a mark"),
        ("今天天气很好。\n我用 iPhone 打电话。\n" * 20, "ws", {}, "as in raw text"),
        ("<S ID=1>\n上海_NR 浦东_NR 开发_NN 与_CC\n</S>\n", "ws", {}, "line 3: </S> is markup"),
    ],
)
def test_what_only_looks_like_a_format_is_refused_by_its_cause(content, kind, options, message):
    with pytest.raises(InputError, match=message):
        corpus(content, kind, **options)


@pytest.mark.parametrize(
    ("content", "kind", "options", "expected"),
    [
        ("词\t词性\n杭州\tNR\n好\tVA\n", "pos", {}, "杭州/NR|好/VA"),
        ("Token\tPOS-Tag\nAnn\tNNP\nis\tVBZ\n", "pos", {}, "Ann/NNP|is/VBZ"),
        ("杭\tB-LOC\n州\tI- LOC\n", "ner", {}, "杭州/LOC"),
        ("去/o 北京/ns 的/o 张三/nr\n", "ner", {"scheme": "plain"}, "北京/ns|张三/nr"),
        ("[中央/n 电台/n]/nt 。/w\n", "pos", {}, "中央/n|电台/n|。/w"),
        ("a/ b\n", "ws", {"scheme": "plain"}, "a/|b"),
    ],
)
def test_habits_of_writing_do_not_become_words_or_labels(content, kind, options, expected):
    assert shown(content, kind, **options) == [expected]


GERMEVAL = (
    "#\thttp://example.org/a\t[2009-10-17]\t\n1\tDer\tO\tO\n2\tFC\tB-ORG\tO\n3\tKiel\tI-ORG\tB-LOC\n4\tsiegt\tO\tO\n\n"
    "#\thttp://example.org/b\t[2009-10-18]\tx\n1\tMira\tB-PER\tO\n2\tlacht\tO\tO\n"
)
HIPE = (
    "TOKEN\tNE-COARSE-LIT\tNE-FINE-LIT\tNE-NESTED\tNEL-LIT\tMISC\n# hipe2022:document_id = a\n"
    "Kiel\tB-org\tB-org.ent\tB-loc\tQ1\t_\n# segment_iiif_link = _\n"
    "Bank\tI-org\tI-org.ent\tO\tQ1\t_\nsinkt\tO\tO\tO\t_\t_\n"
)
TWO_SENTENCES = ["Ann/PER", "Rome/LOC"]


@pytest.mark.parametrize(
    ("content", "kind", "options", "expected"),
    [
        (GERMEVAL, "ner", {}, ["FC Kiel/ORG|Kiel/LOC", "Mira/PER"]),
        (GERMEVAL, "ner", {"column": "3+4"}, ["FC Kiel/ORG|Kiel/LOC", "Mira/PER"]),
        (GERMEVAL, "ner", {"column": 3}, ["FC Kiel/ORG", "Mira/PER"]),
        (f"{HIPE}\n{HIPE}", "ner", {"column": 3}, ["Kiel Bank/org.ent"] * 2),
        (HIPE, "ner", {"column": "NE-COARSE-LIT+NE-NESTED"}, ["Kiel/loc|Kiel Bank/org"]),
        ("1,Ann,B-PER\n1,says,O\n1,so,O\n2,in,O\n2,Rome,B-LOC\n", "ner", {}, TWO_SENTENCES),
        (
            "Sentence #,Word,Tag\nSentence: 1,Ann,B-PER\n,,\n,is,O\n,so,O\n,far,O\nSentence: 2,Rome,B-LOC",
            "ner",
            {},
            TWO_SENTENCES,
        ),
        ("sentence_id,words,labels\n0,Ann,B-PER\n1,Rome,B-LOC\n", "ner", {}, TWO_SENTENCES),
        ("words,labels,sentence_id\nAnn,B-PER,0\nis,O,0\nRome,B-LOC,1\n", "ner", {}, TWO_SENTENCES),
        ("s1 1 Ann B-PER\ns1 2 is O\ns1 3 so O\ns2 1 in O\ns2 2 Rome B-LOC\n", "ner", {}, TWO_SENTENCES),
        ("Ann 1\nis 0\n\nRome 2\nis 0\n", "ner", {"tag_names": ("O", "B-PER", "B-LOC")}, TWO_SENTENCES),
        ("Ann B-PER\nis B-X\n\nRome B-LOC\n", "ner", {"entity_labels": ("PER", "LOC")}, TWO_SENTENCES),
        (
            "Mira|NNP|B-PER ||SYM|O\nOslo|NNP|B-LOC is|VBZ|O\n" * 6,
            "pos",
            {"format": "word|tag"},
            ["Mira/NNP||/SYM", "Oslo/NNP|is/VBZ"] * 6,
        ),
        ("我们 | 来 | 了\n好\n", "ws", {}, ["我们|来|了", "好"]),
        ("<NE>สมชาย ใจดี</NE>|กิน| |iPhone|\nฝน|ตก|\n", "ws", {}, ["สมชาย ใจดี|กิน|iPhone", "ฝน|ตก"]),
        ("Hà_Nội B-LOC\nmưa O\n", "ner", {"underscores": "space"}, ["Hà Nội/LOC"]),
        ("Hà_Nội/Np mưa/V _/CH\n", "pos", {"underscores": "keep"}, ["Hà_Nội/Np|mưa/V|_/CH"]),
        (
            "[[青岛/ns 港/n]/ns 管理处/n]nt 招/v\n",
            "ner",
            {"scheme": "plain", "entity_labels": ("ns", "nt"), "join": ""},
            ["青岛/ns|青岛港/ns|青岛港管理处/nt"],
        ),
    ],
)
def test_layouts_of_public_corpora(content, kind, options, expected):
    assert shown(content, kind, unit="word", **options) == expected


@pytest.mark.parametrize("second", ["B-PER I-PER O", "B-per.ind I-per.ind O", "O B-LOC B-LOC"])
def test_a_second_column_of_predictions_or_finer_labels_is_no_nested_level(second):
    content = "".join(
        f"a {gold} {other}\n" for gold, other in zip(["B-PER", "I-PER", "O"], second.split(), strict=True)
    )
    with pytest.raises(InputError, match="set `column`"):
        corpus(content, "ner")


@pytest.mark.parametrize(
    "tags",
    ["B-PER I-PER PER O", "PER-B PER-I O O", "BPER IPER O O", "B.PER I.PER O O", "PER 0 0 0", "1 2 0 0", "NN VB DT NN"],
)
def test_plain_is_neither_advised_nor_accepted_where_it_would_give_wrong_entities(tags):
    content = "".join(f"word\t{tag}\n" for tag in tags.split())
    for scheme in (None, "plain"):
        with pytest.raises(InputError) as refusal:
            corpus(content, "ner", scheme=scheme)
        assert "set `scheme` to plain" not in str(refusal.value)


def test_missing_spaces_sentence_breaks_and_o_tags_are_reported():
    sentence = "Ann\tB-PER\nloves\tO\n"
    assert "joined without spaces" in corpus(f"{sentence}\n" * 50, "ner").notes[0]
    assert not corpus(f"{sentence}\n" * 50, "ner", unit="word").notes + corpus(THREE_COLUMNS * 50, "ner").notes
    assert "1000 tokens are one sentence" in corpus(sentence * 500, "ner", unit="word").notes[0]
    assert "no token has the tag O" in corpus("杭\tB-NR\n州\tE-NR\n\n" * 50, "ner").notes[0]


tagged_words = st.tuples(st.text('山川😀a1/_#"[],\u200b', min_size=1, max_size=3), st.sampled_from(["NN", "VV", "PU"]))


@seeded
@given(st.lists(st.lists(tagged_words, min_size=1, max_size=5), min_size=1, max_size=3))
def test_every_format_gives_the_same_words_and_tags(sentences):
    writers = [
        lambda words: "".join(word(index, *pair) for index, pair in enumerate(words, 1)),
        lambda words: "".join(f"{form}\t{tag}\tO\n" for form, tag in words),
        lambda words: " ".join(map("/".join, words)),
        lambda words: " ".join(map("_".join, words)),
    ]
    for as_line in writers:
        assert shown("\n".join(map(as_line, sentences)), "pos") == ["|".join(map("/".join, s)) for s in sentences]


pieces = [
    "\n",
    "\n",
    "\t",
    " ",
    "\u3000",
    "山",
    "1",
    "0",
    "#",
    "_",
    "/",
    "|",
    "O",
    "B",
    "E-X",
    "# text = ",
    word(1, " "),
]


@settings(seeded, max_examples=600)
@given(
    st.lists(st.sampled_from(pieces), max_size=12).map("".join),
    st.sampled_from(["ws", "pos", "ner"]),
    st.sampled_from(
        [None, None, "conll", "conllu", "csv", "segmented", "word/tag", "word_tag", "word|tag", "piped", "jsonl"]
    ),
    st.sampled_from([None, None, 2, "O"]),
    st.sampled_from([None, None, "iob1", "plain"]),
)
def test_any_file_gives_sound_sentences_or_an_input_error(content, kind, file_format, column, scheme):
    try:
        sentences = corpus(content, kind, format=file_format, column=column, scheme=scheme).sentences
    except InputError as error:
        assert str(error).startswith("in.txt")
        return
    for text, tokens, spans in sentences:
        assert "".join(text.split()) == "".join("".join(text[start:end] for start, end in tokens).split())
        edges = [edge for span in spans or () for edge in span[:2]]
        assert edges == sorted(edges)
        assert all(text[start:end] == text[start:end].strip() != "" for start, end, *_ in (*tokens, *(spans or ())))


def test_a_written_line_keeps_quotes_that_look_like_a_spreadsheets():
    record = Labelled('"a,b"', [Span(0, 2, WORD), Span(2, 3, WORD), Span(3, 5, WORD)], [])
    assert shown("".join(write([record], "segmented", {"ws"})), "ws") == ['"a|,|b"']
