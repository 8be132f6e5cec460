import json
import random

import pytest
from seqeval.metrics import classification_report
from typer.testing import CliRunner

from slgan_mt.cli import app
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import WORD, Sentence, Source, Span
from slgan_mt.errors import InputError
from slgan_mt.evaluation.scoring import score, score_files, vocabulary


@pytest.fixture
def compare(tmp_path):
    def compare(kind, *contents):
        sources = [Source(tmp_path / name, kind) for name in ("gold", "predicted", "train")[: len(contents)]]
        for source, content in zip(sources, contents, strict=True):
            source.path.write_text(content, encoding="utf-8")
        return score_files(*sources)

    return compare


def test_words_match_by_position(compare):
    expected = {"precision": 0, "recall": 0, "f1": 0, "gold": 2, "predicted": 2, "correct": 0}
    assert compare("ws", "人 人人\n", "人人 人\n") == expected


@pytest.mark.parametrize("train", ["我们 来\n来 了 吧\n", "我们\n来\n了\n", "我们/r 来/v\n", "我\tB\n们\tE\n来\tS\n"])
def test_r_oov_is_the_recall_of_words_outside_training(compare, train):
    assert compare("ws", "我们 来 杭州 西湖\n", "我 们 来 杭州 西 湖\n", train)["r_oov"] == 0.5


def test_r_oov_is_absent_without_an_unknown_word(compare):
    assert "r_oov" not in compare("ws", "我们 来\n", "我 们 来\n", "我们 来 了\n")


def test_parts_of_speech_are_compared_whole(compare):
    result = compare("pos", "张三_NR 来_VV\n", "张三_NR 来_NV\n")
    assert result["f1"] == result["gold_words_f1"] == 0.5
    assert {label: scores["f1"] for label, scores in result["labels"].items()} == {"NR": 1, "NV": 0, "VV": 0}
    assert json.loads(json.dumps(result)) == result


def test_gold_words_f1_needs_the_same_words(compare):
    result = compare("pos", "张三/NR 来/VV\n", "张/NR 三/CD 来/VV\n")
    assert (result["precision"], result["recall"], result["f1"]) == (1 / 3, 0.5, 0.4)
    assert "gold_words_f1" not in result


def test_what_the_gold_leaves_unlabelled_is_not_scored(compare):
    result = compare("pos", "张三/NR 来/_\n好/_\n", "张三/NR 来/VV\n好/VA\n")
    assert (result["gold"], result["predicted"], result["gold_words_f1"]) == (1, 1, 1)


def test_a_guess_counts_unless_it_lies_inside_an_unlabelled_stretch(compare):
    def lines(tags):
        return "".join(f"山\t{tag}\n" for tag in tags.split())

    entities = compare("ner", lines("B-X _ _ _ O"), lines("B-X B-X _ B-X I-X"))
    words = compare("ws", lines("B E _ _ _ S"), lines("B E B E B E"))
    for result in (entities, words):
        assert (result["predicted"], result["correct"]) == (2, 1)
    assert (entities["gold"], list(entities["labels"]), words["gold"]) == (1, ["X"], 2)


def test_what_the_prediction_leaves_unlabelled_is_missed(compare):
    result = compare("ner", "a\tB-X\nb\tO\n", "a\t_\nb\t_\n")
    assert (result["gold"], result["predicted"], result["f1"]) == (1, 0, 0)


def test_formats_and_whitespace_may_differ(compare):
    gold = "# text = 去 New York\n1\t去\tO\n2\tNew\tB-LOC\n3\tYork\tI-LOC\n"
    predicted = "去 O\nN B-LOC\n" + "".join(f"{character} M-LOC\n" for character in "ewYor") + "k E-LOC\n"
    assert compare("ner", gold, predicted)["f1"] == 1
    assert compare("ws", gold, "去 New York\n")["f1"] == 1


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        ("我们 来\n好 的 吗\n", "sentence 2, at character 3 without whitespace: '好的吧' against '好的吗';"),
        ("我们 来\n好 的\n", "sentence 2, at character 3"),
        ("好 的 吧\n", "sentence 1, at character 1.*they have 2 and 1 sentences"),
        ("我们 来\n", "in sentence 2.*'好的吧' against ''; they have 2 and 1 sentences"),
    ],
)
def test_different_texts_are_refused_at_the_first_place(compare, predicted, message):
    with pytest.raises(InputError, match=message):
        compare("ws", "我们 来\n好 的 吧\n", predicted)


def test_sentences_may_break_elsewhere_and_a_word_across_a_gold_break_is_wrong(compare):
    assert compare("ws", "我们 来\n好 的 吧\n", "我们\n来 好 的 吧\n")["f1"] == 1
    assert compare("ws", "我们 来\n好 的 吧\n", "我们 来好 的 吧\n")["correct"] == 3


def test_the_prediction_may_have_its_own_column_and_encoding(tmp_path, monkeypatch):
    def run(arguments):
        return CliRunner().invoke(app, ["score", "--kind", "ner", "--json", "--column", "2", *arguments.split()])

    monkeypatch.chdir(tmp_path)
    for encoding in ("utf-8", "gbk"):
        (tmp_path / encoding).write_text("杭 B-X B-X\n州 B-X O\n去 O O\n", encoding=encoding)
    for files in ("utf-8 utf-8", "gbk utf-8 --encoding gbk --predicted-encoding utf-8"):
        assert json.loads(run(f"{files} --predicted-column 3").stdout)["recall"] == 0.5
    assert "against itself" in run("utf-8 utf-8").stderr


def test_gold_without_labels_is_refused(compare):
    with pytest.raises(InputError, match="no sentence is labelled"):
        compare("ner", "a\t_\n", "a\tO\n")


def test_a_long_sentence_is_scored_against_all_of_its_gold():
    spans = (Span(0, 2, "LOC"), Span(2400, 2402, "NEW"))
    result = score([Sentence("山" * 2402, ((0, 2402),), spans)], [spans[:1]], "ner")
    assert (result["precision"], result["recall"], result["labels"]["NEW"]["recall"]) == (1, 0.5, 0)


@pytest.mark.parametrize("seed", range(5))
def test_entities_agree_with_seqeval(compare, seed):
    rng = random.Random(seed)
    tags = ["O", "O", "B-PER", "I-PER", "B-creative-work", "I-creative-work"]
    gold = [rng.choices(tags, k=rng.randint(1, 12)) for _ in range(60)]
    predicted = [[tag if rng.random() < 0.7 else rng.choice(tags) for tag in sentence] for sentence in gold]
    files = ["\n".join("".join(f"山\t{tag}\n" for tag in sentence) for sentence in side) for side in (gold, predicted)]
    result = compare("ner", *files)
    expected = classification_report(gold, predicted, output_dict=True)
    for label, ours in {"micro avg": result, **result["labels"]}.items():
        theirs = [expected[label][key] for key in ("precision", "recall", "f1-score", "support")]
        assert [ours[key] for key in ("precision", "recall", "f1", "gold")] == pytest.approx(theirs)


def test_vocabulary_skips_unlabelled_sentences():
    labelled = Sentence("我们来", ((0, 3),), (Span(0, 2, WORD), Span(2, 3, WORD)))
    assert vocabulary([labelled, Sentence("好", ((0, 1),), None)]) == {"我们", "来"}


def test_maximum_matching_on_pku_scores_as_in_the_bakeoff(corpora, tmp_path):
    gold, word_list = (Source(corpora / "pku" / f"pku_{name}.utf8", "ws") for name in ("test_gold", "training_words"))
    words = set(word_list.path.read_text(encoding="utf-8").split())
    longest = max(map(len, words))

    def segment(text):
        while text:
            length = next((length for length in range(longest, 1, -1) if text[:length] in words), 1)
            yield text[:length]
            text = text[length:]

    predicted = Source(tmp_path / "predicted", "ws")
    lines = [" ".join(segment(sentence.text)) for sentence in read(gold).sentences]
    predicted.path.write_text("\n".join(lines), encoding="utf-8")
    result = score_files(gold, predicted, word_list)
    assert [round(result[key], 3) for key in ("precision", "recall", "f1", "r_oov")] == [0.843, 0.907, 0.874, 0.069]
    assert result["gold"] == 104372
