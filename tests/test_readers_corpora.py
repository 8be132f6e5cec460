"""Public corpora read as they are published, with no setting but `encoding`."""

import pytest

from slgan_mt.data.readers import read
from slgan_mt.data.sentence import Source


@pytest.mark.parametrize(
    ("name", "kind", "encoding", "sentences", "spans", "repairs"),
    [
        ("as/as_testing_gold.txt", "ws", "cp950", 14429, 122610, 0),
        ("cityu/cityu_test_gold.utf8", "ws", "utf-8", 1492, 40936, 0),
        ("conll2003/eng.testb", "ner", "utf-8", 3453, 5648, 0),
        ("conll2003/eng.testb", "pos", "utf-8", 3453, 46435, 0),
        ("dm/dm_test_gold.txt", "ws", "utf-8", 1000, 16968, 0),
        ("msr/msr_test_gold.utf8", "ws", "utf-8", 3985, 106873, 0),
        ("msra/msra_test_bio.txt", "ner", "utf-8", 3442, 6190, 0),
        ("pd199801/199801.txt", "pos", "gbk", 19484, 1121447, 0),
        ("pku/pku_test_gold.txt", "ws", "gbk", 1944, 104372, 0),
        ("resume/test.char.bmes", "ner", "utf-8", 477, 1630, 0),
        ("resume/train.char.bmes", "ner", "utf-8", 3821, 13440, 4),
        ("ud_fr_sequoia/fr_sequoia-ud-test.conllu", "pos", "utf-8", 456, 9734, 0),
        ("ud_ja_gsd/ja_gsd-ud-test.conllu", "pos", "utf-8", 543, 13034, 0),
        ("ud_ja_gsd/megagon/test.bio", "ws", "utf-8", 543, 13034, 0),
        ("ud_ko_gsd/ko_gsd-ud-test.conllu", "ws", "utf-8", 989, 11677, 0),
        ("ud_zh_gsd/zh-ud-test.conllu", "ws", "utf-8", 500, 12012, 0),
        ("uner_zh_gsd/zh_gsd-ud-test.iob2", "ner", "utf-8", 500, 767, 0),
        ("weibo/weiboNER_2nd_conll.test", "ner", "utf-8", 270, 418, 4),
        ("wnut17/wnut17train.conll", "ner", "utf-8", 3394, 1975, 0),
        ("zx/wordpos/dev.zhuxian.wordpos", "pos", "utf-8", 788, 20393, 0),
    ],
)
def test_counts(corpora, name, kind, encoding, sentences, spans, repairs):
    corpus = read(Source(corpora / name, kind, encoding=encoding))
    assert len(corpus.sentences) == sentences
    assert sum(len(sentence.spans) for sentence in corpus.sentences) == spans
    assert [f"repaired: {repairs} " in note for note in corpus.notes] == [True] * bool(repairs)
