"""A student is an ordinary run, and an ordinary model."""

import json
import shutil

import numpy as np
import pytest
from safetensors.torch import load_file

from slgan_mt import Tagger
from slgan_mt.config import as_yaml, load_config
from slgan_mt.corpus.heads import Head, by_level
from slgan_mt.corpus.sentences import store_derived
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import UNKNOWN, Sentence, Source, Span
from slgan_mt.distill.student_run import student_config
from slgan_mt.encoding.examples import View, build_examples
from slgan_mt.encoding.tags import TagSet
from slgan_mt.export.exporter import export_model
from slgan_mt.storage.model_folder import load_model
from slgan_mt.training import teacher
from slgan_mt.training.assembly import assemble
from slgan_mt.training.pseudo_labels import completed, labelled

from taggers import HARD_TEXTS, MODEL, assert_same_spans, assert_sound
from tiny import SAMPLE

NEW = ["小李后天去广州。", "这条河很长。"]


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """Two new sentences, and between them one of dev and one of test in other punctuation."""
    scored = [read(Source(SAMPLE / f"{name}.conll", "ws")).sentences[0].text for name in ("dev", "test")]
    path = tmp_path_factory.mktemp("text") / "raw.txt"
    path.write_text(f"{NEW[0]}{scored[0]}\n\n{scored[1][:-1]}！{NEW[1]}\n", encoding="utf-8")
    return path


def test_unlabelled_text_is_labelled_once_and_without_dev_and_test(trained, text, tmp_path, monkeypatch):
    config = student_config(trained.folder, [text], tmp_path, [])
    tasks = load_tasks(config)[0]
    examples = assemble(config, tasks).examples
    examples = examples.take(np.arange(len(examples)))
    new = [each for each in examples if each.units.text not in set(tasks["ws"].train.texts())]
    assert [each.units.text for each in new] == NEW and all(len(each.targets) == 3 for each in new)
    monkeypatch.delattr(teacher, "predictions")
    assert len(assemble(config, tasks).examples) == len(examples)


def test_a_student_learns_every_task_and_works_as_any_model(trained, text, slgan, tmp_path):
    arguments = "distill", trained.folder, "--text", text, text, "--output", tmp_path / "student"
    table = slgan(*arguments, "train.epochs=4", "train.batch_size=16", "gan.enabled=true", "gan.layers=0")
    assert "| teacher |" in table and "| student |" in table and "ner test F1" in table
    metrics = json.loads((tmp_path / "student/metrics.json").read_bytes())["test"]
    assert metrics["ws"]["f1"] > 0.6 and metrics["pos"]["f1"] > 0.4
    evaluated = slgan("evaluate", tmp_path / "student", SAMPLE / "test.conll", "--task", "pos", "--json")
    assert json.loads(evaluated)["f1"] == metrics["pos"]["f1"]
    assert slgan("audit", tmp_path / "student", SAMPLE / "dev.conll", "--task", "ws", "--json").count(
        '"discriminator": 0'
    )
    assert not any("encoder" in name for name in load_file(tmp_path / "student/discriminator.safetensors"))

    student = Tagger.from_pretrained(tmp_path / "student", precision="fp32")
    export_model(student.spec, student.weights, tmp_path / "onnx", False, {})
    exported = Tagger.from_pretrained(tmp_path / "onnx")
    for raw, result, other in zip(HARD_TEXTS, student(HARD_TEXTS), exported(HARD_TEXTS), strict=True):
        assert_sound(result, raw)
        assert_same_spans(student(raw), result)
        assert_same_spans(other, result)
    assert "王明" in student.using(dictionary=["王明"]).cut("小王明天去杭州")


def test_refusals_name_the_cause(trained, slgan, tmp_path):
    (tmp_path / "empty.txt").write_text("\n")
    for arguments, cause in [
        ([MODEL], "not a finished run"),
        ([trained.folder, "--text", tmp_path / "absent"], "absent"),
        ([trained.folder, "--text", tmp_path / "empty.txt"], "holds no text"),
        ([trained.folder, "raw.txt"], "put --text before files"),
    ]:
        assert cause in slgan("distill", *arguments, "--output", tmp_path / "student", status=2)
    with pytest.raises(ValueError, match="set start_from"):
        load_config(None, ["student=small"])


def test_without_text_a_student_gets_each_other_text_once_and_the_teachers_fold(trained, tmp_path):
    teacher = shutil.copytree(trained.folder, tmp_path / "teacher")
    (tmp_path / "ner").write_text("".join(f"{number}\tO\n京\tB-LOC\n\n" for number in range(20)), encoding="utf-8")
    settings = ["train.fold=2", "dictionary=words.txt", "unlabelled=[raw.txt]", f"tasks.ner.train={tmp_path}/ner"]
    (teacher / "config.yaml").write_text(as_yaml(load_config(teacher / "config.yaml", settings)), encoding="utf-8")
    config = student_config(teacher, [], tmp_path / "student", [])
    tasks = load_tasks(config)[0]
    assert config.train.fold == 2
    assert len(assemble(config, tasks).examples) == len(tasks["ws"].train) + len(tasks["ner"].train)


def test_a_doubt_inside_a_sure_entity_is_masked_on_the_inner_level():
    predicted = [Sentence("abcd", ((0, 4),), (Span(0, 4, "ner\t1\tORG"), Span(1, 3, "ner\t0\tLOC")))]
    tags = TagSet("ner", "char", ["ORG", "LOC"])
    sentences = store_derived([], ["a doubt"], tags, lambda: labelled(predicted, "ner", masks_doubts=True))
    heads = by_level({"ner": Head(tags, sentences)}, {"ner": tags, "ner#2": tags})
    views = [View(list(head.sentences), head.tags, "labels") for head in heads.values()]
    (example,) = build_examples(views, "char", load_model(MODEL)[0].tokenizer)
    assert [target.labelled for target in example.targets.values()] == [4, 2]


def test_confident_spans_become_labels_and_doubts_become_masks():
    spans = [
        (0, 2, "ner\t1\tPER"),
        (2, 4, "ner\t1\tLOC"),
        (4, 5, "ner\t0\tLOC"),
        (5, 6, "ner\t0\t"),
        (0, 7, "ws\t1\tWORD"),
    ]
    predicted = [Sentence("abcdefg", (), tuple(Span(*each) for each in spans))]
    masks = (Span(4, 5, UNKNOWN), Span(5, 6, UNKNOWN))
    assert next(labelled(predicted, "ner", masks_doubts=True)).spans == (Span(0, 2, "PER"), Span(2, 4, "LOC"), *masks)
    own = [Sentence("abcdefg", (), (Span(1, 2, "NEW"),))]
    assert next(completed(own, predicted, "ner", {"PER", "LOC"})).spans == (
        Span(1, 2, "NEW"),
        Span(2, 4, "LOC"),
        *masks,
    )
