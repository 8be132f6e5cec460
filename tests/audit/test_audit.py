import csv
import io
import json
import shutil
from functools import partial
from itertools import product
from random import Random

import pytest
import torch
from safetensors.torch import load_file, save_file

from slgan_mt import Tagger
from slgan_mt.audit.auditor import Auditor
from slgan_mt.config import load_config
from slgan_mt.corpus.tasks import folds_of, labelled_sentences, load_tasks
from slgan_mt.data.readers import Reader, read
from slgan_mt.data.sentence import Sentence, Source, Span
from slgan_mt.encoding.units import split_units
from slgan_mt.evaluation.evaluator import Evaluator
from slgan_mt.evaluation.evaluator import TestSet as Labelled
from slgan_mt.storage.training_text import TrainingText
from slgan_mt.training.folder import DISCRIMINATOR, RunFolder

from taggers import HARD_TEXTS, LABELS, SAVED, random_tagger
from tiny import SAMPLE, tiny_settings


@pytest.fixture(autouse=True)
def in_fp32_on_the_cpu(monkeypatch):
    monkeypatch.setattr("slgan_mt.audit.auditor.Tagger", lambda *model, **_: Tagger(*model, "cpu", "fp32"))


def auditor_of(folder, task):
    return Auditor(RunFolder(load_config(None, [f"output={folder}"])), task)


def labelled_at_random(text, kind, unit, random):
    units = split_units(text, unit)
    tokens = tuple(zip(units.starts.tolist(), units.ends.tolist(), strict=True))
    spans = []
    for start, end in tokens:
        if spans and spans[-1].end == start and unit == "char" and random.random() < 0.4:
            spans[-1] = spans[-1]._replace(end=end)
        elif kind != "ner" or random.random() < 0.4:
            spans.append(Span(start, end, random.choice(LABELS[kind])))
    return Sentence(text, tokens, tuple(spans))


@pytest.mark.parametrize(("kind", "unit"), [*product(["pos", "ner"], ["char", "word"]), ("ws", "char")])
def test_taking_every_suggestion_gives_the_models_own_labels(tmp_path, kind, unit):
    tagger, random = random_tagger({"t": kind}, unit), Random(0)
    tagger.save_pretrained(tmp_path / "model")
    sentences = [labelled_at_random(text, kind, unit, random) for text in HARD_TEXTS if 0 < len(text.strip()) < 999]
    auditor, fixed = auditor_of(tmp_path, "t"), [set(sentence.spans) for sentence in sentences]
    findings = list(auditor.findings(sentences))
    for each in findings:
        assert set(each.labelled) <= fixed[each.sentence] and each.labelled != each.suggested
        assert all(each.start <= span.start < span.end <= each.end for span in each.labelled + each.suggested)
        fixed[each.sentence] = fixed[each.sentence] - set(each.labelled) | set(each.suggested)
    fixed = [each._replace(spans=tuple(sorted(spans))) for each, spans in zip(sentences, fixed, strict=True)]
    assert len(findings) > 20 and not list(auditor.findings(fixed))
    scores = Evaluator(tagger.spec, {"t": Labelled("t", fixed)}).run(tagger).scores["t"]
    assert scores["gold_words_f1" if kind == "pos" else "f1"] == 1


def test_the_crfs_doubt_is_the_log_odds_over_all_paths_for_each_changed_tag(tmp_path):
    tagger = random_tagger({"t": "ner"})
    tagger.spec.temperatures = {"t": 2.0}
    tagger.save_pretrained(tmp_path / "model")
    auditor, checked = auditor_of(tmp_path, "t"), 0
    for seed in range(10):
        sentence = labelled_at_random("小王去杭", "ner", "char", Random(seed))
        ((_, _, lattice, labelled),) = auditor.read([sentence])
        emissions, scores, labelled = map(
            torch.tensor, (lattice.emissions, auditor.network.crf("t").transitions, labelled)
        )
        emissions = emissions.double()
        paths = torch.cartesian_prod(*[torch.arange(9)] * 4)
        totals = emissions[range(4), paths].sum(1) + scores[paths[:, :-1], paths[:, 1:]].sum(1)
        totals += scores[-2, paths[:, 0]] + scores[-1, paths[:, -1]]
        for finding in auditor.findings([sentence]):
            part = slice(finding.start, finding.end)
            ours, theirs = paths[totals.argmax(), part], labelled[part]
            best, given = ((totals / 2)[(paths[:, part] == tags).all(1)].logsumexp(0) for tags in (ours, theirs))
            assert finding.crf == pytest.approx(float((best - given) / (ours != theirs).sum()), abs=1e-4)
            checked += 1
    assert checked >= 10


def test_a_part_of_speech_is_judged_on_its_word_though_mistyped_or_beside_a_cut(tmp_path):
    random_tagger({"t": "pos"}).save_pretrained(tmp_path / "model")
    spans = [Span(start, start + 7, "NUON" if start == 14 else "NOUN") for start in range(0, 4200, 7)]
    sentence = Sentence("小王明天去杭州" * 600, tuple(span[:2] for span in spans), tuple(spans))
    findings = list(auditor_of(tmp_path, "t").findings([sentence]))
    assert [spans[2]] in [each.labelled for each in findings]
    assert all([span[:2] for span in each.suggested] == [each.labelled[0][:2]] for each in findings)


def test_a_long_sentence_keeps_its_offsets_and_an_unlabelled_stretch_is_let_be(tmp_path):
    random_tagger({"t": "ner"}).save_pretrained(tmp_path / "model")
    sentence = labelled_at_random("小王去杭州" * 1000, "ner", "char", Random(0))
    spans = [span for span in sentence.spans if span.end <= 4000]
    findings = list(auditor_of(tmp_path, "t").findings([sentence._replace(spans=(*spans, Span(4000, 5000, "_")))]))
    assert 3900 < max(finding.end for finding in findings) <= 4000
    assert {span for finding in findings for span in finding.labelled} <= set(spans)


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.conll", "\n# id = 1\n小 B-PER\n王 I-PER\n\u3000 O\n去 O\n\n\n杭 B-LOC\n", [[3, 4, 6], [9]]),
        (
            "a.jsonl",
            '\n{"text": "小王", "entities": []}\n{"tokens": ["去"], "text": "去", "entities": []}',
            [[2, 2], [3]],
        ),
        (
            "a.conllu",
            "# text = du x\n"
            + "".join(f"{row}\t_\tX\t_\t_\t_\t_\t_\tNER=O\n" for row in ("1-2\tdu", "1\tde", "2\tle", "3\tx")),
            [[2, 5]],
        ),
    ],
)
def test_a_token_is_placed_on_its_own_line(tmp_path, name, content, lines):
    (tmp_path / name).write_text(content, encoding="utf-8")
    reader = Reader(Source(tmp_path / name, "ner"))
    assert [[reader.line_at(each, start) for start, _ in each.tokens] for each, _, _ in reader] == lines


def test_planted_faults_lead_the_list_with_their_lines_and_fixes(trained, slgan, tmp_path):
    lines = (SAMPLE / "dev.conll").read_text(encoding="utf-8").split("\n")
    wrong, mistyped = [number for number, line in enumerate(lines) if line.startswith("。\t")][5:7]
    lines[wrong], lines[mistyped] = lines[wrong].replace("PUNCT", "VERB"), lines[mistyped].replace("PUNCT", "=PUNT")
    (file := tmp_path / "dev.conll").write_text("\n".join(lines), encoding="utf-8")
    arguments = "audit", trained.folder / "model", file, "--task", "pos"

    findings = json.loads(slgan(*arguments, "--json"))["findings"]
    first = findings[0]
    assert (first["file"], first["line"], first["labelled"][0]["label"]) == (str(file), mistyped + 1, "=PUNT")
    (second,) = [each for each in findings[:5] if each["line"] == wrong + 1]
    assert [[span["label"] for span in each["suggested"]] for each in (first, second)] == [["PUNCT"]] * 2
    assert second["doubt"] > second["crf"] > 0 and second["context"].endswith("⟦。⟧")
    assert [each["doubt"] for each in findings] == sorted((each["doubt"] for each in findings), reverse=True)

    assert slgan(*arguments, "--top", 1).splitlines()[0] == f"{file}:{mistyped + 1}: doubt 80.0: 。/=PUNT → 。/PUNCT"
    assert len(list(csv.DictReader(io.StringIO(slgan(*arguments, "--csv"))))) == len(findings)
    assert not (trained.folder / "audit").exists()


def test_a_files_text_steers_neither_terminal_nor_spreadsheet(trained, slgan, tmp_path):
    text = "=1+\x1b[2J\n\u202e2"
    row = {"text": text, "entities": [{"start": 0, "end": len(text), "label": "TYPO"}]}
    (file := tmp_path / "new.jsonl").write_text(json.dumps(row))
    arguments, shown = ("audit", trained.folder, file, "--task", "ner", "--top", 1), r"=1+\x1b[2J \u202e2/TYPO"
    assert next(csv.DictReader(io.StringIO(slgan(*arguments, "--csv"))))["labelled"] == f"'{shown}"
    finding, context = slgan(*arguments).splitlines()
    assert shown in finding and context.isprintable()


def test_a_file_that_is_edited_meanwhile_is_refused(trained, slgan, tmp_path, monkeypatch):
    file, findings = shutil.copy(SAMPLE / "dev.conll", tmp_path / "dev.conll"), Auditor.findings
    edit = partial(file.write_bytes, file.read_bytes().partition(b"\n\n")[2])
    monkeypatch.setattr(Auditor, "findings", lambda self, each: edit() and findings(self, each))
    assert "changed during the audit" in slgan("audit", trained.folder, file, "--task", "ws", status=2)


def test_a_sentence_keeps_its_fold_however_it_is_spaced_and_punctuated(tmp_path):
    folds = []
    for name, pattern in {"a.txt": "我 用 iPhone {} 拍照 ，好 。", "b.txt": "我用 ｉPhone{}拍照 , 好 ."}.items():
        (tmp_path / name).write_text("\n".join(map(pattern.format, range(30))), encoding="utf-8")
        folds.append(folds_of(labelled_sentences(Source(tmp_path / name, "ws", format="segmented")), 3).tolist())
    assert folds[0] == folds[1] and set(folds[0]) == {1, 2, 3}


def test_the_number_of_folds_alone_makes_no_other_run(trained):
    config = partial(load_config, trained.folder / "config.yaml")
    assert RunFolder(config(["train.folds=9"])).finished()
    assert "train.fold=None" in RunFolder(config(["train.fold=2"])).first_change()


def test_training_data_is_judged_by_folds_that_never_saw_it(encoder, slgan, tmp_path, monkeypatch):
    data = shutil.copy(SAMPLE / "dev.conll", tmp_path / "data.conll")
    (run := tmp_path / "run.yaml").write_text(
        "output: run\ntasks: {ws: {kind: ws, train: data.conll}, ner: {kind: ner, train: data.conll}}"
    )
    arguments = "audit", run, "--task", "ws", "--json", *tiny_settings(encoder), "train.epochs=1", "train.folds=2"
    judged, findings = [], Auditor.findings
    monkeypatch.setattr(Auditor, "findings", lambda self, each: judged.append(each) or findings(self, each))
    output = slgan(*arguments)

    everything, folds = read(Source(data, "ws")).sentences, sorted((tmp_path / "run/audit").iterdir())
    assert sorted(judged[0] + judged[1]) == sorted(everything) and json.loads(output)["findings"]
    for fold, sentences, others in zip(folds, judged, judged[::-1], strict=True):
        for task in load_tasks(load_config(fold / "config.yaml"))[0].values():
            assert len(task.train) > 5 and len(task.dev) > 0
            assert not {*task.train.texts(), *task.dev.texts()} & {each.text for each in sentences}
        ours, theirs = ({each.text[a:b] for each in side for a, b, _ in each.spans} for side in (sentences, others))
        learnt = TrainingText.of_model(fold / "model").words["ws"]
        assert not any(word in learnt for word in ours - theirs) and any(word in learnt for word in theirs - ours)

    def times():
        return {(fold / "metrics.json").stat().st_mtime_ns for fold in folds}

    before = times()
    assert slgan(*arguments) == output and times() == before
    data.write_bytes(data.read_bytes().replace(b"B-LOC", b"B-ORG", 1))
    slgan(*arguments)
    assert not times() & before
    (folds[0] / "metrics.json").write_text("")  # only other data or settings let a fold be trained again
    assert "cannot be read" in slgan(*arguments, status=2) and (folds[0] / "model/model.safetensors").exists()


def test_refusals_name_the_cause(trained, slgan, tmp_path):
    run, dev = shutil.copytree(trained.folder, tmp_path / "moved"), SAMPLE / "dev.conll"
    (tmp_path / "new.yaml").write_text(f"output: new\ntasks: {{ws: {{kind: ws, train: {SAMPLE}/train.conll}}}}")
    save_file(load_file(trained.folder / DISCRIMINATOR), run / DISCRIMINATOR, {"format_version": "2"})
    for arguments, cause in [
        ([run, dev], "one of the run's tasks: ws, pos, ner"),
        ([run, tmp_path / "absent", "--task", "ws"], "absent"),
        ([run, dev, "--task", "ws"], "its format version is 2"),
        ([run, "--task", "ws", "train.fold=6"], "beyond train.folds=5"),
        ([run, SAMPLE / "train.conll", "--task", "ws", f"tasks.ws.train={dev}"], "did not learn ws from"),
        ([run, dev, "--task", "ner", "tasks.ner.kind=pos"], "did not learn ner from"),
        ([run, dev, "--task", "ws", "tasks.ws.train=absent"], "needs tasks.ws.train"),
        ([SAVED / "format1", dev], "cannot tell what it was trained on"),
        ([tmp_path / "new.yaml", dev], "holds no model"),
    ]:
        assert cause in slgan("audit", *arguments, status=2)


def test_a_released_discriminator_gives_the_verdicts_that_it_gave(tmp_path):
    shutil.copytree(SAVED / "discriminator1_model", tmp_path / "model")
    shutil.copy(SAVED / "discriminator1.safetensors", tmp_path / DISCRIMINATOR)
    sentences = read(Source(SAVED / "checkpoint_run/data.conll", "ws")).sentences[:2]
    verdicts = [finding.discriminator for finding in auditor_of(tmp_path, "ws").findings(sentences)]
    assert verdicts == pytest.approx(json.loads((SAVED / "discriminator1.json").read_bytes()), abs=1e-4)
