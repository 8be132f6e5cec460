import json
import math
import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice, pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from slgan_mt import Tagger
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import UNKNOWN, WORD, Sentence, Source, Span
from slgan_mt.encoding.examples import View, build_examples
from slgan_mt.errors import InputError
from slgan_mt.evaluation import evaluator
from slgan_mt.evaluation.calibration import TEMPERATURES, best_temperature, calibration_error
from slgan_mt.evaluation.scoring import score
from slgan_mt.model.hardware import runs_kernels
from slgan_mt.storage.training_text import KnownWords, TrainingText

from taggers import HARD, HARD_TEXTS, MODEL, SAVED, assert_same_spans, assert_sound, random_tagger, spans
from tiny import SAMPLE

ALL = {"ws": "ws", "pos": "pos", "ner": "ner"}
QUICK = settings(max_examples=40, deadline=None, derandomize=True, database=None)
TRICKY = "。.”山川a1 \n\r\u0301\u200d\u0600\ud83d🇩🇪\u1109\u1165"
TEXTS = st.text(st.characters(exclude_categories=()) | st.sampled_from(TRICKY), max_size=12)


@pytest.fixture(scope="module")
def tagger():
    return Tagger.from_pretrained(MODEL, precision="fp32")


@pytest.fixture(scope="module")
def together(tagger):
    return tagger(HARD_TEXTS)


@pytest.fixture
def batches(tagger, monkeypatch):
    """What the encoder is given."""
    seen, forward = [], tagger.network._forward
    monkeypatch.setattr(tagger.network, "_forward", lambda batch: seen.append(batch) or forward(batch))
    return seen


@pytest.mark.parametrize("index", range(len(HARD)), ids=[case["kind"] for case in HARD])
def test_hard_text_keeps_its_characters_and_offsets(tagger, together, index):
    assert_sound(together[index], HARD_TEXTS[index])
    assert_same_spans(tagger(HARD_TEXTS[index]), together[index])


@QUICK
@given(texts=st.lists(TEXTS, max_size=4), cut=st.integers(0, 6))
def test_any_unicode_is_tagged_alone_as_in_a_batch(tagger, texts, cut):
    forcing = tagger.using(dictionary={(text[cut:][:3].split() or [""])[0] for text in texts})
    for each in (tagger, forcing):
        for text, result in zip(texts, each(texts), strict=True):
            assert_sound(result, text)
            assert_same_spans(each(text), result)


@pytest.mark.parametrize(
    ("text", "word", "start"),
    [("부산에😀갔다", "부산", 0), ("민수는", "민수", 0), ("これはりんご", "これ", 0), ("㍿山川…ｶﾞ", "山川", 1),
     ("前[SEP]后", "[SEP]", 1), ("山" * 507 + "杭州西湖景区", "杭州西湖景区", 507)],
)  # fmt: skip
def test_any_clusters_can_be_one_span(tagger, text, word, start):
    result = tagger.using(dictionary=[(word, "PROPN", "LOC")])(text)
    assert_sound(result, text)
    place = {"text": word, "start": start, "end": start + len(word), "score": 1}
    assert place | {"pos": "PROPN"} in result["words"] and result["entities"].count(place | {"label": "LOC"}) == 1


def test_the_encoder_sees_raw_text_as_it_sees_training_data(tagger, batches):
    spec = tagger.spec
    for text in ("我用iPhone", "ＡＢＣ１２３元", "\u1109\u1165\u110b\u116e\u11af", "前[SEP]后"):
        labelled = Sentence(text, ((0, len(text)),), (Span(0, len(text), WORD),))
        (example,) = build_examples([View([labelled], spec.tasks["ws"], "labels")], "char", spec.tokenizer)
        tagger(text)
        assert batches[-1].pieces.tolist() == example.pieces.ids.tolist()
    assert len(batches[-1].pieces) == 2 + 7 and spec.tokenizer.unknown_id not in batches[1].pieces[1:-2]


@pytest.mark.parametrize(
    ("task", "layer", "key"), [("ws", "words", None), ("pos", "words", "pos"), ("ner", "entities", "label")]
)
def test_a_runs_scores_are_those_of_what_is_tagged(trained, task, layer, key):
    gold = read(Source(SAMPLE / "test.conll", task)).sentences
    results = Tagger.from_pretrained(trained.folder)([sentence.text for sentence in gold])
    predicted = [
        [Span(each["start"], each["end"], each.get(key, WORD)) for each in result[layer]] for result in results
    ]
    expected = json.loads((trained.folder / "metrics.json").read_bytes())["test"][task]["f1"]
    assert score(gold, predicted, task)["f1"] == expected


def test_a_model_has_temperatures_and_a_card_but_no_training_word_and_no_path(trained):
    spec = Tagger.from_pretrained(trained.folder).spec
    assert list(spec.temperatures) == list(ALL) and "| test | ner/dev |" in spec.card
    contents = b"".join(path.read_bytes() for path in (trained.folder / "model").iterdir())
    assert "北京".encode() not in contents and str(trained.folder.parents[1]).encode() not in contents
    assert str(SAMPLE).encode() not in contents
    assert KnownWords.hash("北京").to_bytes(8, "little", signed=True) not in contents
    assert "北京" in TrainingText.of_model(trained.folder / "model").words["ws"]


@pytest.mark.gpu
@pytest.mark.parametrize("broken", [False, True])
def test_a_tagger_leaves_kernels_that_disagree(use_kernels, monkeypatch, tmp_path, broken):
    random_tagger({"ws": "ws"}).save_pretrained(tmp_path)
    use_kernels(True)
    if broken:
        monkeypatch.setattr("slgan_mt.model.kernels.crf.best_path", lambda emissions, *_: emissions.argmin(1))
    assert runs_kernels(Tagger.from_pretrained(tmp_path, precision="fp32").device) != broken


def test_tagging_imports_no_training_library():
    code = f"import sys, slgan_mt.cli; slgan_mt.Tagger.from_pretrained({str(MODEL)!r})('山'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "torch" in modules and not {"deepspeed", "ray", "transformers", "datasets", "onnxruntime"} & set(modules)


def test_an_export_tags_without_torch():
    model = str(SAVED / "format1_int8")
    code = f"import sys, slgan_mt.cli; slgan_mt.Tagger.from_pretrained({model!r})('山'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "onnxruntime" in modules and "torch" not in modules


@pytest.mark.parametrize("name", ["format1", "format1_int8"])
def test_a_tagger_survives_pickling_with_its_choices(name):
    tagger = Tagger.from_pretrained(SAVED / name).using("pos", ["王明天"], only=True)
    result = pickle.loads(pickle.dumps(tagger))("小王明天去北京")
    assert result == tagger("小王明天去北京") and "王明天" in tagger.cut("小王明天去北京") and result["entities"] == []


def test_the_crfs_take_fewer_units_at_once_where_there_are_many_tags():
    many = random_tagger({"pos": "pos"}, labels={"pos": [f"T{number}" for number in range(196)]})
    tracemalloc.start()
    many(["山川杭州"] * 1500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6  # a table of tags × tags for each text would take 3.7 GB


def test_bf16_keeps_few_compiled_primitives(monkeypatch):
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        monkeypatch.setenv(variable, "")
        monkeypatch.delenv(variable)
    Tagger.from_pretrained(MODEL, "cpu", "bf16")
    assert os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] == os.environ["LRU_CACHE_CAPACITY"] == "16"


@pytest.mark.parametrize(("kind", "layer"), [("ws", "words"), ("pos", "words"), ("ner", "entities")])
@pytest.mark.parametrize("temperature", [0.6, 2.5])
def test_a_score_is_the_share_of_all_paths_that_hold_the_span(kind, layer, temperature):
    tagger, text = random_tagger({"task": kind}), "山川杭州"
    before = spans(tagger(text), layer)
    tagger.spec.temperatures = {"task": temperature}
    tags = tagger.spec.tasks["task"]
    (example,) = build_examples([View([Sentence(text, (), None)], tags, "text")], "char", tagger.spec.tokenizer)
    ids, windows, rows = example.pieces
    logits = tagger.network.logits(ids, np.array(windows), rows)["task"].tolist()
    moves = tagger.network.generator.by_task["task"].transitions().tolist()
    legal, weights = tags.legal(), {}
    for path in product(range(len(tags)), repeat=len(text)):
        if all(legal[step] for step in (*pairwise((-2, *path)), (-1, path[-1]))):
            total = sum(moves[a][b] + row[b] for (a, b), row in zip(pairwise((-2, *path)), logits, strict=True))
            weights[tuple(tags.to_spans(example.units, np.array(path)))] = math.exp(
                (total + moves[-1][path[-1]]) / temperature
            )
    result = tagger(text)
    assert before and spans(result, layer) == before
    for found, span in zip(result[layer], max(weights, key=weights.get), strict=True):
        share = sum(weight for held, weight in weights.items() if span in held) / sum(weights.values())
        assert (found["start"], found["end"], found["score"]) == (*span[:2], pytest.approx(share, abs=1e-5))


def test_the_temperature_that_made_the_verdicts_is_found():
    random = np.random.default_rng(0)
    margins = random.uniform(0, 8, 50_000)
    probabilities = 1 / (1 + np.exp(-margins / np.array([*TEMPERATURES, 1.7])[:, None]))
    right = random.random(len(margins)) < probabilities[-1]
    assert best_temperature(probabilities[:-1], right) == pytest.approx(1.7, abs=0.05)
    assert calibration_error(probabilities[-1], right) < 0.005 < 0.05 < calibration_error(probabilities[2], right)
    assert best_temperature(probabilities[:-1, :3], np.ones(3, dtype=bool)) > 1  # three hits prove no certainty
    assert best_temperature(np.empty(0), np.empty(0, dtype=bool)) == 1
    assert calibration_error(np.array([0.95, 0.95, 0.35, 1]), np.array([1, 0, 1, 1])) == pytest.approx((0.9 + 0.65) / 4)


def test_temperatures_are_fitted_on_the_scores_that_users_get(tagger):
    sentences = read(Source(SAMPLE / "dev.conll", "ner")).sentences
    unlabelled = sentences[0]._replace(spans=(Span(0, len(sentences[0].text), UNKNOWN),))
    dev = evaluator.Evaluator(tagger.spec, {"dev": evaluator.TestSet("ner", [*sentences, unlabelled])})
    probabilities, right = dev.counted_spans(outcome := dev.run(tagger, temperatures=[1]), "dev")
    scores = [entity["score"] for result in tagger([each.text for each in sentences]) for entity in result["entities"]]
    assert probabilities[0] == pytest.approx(scores, abs=1e-4) and right.sum() == outcome.scores["dev"]["correct"]

    def backwards(function, items):
        return [function(item) for item in items[::-1]][::-1]

    assert dev.fit_temperatures(tagger) == dev.fit_temperatures(tagger, backwards) != {"ner": 1}


def test_a_stream_is_read_only_a_chunk_ahead(tagger):
    taken = count()
    results = tagger.stream(f"第{next(taken)}章" for _ in iter(int, 1))
    assert next(results)["text"] == "第0章" and next(taken) < 20
    assert len(list(islice(results, 9000))) == 9000 and next(taken) < 9000 + tagger.network.unit_budget // 5
    assert len(list(islice(tagger.stream("" for _ in iter(int, 1)), 3))) == 3
    assert [each["text"] for each in tagger(["", "杭州", "\u200b"])] == ["", "杭州", "\u200b"] and tagger([]) == []


def test_threads_share_a_tagger(tagger, together):
    with ThreadPoolExecutor(4) as pool:
        for result, expected in zip(pool.map(tagger, HARD_TEXTS), together, strict=True):
            assert_same_spans(result, expected)


@pytest.mark.parametrize("ending", ["。", "，"])
def test_a_novel_passes_the_encoder_in_small_batches(tagger, batches, monkeypatch, ending):
    monkeypatch.setattr(tagger.network, "unit_budget", 500)
    novel = f"小王明天去北京看USB-C线{ending}" * 160
    before, result, after = tagger(["杭州", novel, "西湖"])
    assert max(len(batch.pieces) for batch in batches) <= (1024 if tagger.device.type == "cpu" else 16384)
    assert_sound(result, novel)
    assert_same_spans(before, tagger("杭州"))
    assert_same_spans(after, tagger("西湖"))
    if ending == "。":  # it is cut after every eighth sentence, as many as a window holds
        words = tagger(novel[:120])["words"]
        moved = [word | {"start": word["start"] + 2280, "end": word["end"] + 2280} for word in words]
        assert_same_spans({"words": result["words"][-len(words) :], "entities": []}, {"words": moved, "entities": []})


def test_a_novel_is_cut_inside_no_known_word_or_entity(tagger):
    assert spans(tagger.using(dictionary=[("早安。 少女", None, "ORG")])("早安。 少女" * 60), "entities") == 60 * [
        ("早安。 少女", "ORG")
    ]
    assert [word["text"] for word in tagger([["早安。少女"] * 60])[0]["words"]] == ["早安。少女"] * 60


@pytest.mark.parametrize("unit", ["char", "word"])
@pytest.mark.parametrize("kinds", [ALL, {"ws": "ws"}, {"pos": "pos"}, {"ner": "ner"}], ids="+".join)
def test_given_words_come_back_and_no_entity_cuts_one(kinds, unit):
    words = ["去", "\u200b", "杭", "州", "New York", "西湖景区", "U.S.-led", "小王明天"]
    results = random_tagger(kinds, unit)([words, [], "山", words[::-1]])
    assert [[word["text"] for word in results[each]["words"]] for each in (0, 1, 3)] == [words, [], words[::-1]]
    for result in results[::3]:
        assert all(bool(word["pos"]) == ("pos" in kinds) for word in result["words"])
        assert bool(result["entities"]) == ("ner" in kinds)
        for edge in ("start", "end"):
            assert {each[edge] for each in result["entities"]} <= {word[edge] for word in result["words"]}


@pytest.mark.parametrize("text", [["e", "\u0301"], ["a", ""], [" a"], None, 3, b"bytes", {"text": "a"}])
def test_what_is_no_text_is_refused(tagger, text):
    with pytest.raises(InputError, match=r"inside a character|A text is a string"):
        tagger([text])


def test_the_user_picks_among_tasks_of_a_kind():
    tagger, text = random_tagger({"pku": "ws", "pos": "pos", "msr": "ws"}), HARD_TEXTS[4] * 3
    other = tagger.using("msr")
    assert (tagger.tasks, other.tasks) == ({"ws": "pku", "pos": "pos"}, {"ws": "msr", "pos": "pos"})
    assert tagger(text) == tagger.using(["pku"])(text) != other(text) and other(text)["entities"] == []
    for names, cause in ((["pku", "msr"], "Choose one"), (["ctb"], "Its tasks are pku, pos, msr")):
        with pytest.raises(InputError, match=cause):
            tagger.using(names)


@pytest.mark.parametrize("unit", ["char", "word"])
@pytest.mark.parametrize("kinds", [ALL, {"pos": "pos", "ner": "ner"}], ids="+".join)
def test_a_dictionary_forces_words_and_labels(kinds, unit):
    entries = [("C++", "VERB"), ("New York", "NOUN", "LOC"), ("New", "VERB"), ("York City", None, "PER"), "Café!"]
    tagger = random_tagger(kinds, unit).using(dictionary=entries)
    result = tagger("C++ in New York City Cafe\u0301! New York")
    words = spans(result, "words")
    assert words[0] == ("C++", "VERB") and words[-2:] == [("New", "NOUN"), ("York", "NOUN")]
    assert words[-3][0] == "Cafe\u0301!" and spans(result, "entities").count(("New York", "LOC")) == 2
    words = spans(tagger([["C", "++", "NewC++", "C++"]])[0], "words")
    assert [word for word, _ in words] == ["C", "++", "NewC++", "C++"] and words[-1][1] == "VERB"


def test_a_dictionary_changes_nothing_where_it_does_not_match(tagger):
    forcing = tagger.using(dictionary=["AI", "12", "Cafe", "7 2", "山川"])
    texts = ["MAIL在2012年", "Cafe\u0301见", "型号72", "山", "川", "山 川"]
    assert forcing(texts) == tagger(texts) and "山川" in dict(spans(forcing("的山川人"), "words"))
    assert "72.5" not in dict(spans(tagger.using(dictionary=["72.5"])("型号7 2.5升"), "words"))


def test_a_dictionary_file_is_read_as_people_save_it(tagger, tmp_path):
    (path := tmp_path / "words.tsv").write_bytes(
        "\ufeff去北京 \tNOUN\r\n\r\n天看\t_\tORG\t\r\nWindows 11\t\r\n".encode()
    )
    rows = [("去北京", "NOUN"), ("天看", None, "ORG"), "Windows 11"]
    text = "去北京天看Windows 11"
    assert tagger.using(dictionary=path)(text) == tagger.using(dictionary=rows)(text) != tagger(text)
    for line, cause in [
        ("北京 PROPN", "put tabs"),
        ("北京\tLOC", "no part of speech 'LOC'"),
        ("北京\t\tCITY", "no entity label 'CITY'; it has LOC, ORG, PER"),
        ("杭州\tVERB", "already"),
        ("\tVERB", "an entry is"),
    ]:
        path.write_text(f"杭州\n{line}\n", encoding="utf-8")
        with pytest.raises(InputError, match=f"words.tsv, line 2: .*{cause}"):
            tagger.using(dictionary=path)


@pytest.mark.parametrize(("option", "cause"), [({"device": "abacus"}, "device"), ({"precision": "int8"}, "export")])
def test_a_wrong_device_or_precision_is_named(option, cause):
    with pytest.raises(InputError, match=cause):
        Tagger.from_pretrained(MODEL, **option)


def test_half_precision_follows_fp32(tagger):
    half = Tagger(tagger.spec, tagger.weights, str(tagger.device), "bf16")
    assert_same_spans(half("小王去北京"), tagger("小王去北京"), tolerance=0.03)
    pieces, lengths = np.arange(30) % 8, np.array([20, 7, 3])
    with torch.inference_mode():
        torch.testing.assert_close(
            *(each.network.logits(pieces, lengths) for each in (half, tagger)), atol=0.05, rtol=0
        )
