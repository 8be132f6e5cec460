"""What decides how much a run learns: its text, its variation, and its documents."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slgan_mt import Tagger, fit
from slgan_mt.config import load_config
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.data.readers import Reader, read
from slgan_mt.data.sentence import UNKNOWN, Source, Span
from slgan_mt.errors import InputError
from slgan_mt.evaluation.calibration import error_average_precision
from slgan_mt.training.assembly import assemble
from slgan_mt.training.augmentation import swapped
from slgan_mt.training.batching import Batcher
from slgan_mt.training.distributed.process_group import ProcessGroup
from slgan_mt.training.trainer import Trainer

from tiny import FEW, SAMPLE, tiny_run


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def test_tasks_that_punctuate_a_sentence_differently_share_it_and_take_turns(encoder, tmp_path):
    narrow = written(tmp_path / "ner.conll", (SAMPLE / "dev.conll").read_text("utf-8").replace("。", "."))
    config = load_config(None, [f"encoder={encoder}", *FEW, f"tasks.ner.train={narrow}"])
    tasks = load_tasks(config)[0]
    examples = assemble(config, tasks).examples.take(np.arange(40))
    assert {each.units.text[-1] for each in examples} >= {"。", "."}
    assert all(len(each.targets) == 3 for each in examples)
    assert all(len(target.gold) == len(each.pieces.rows) for each in examples for target in each.targets.values())
    assert len(assemble(config, tasks).examples) == 40 < len(assemble(config, tasks, canonical=False).examples)


def test_masking_hides_that_share_of_the_units_afresh_at_each_step(encoder):
    config = load_config(None, [f"encoder={encoder}", *FEW, "train.masking=0.3"])
    _, spec, examples, _ = assemble(config, load_tasks(config)[0])
    batcher = Batcher(examples, list(spec.heads.values()), config.train, ProcessGroup(), 4096)
    first, second, again = (batcher.share(np.arange(40), step, False).micro_batches[0] for step in (0, 1, 0))
    hidden = first.pieces == spec.tokenizer.backend.token_to_id("[MASK]")
    assert 0.24 < hidden[first.tasks[0].rows].mean() < 0.36 and hidden.sum() == hidden[first.tasks[0].rows].sum()
    assert (first.pieces == again.pieces).all() and (first.pieces != second.pieces).any()


@pytest.mark.parametrize("seed", range(3))
def test_swapped_entities_bring_their_tags_and_leave_every_path_legal(encoder, seed):
    _, _, spec, examples = tiny_run(encoder, *FEW)
    tag_sets = list(spec.heads.values())

    def tagged_pieces(batch):
        columns = ([each.pieces.ids[each.pieces.rows], *(own.gold for own in each.targets.values())] for each in batch)
        return [list(zip(*each, strict=True)) for each in columns]

    varied = swapped(examples, 0.9, tag_sets, spec.tokenizer, np.random.default_rng(seed))
    before, after = tagged_pieces(examples), tagged_pieces(varied)
    assert sum(map(list.__ne__, before, after)) > 10 and set().union(*after) <= set().union(*before)
    for old, new in zip(examples, varied, strict=True):
        assert (old.pieces.ids[[0, -1]] == new.pieces.ids[[0, -1]]).all()
        for tags, target in zip(tag_sets, new.targets.values(), strict=True):
            assert (
                tags.legal()[np.append(-2, target.gold[:-1]), target.gold].all() and tags.legal()[-1, target.gold[-1]]
            )
        old_labels, new_labels = (
            [span.label for span in tag_sets[2].to_spans(x.units, x.targets[2].gold)] for x in (old, new)
        )
        assert old_labels == new_labels


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.tuples(st.sampled_from([0.1, 0.5, 0.9, 1]), st.booleans()), min_size=1))
def test_error_average_precision_is_the_mean_precision_at_each_wrong_span(spans):
    spans = [*spans, (0.5, False)]
    at_each = [np.mean([not right for p, right in spans if p <= limit]) for limit, right in spans if not right]
    assert error_average_precision(*map(np.array, zip(*spans, strict=True))) == pytest.approx(np.mean(at_each))


def test_both_players_are_scored_at_finding_wrong_spans(trained):
    scores = json.loads((trained.folder / "metrics.json").read_bytes())["dev"]["pos"]
    chance = 1 - scores["gold_words_f1"]
    assert chance < scores["crf_error_ap"] != scores["discriminator_error_ap"] > chance


def test_self_training_starts_from_the_labelled_files_and_keeps_to_its_dictionary(encoder, tmp_path, monkeypatch):
    dev = read(Source(SAMPLE / "test.conll", "ws")).sentences[0].text
    text = written(tmp_path / "raw.txt", "".join(f"{number}王明去了。\n" for number in range(60)) + dev)
    words = written(tmp_path / "words.txt", "王明去\n")
    arguments = [f"encoder={encoder}", f"output={tmp_path / 'run'}", *FEW[:4], f"unlabelled=[{text}]"]
    arguments += [f"dictionary={words}", "train.epochs=4", "train.lr=3e-3", "train.checkpoint_steps=1"]
    sizes, step = [], Trainer.step

    def failing(trainer, batch):
        sizes.append(len(trainer.examples))
        if len(sizes) == 15:
            raise OSError("Lost power.")
        step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", failing)
    with pytest.raises(OSError, match="Lost power"):
        fit(None, *arguments)
    run = fit(None, *arguments)
    assert sizes == [40] * 4 * 3 + [100] * (4 * 7 + 1)  # neither stage is trained twice, and the dev sentence stays out
    assert run.tagger().cut("7王明去了。")[1] == "王明去" and 0 < run.metrics["first_stage_dev"]["ws"]["f1"] < 1
    assert load_config(run.path / "config.yaml").start_from is None and not (run.path / ".first-stage").exists()
    written(words, "王明\n")
    with pytest.raises(InputError, match="other contents of dictionary"):
        fit(None, *arguments)


def test_a_starting_model_learns_a_new_label_before_it_labels_the_text(trained, tmp_path):
    new = written(tmp_path / "new.conll", (SAMPLE / "dev.conll").read_text("utf-8").replace("-LOC", "-AREA"))
    text = written(tmp_path / "raw.txt", "小李后天去广州。\n")
    for name, data in (("known", SAMPLE / "dev.conll"), ("new", new)):
        settings = {
            "start_from": trained.folder,
            "unlabelled": [text],
            "tasks": {"ner": {"kind": "ner", "train": data}},
        }
        run = fit(settings, "train.epochs=1", output=tmp_path / name)
        assert ("first_stage_dev" in run.metrics) == (name == "new")


def test_a_requeued_job_with_overwrite_keeps_its_first_stage(encoder, tmp_path, monkeypatch, capsys):
    text = written(tmp_path / "raw.txt", "小李后天去广州。\n")
    arguments = [f"encoder={encoder}", f"output={tmp_path / 'run'}", *FEW[:4], f"unlabelled=[{text}]", "overwrite=true"]
    monkeypatch.delattr("slgan_mt.training.teacher.predictions")  # so that each launch dies between the stages
    for epochs, trains_first_stage in ((1, True), (1, False), (2, True)):
        with pytest.raises(NameError, match="predictions"):
            fit(None, *arguments, f"train.epochs={epochs}")
        assert ("labelled files alone" in capsys.readouterr().err) == trains_first_stage


def test_a_missing_text_is_named_before_any_training(encoder, tmp_path):
    with pytest.raises(InputError, match="absent"):
        fit(None, f"encoder={encoder}", f"output={tmp_path / 'run'}", f"unlabelled=[{tmp_path / 'absent'}]")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("mark", ["-DOCSTART- O\n\n", "# newdoc id = 7\n"])
def test_the_sentences_of_a_document_are_one_text(tmp_path, mark):
    path = written(tmp_path / "data", f"{mark}Ann B-PER\nran O\n\nBo _\n\nto O\nRome B-LOC\n\n{mark}Cy B-PER\n")
    reader, found = Reader(Source(path, "ner", "word", documents=True)), []
    for document, _, _ in reader:
        found.append(document)
        assert path.read_text().split("\n")[reader.line_at(document, len(document.text) - 1) - 1][:2] in ("Ro", "Cy")
    assert [each.text for each in found] == ["Ann ran\nBo\nto Rome", "Cy"]
    assert found[0].spans == (Span(0, 3, "PER"), Span(8, 10, UNKNOWN), Span(14, 18, "LOC"))
    assert [found[0].text[start:end] for start, end in found[0].tokens] == found[0].text.split()
    with pytest.raises(InputError, match="marks no document"):
        read(Source(SAMPLE / "dev.conll", "ner", documents=True))


def test_a_model_of_documents_uses_the_sentence_before(encoder, tmp_path, slgan, capsys):
    documents = [f"-DOCSTART- O\n\n{cue} O\n. O\n\nX B-{label}\n. O\n\n" for cue, label in (("a", "PER"), ("b", "LOC"))]
    data = written(tmp_path / "data.conll", "".join(16 * documents))
    task = {"kind": "ner", "train": data, "dev": data, "documents": True}
    train = {"epochs": 8, "batch_size": 2, "lr": 3e-3, "dropout": 0}
    run = fit({"encoder": encoder, "unit": "word", "tasks": {"ner": task}, "train": train}, output=tmp_path / "run")
    capsys.readouterr()
    results = Tagger.from_pretrained(run.path)(["a .\nX .", "b .\nX ."])
    assert [result["entities"][0]["label"] for result in results] == ["PER", "LOC"]
    assert json.loads(slgan("evaluate", run.path, data, "--json"))["f1"] == 1
    assert json.loads(slgan("evaluate", run.path, data, "--json", "--no-documents"))["f1"] <= 0.5
