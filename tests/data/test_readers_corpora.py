"""Public corpora read as they are published, with no setting but `encoding`."""

import re

import pytest

from slgan_mt.data.readers import Reader
from slgan_mt.data.sentence import Source

# The sentences of each file.
CORPORA = [
    ("as/as_testing_gold.{}", "ws", {"txt": 14429, "utf8": 14429}),
    ("cityu/cityu_{}_gold.utf8", "ws", {"test": 1492}),
    ("conll2003/eng.{}", "ner", {"train": 14041, "testa": 3250, "testb": 3453}),
    ("conll2003/eng.{}", "pos", {"testb": 3453}),
    ("dm/dm_{}_gold.txt", "ws", {"test": 1000}),
    ("msr/msr_{}_gold.utf8", "ws", {"test": 3985}),
    ("msra/msra_{}", "ner", {"train_bio": 45000, "test_bio.txt": 3442}),
    ("pd199801/{}.txt", "pos", {"199801": 19484}),
    ("pku/pku_test_gold.{}", "ws", {"txt": 1944, "utf8": 1944}),
    ("resume/{}.char.bmes", "ner", {"train": 3821, "dev": 463, "test": 477}),
    ("ud_fr_sequoia/fr_sequoia-ud-{}.conllu", "pos", {"test": 456}),
    ("ud_ja_gsd/ja_gsd-ud-{}.conllu", "pos", {"dev": 507, "test": 543}),
    ("ud_ja_gsd/megagon/{}.bio", "ner", {"train": 7050, "dev": 507, "test": 543}),
    ("ud_ja_gsd/megagon/{}.bio", "ws", {"test": 543}),
    ("ud_ko_gsd/ko_gsd-ud-{}.conllu", "ws", {"train": 4400, "dev": 950, "test": 989}),
    ("ud_zh_gsd/zh-ud-{}.conllu", "ws", {"train": 3997, "dev": 500, "test": 500}),
    ("ud_zh_gsdsimp/zh_gsdsimp-ud-{}.conllu", "pos", {"dev": 500, "test": 500}),
    ("uner_zh_gsd/zh_gsd-ud-{}.iob2", "ner", {"train": 3997, "dev": 500, "test": 500}),
    ("uner_zh_gsdsimp/zh_gsdsimp-ud-{}.iob2", "ner", {"train": 3997, "dev": 500, "test": 500}),
    ("weibo/weiboNER_2nd_conll.{}", "ner", {"train": 1350, "dev": 270, "test": 270}),
    ("wnut17/{}", "ner", {"wnut17train.conll": 3394, "emerging.dev.conll": 1009, "emerging.test.annotated": 1287}),
    ("zx/zx_{}_gold.txt", "ws", {"test": 667}),
    ("zx/wordpos/{}.zhuxian.wordpos", "pos", {"dev": 788}),
]
ENCODINGS = {"as_testing_gold.txt": "cp950", "pku_test_gold.txt": "gbk", "199801.txt": "gbk"}
SPANS = {
    "ws": {
        "as_testing_gold.txt": 122610,
        "cityu_test_gold.utf8": 40936,
        "dm_test_gold.txt": 16968,
        "ko_gsd-ud-test.conllu": 11677,
        "msr_test_gold.utf8": 106873,
        "pku_test_gold.txt": 104372,
        "test.bio": 13034,
        "zh-ud-test.conllu": 12012,
    },
    "pos": {
        "199801.txt": 1121447,
        "dev.zhuxian.wordpos": 20393,
        "eng.testb": 46435,
        "fr_sequoia-ud-test.conllu": 9734,
        "ja_gsd-ud-test.conllu": 13034,
    },
    "ner": {
        "eng.testb": 5648,
        "msra_test_bio.txt": 6190,
        "test.char.bmes": 1630,
        "train.char.bmes": 13440,
        "weiboNER_2nd_conll.test": 418,
        "wnut17train.conll": 1975,
        "zh_gsd-ud-test.iob2": 767,
    },
}
REPAIRS = {"resume": 4, "weibo": 14}


@pytest.mark.parametrize(("pattern", "kind", "counts"), CORPORA, ids=[f"{name} {kind}" for name, kind, _ in CORPORA])
def test_counts(corpora, pattern, kind, counts):
    repairs = 0
    for part, count in counts.items():
        path = corpora / pattern.format(part)
        reader = Reader(Source(path, kind, join="", encoding=ENCODINGS.get(path.name, "utf-8")))
        spans = [len(sentence.spans) for sentence, _, _ in reader]
        assert len(spans) == count
        if path.name in SPANS[kind]:
            assert sum(spans) == SPANS[kind][path.name]
        repairs += sum(int(re.search(r"repaired: (\d+) ", note)[1]) for note in reader.notes)
    assert repairs == REPAIRS.get(pattern.split("/")[0], 0)
