"""Whole runs on the sample, with a tiny encoder."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugin_util import markdown_to_safe_html
from torch.testing import assert_close

from slgan_mt import Tagger
from slgan_mt.cli import main
from slgan_mt.config import load_config, load_ds_config
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.data.sentence import Sentence, Span
from slgan_mt.errors import InputError
from slgan_mt.model.hardware import runs_kernels
from slgan_mt.storage.model_folder import load_model
from slgan_mt.training.assembly import assemble
from slgan_mt.training.distributed.engine import Engine
from slgan_mt.training.distributed.optimizer import lr_factor
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.run import train
from slgan_mt.training.tensorboard_logger import _error
from slgan_mt.training.trainer import Trainer

from forked import poison
from launch import finish, start
from tiny import FEW, SAMPLE, tiny_settings, write_encoder

TASKS = ("ws", "pos", "ner")


@pytest.fixture
def run(encoder, tmp_path):
    """Trains in this process. Later calls name the same output."""

    def call(*settings, ds_config="zero2.json"):
        brief = [
            *tiny_settings(encoder),
            f"output={tmp_path / 'run'}",
            "train.epochs=1",
            "train.batch_size=64",
            "train.lr=3e-3",
        ]
        return train(load_config(None, [*brief, *settings]), load_ds_config(Path(ds_config)))

    return call


def slgan(capsys, *arguments):
    """The exit status, standard output and standard error of a command."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code, *capsys.readouterr()


def events(folder):
    return EventAccumulator(str(folder / "tensorboard")).Reload()


def test_the_launched_run_learns_and_fills_its_folder(trained):
    folder, output, _ = trained
    assert {"config.yaml", "metrics.json", "tensorboard", "checkpoints", "model"} <= {
        path.name for path in folder.iterdir()
    }
    metrics = json.loads((folder / "metrics.json").read_bytes())
    assert metrics["test"]["ws"]["f1"] > 0.6 and metrics["test"]["pos"]["f1"] > 0.4 and metrics["test"]["ner"]["f1"] > 0
    assert 0 < metrics["test"]["ws"]["r_oov"] < 1
    assert metrics["test"]["pos"]["gold_words_f1"] > metrics["test"]["pos"]["f1"]
    assert metrics["test"]["ner/dev"].items() <= metrics["dev"]["ner"].items()
    assert set(metrics["test"]["ner"]["labels"]) == {"PER", "LOC", "ORG"}
    assert f"{100 * metrics['test']['pos']['f1']:.2f}" in output
    assert load_config(folder / "config.yaml").train.lr == 3e-3


@pytest.mark.gpu
def test_the_first_lines_and_the_launch_record_say_what_runs_where(trained, encoder, device):
    launch, on_gpu = json.loads((trained.folder / "launches.jsonl").read_bytes()), device.type == "cuda"
    assert (launch["encoder"], launch["unit"], launch["device"] != "cpu") == (str(encoder), "char", on_gpu)
    assert launch["kernels"] is launch["graphs"] is runs_kernels(device)
    state = "on" if launch["kernels"] else "off"
    assert f"Encoder {encoder}, unit char\nDevice {launch['device']}, precision {launch['precision']}" in trained.output
    assert f"Triton kernels {state}, CUDA graphs {state}" in trained.output and launch["precision"] in ("fp32", "bf16")


def test_tensorboard_shows_both_players(trained):
    log = events(trained.folder)
    per_task = ["generator_loss", "crf_loss", "discriminator_out_loss", "discriminator_truth_loss", "gradient_norm"]
    per_task += ["discriminator_precision", "discriminator_recall", "tokens_per_second"]
    expected = {f"{name}/{task}" for name in per_task for task in (*TASKS, "total")}
    expected |= {"learning_rate/encoder", "learning_rate/crf", "dev_f1/mean", "dev_f1/ner", "dev_r_oov/ws"}
    expected |= {"dev_crf_error_ap/pos", "dev_discriminator_error_ap/pos"}
    assert expected <= set(log.Tags()["scalars"])
    assert {f"dev_errors/{task}/text_summary" for task in TASKS} == set(log.Tags()["tensors"])

    def curve(tag):
        return torch.tensor([event.value for event in log.Scalars(tag)])

    assert_close(curve("generator_loss/pos"), curve("crf_loss/pos") + 0.5 * curve("discriminator_out_loss/pos"))
    assert_close(curve("crf_loss/total"), sum(curve(f"crf_loss/{task}") for task in TASKS))
    for tag in ("crf_loss/total", "discriminator_loss/total"):
        assert curve(tag)[-3:].mean() < 0.7 * curve(tag)[0]


def test_dev_errors_stay_text():
    text = "[a](http://x) <b>*c*</b>\n# d"
    html = markdown_to_safe_html(_error(Sentence(text, (), (Span(0, len(text), "X"),)), [], labels=True))
    assert html.startswith("<pre><code>") and html.count("<") == 4


@pytest.mark.parametrize("task", TASKS)
def test_evaluate_repeats_the_runs_scores(trained, capsys, task):
    status, output, _ = slgan(
        capsys, "evaluate", trained.folder / "model", SAMPLE / "test.conll", "--task", task, "--json"
    )
    expected = json.loads((trained.folder / "metrics.json").read_bytes())["test"][task]
    assert status == 0 and json.loads(output).items() >= expected.items()


def test_commands_name_the_cause_without_a_traceback(trained, capsys, tmp_path):
    for arguments, cause in [
        (["evaluate", trained.folder, SAMPLE / "test.conll", "--task", "x"], "Its tasks are ws, pos, ner"),
        (["evaluate", tmp_path, SAMPLE / "test.conll", "--task", "ws"], "Cannot load the model"),
        (["score", SAMPLE / "test.conll", SAMPLE / "dev.conll", "--kind", "ws"], "differ in sentence 1"),
        (["train", "train.epoch=1"], "train.epochs"),
        (["train", f"encoder={tmp_path}", f"output={tmp_path}/run"], "set encoder to that folder"),
        (["train", f"tasks.ws.dev={tmp_path}/absent", f"output={tmp_path}/run"], "absent"),
    ]:
        status, output, errors = slgan(capsys, *arguments)
        assert (status, output) == (2, "") and cause in errors


def test_score_prints_a_table_or_json(capsys, tmp_path):
    for name, tags in (("gold", "a/NR b/VV"), ("guess", "a/NR b/NV")):
        (tmp_path / name).write_text(tags + "\n")
    arguments = ["score", tmp_path / "gold", tmp_path / "guess", "--kind", "pos"]
    assert json.loads(slgan(capsys, *arguments, "--json")[1])["f1"] == 0.5
    assert slgan(capsys, *arguments)[1].split()[-6:] == ["all", "50.00", "50.00", "50.00", "50.00", "2"]


def test_check_counts_what_was_read(capsys):
    result = json.loads(
        slgan(capsys, "check", SAMPLE / "dev.conll", SAMPLE / "test.conll", "--kind", "ner", "--json")[1]
    )
    assert (result["sentences"], result["spans"], result["labels"]["PER"]) == (80, 90, 21)


def test_a_finished_run_prints_its_scores_and_is_left_alone(trained):
    before = {path: path.stat().st_mtime_ns for path in trained.folder.rglob("*")}
    output = finish(start("slgan", "train", *trained.settings))
    assert "has finished" in output and "test ner" in output
    assert before == {path: path.stat().st_mtime_ns for path in trained.folder.rglob("*")}


def test_only_overwrite_replaces_a_run_and_only_once_the_new_one_can_start(run, tmp_path):
    data = Path(shutil.copy(SAMPLE / "dev.conll", tmp_path))
    first = run(f"tasks.ws.dev={data}")
    (tmp_path / "run" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"train\.seed=0, not 1"):
        run(f"tasks.ws.dev={data}", "train.seed=1")
    with pytest.raises(InputError, match="window=9999"):
        run("overwrite=true", "window=9999")
    assert run(f"tasks.ws.dev={data}") == first
    shutil.copy(SAMPLE / "test.conll", data)
    with pytest.raises(InputError, match=r"other contents of tasks\.ws\.dev"):
        run(f"tasks.ws.dev={data}")
    assert run("overwrite=true", "train.seed=1")["dev"] != first["dev"]
    assert len(list((tmp_path / "run" / "tensorboard").iterdir())) == 1
    assert (tmp_path / "run" / "notes.txt").read_text() == "mine"


def test_a_folder_of_someone_elses_is_never_cleared(run, tmp_path):
    (tmp_path / "run" / "model").mkdir(parents=True)
    with pytest.raises(InputError, match="no run made it"):
        run("overwrite=true")


def test_a_run_that_finishes_while_another_starts_is_kept(run, tmp_path):
    run()
    late = RunFolder(load_config(tmp_path / "run/config.yaml"))
    with pytest.raises(InputError, match="just finished"):
        late.begin({})
    assert (tmp_path / "run/model/model.json").exists()


def test_the_order_of_the_tasks_is_part_of_a_run(trained):
    config = load_config(trained.folder / "config.yaml")
    config.tasks = dict(reversed(config.tasks.items()))
    with pytest.raises(InputError, match="ws, pos, ner, not ner, pos, ws"):
        RunFolder(config).finished()


def test_two_runs_cannot_share_a_folder(run, tmp_path):
    other = RunFolder(load_config(None, [f"output={tmp_path / 'run'}"]))
    other.begin({})
    with pytest.raises(InputError, match="Another run"):
        run()


def test_early_stopping_keeps_the_best_epoch(run, tmp_path, monkeypatch, capsys):
    step = Engine.step
    # Climbing the loss from the fourth epoch on makes the third the best.
    factors = iter([1.0] * 15 + [-3.0] * 100)
    monkeypatch.setattr(Engine, "step", lambda *arguments: step(*arguments[:-1], next(factors)))
    metrics = run("train.epochs=20", "train.patience=2", "gan.enabled=false")
    means = [epoch["dev_mean"] for epoch in metrics["epochs"]]
    assert (metrics["best_epoch"], len(means), max(means)) == (3, 5, means[2])
    output = slgan(capsys, "evaluate", tmp_path / "run", SAMPLE / "dev.conll", "--task", "ws", "--json")[1]
    assert json.loads(output).items() >= metrics["dev"]["ws"].items()
    assert not any("discriminator" in tag for tag in events(tmp_path / "run").Tags()["scalars"])


@pytest.mark.parametrize(
    ("precision", "ds_config"), [("bf16", "zero2"), ("bf16", "zero2_offload"), ("bf16", "zero3"), ("fp16", "zero2")]
)
def test_half_precision_follows_fp32_and_saves_fp32(run, tmp_path, precision, ds_config):
    from deepspeed.accelerator import get_accelerator

    if precision == "fp16" and not get_accelerator().is_fp16_supported():
        with pytest.raises(InputError, match="fp16"):
            run("train.precision=fp16")
        return
    curves = []
    for each in ("fp32", precision):
        settings = [f"train.precision={each}", f"output={tmp_path / each}", "train.dropout=0", "gan.alpha=0"]
        run(*FEW, "train.batch_size=14", *settings, ds_config=f"{ds_config}.json")
        tags = ("crf_loss/total", "discriminator_loss/total", "gradient_norm/total")
        curves.append([event.value for tag in tags for event in events(tmp_path / each).Scalars(tag)])
    assert curves[1] == pytest.approx(curves[0], rel=0.03) and curves[1] != curves[0]
    transitions = load_file(tmp_path / precision / "model/model.safetensors")["heads.0.crf.transitions"]
    assert transitions.dtype == torch.float32 and not torch.equal(transitions, transitions.bfloat16().float())


@pytest.mark.parametrize(("ds_config", "gradient_only"), [("zero2.json", True), ("zero2_offload.json", False)])
def test_a_diverging_run_names_the_task_and_keeps_the_best_model(run, tmp_path, monkeypatch, ds_config, gradient_only):
    settings = [*FEW, "train.batch_size=10", "train.epochs=9", "train.patience=9", "train.cuda_graphs=false"]
    monkeypatch.setattr(Trainer, "step", Trainer.step)  # puts it back afterwards
    poison("pos", [2, *range(4, 99)], gradient_only=gradient_only)
    with pytest.raises(InputError, match="By step 14 the loss or gradient of pos was not finite 10 times"):
        run(*settings, "train.checkpoint_steps=2", ds_config=ds_config)
    assert not (tmp_path / "run" / "metrics.json").exists()
    assert sorted(path.name for path in (tmp_path / "run/checkpoints").iterdir()) == ["step-2", "step-4"]
    assert Tagger.from_pretrained(tmp_path / "run")("小王去杭州")["words"][0]["score"] > 0


def test_fp16_that_diverges_between_two_logs_keeps_the_best_model(run, tmp_path, monkeypatch):
    from deepspeed.accelerator import get_accelerator

    monkeypatch.setattr(get_accelerator(), "is_fp16_supported", lambda: True)  # any CPU can, slowly
    monkeypatch.setattr(Trainer, "step", Trainer.step)
    poison("pos", range(20, 99))
    settings = ["train.batch_size=2", "train.epochs=2", "train.log_every=99", "train.cuda_graphs=false"]
    with pytest.raises(InputError, match="pos was not finite"):
        run(*FEW, *settings, "train.precision=fp16")
    assert (tmp_path / "run/model/model.safetensors").exists()


def test_a_short_run_that_never_takes_a_step_is_no_success(run, tmp_path):
    broken = write_encoder(tmp_path / "encoder", initializer_range=1e30)
    with pytest.raises(InputError, match="ws, pos, ner was never finite"):
        run(*FEW, f"encoder={broken}")


def test_running_out_of_memory_says_what_to_do(run, monkeypatch):
    monkeypatch.setattr(Engine, "step", lambda *_: torch.empty(2**55))
    with pytest.raises(InputError, match=r"Out of memory\. Lower train\.micro_batch_tokens"):
        run(*FEW)


def test_no_micro_batch_passes_the_token_budget_and_long_sentences_still_teach(run, tmp_path, monkeypatch):
    sentences = (SAMPLE / "dev.conll").read_text(encoding="utf-8")
    (tmp_path / "long.conll").write_text(sentences + "\n" + sentences.replace("\n\n", "\n"), encoding="utf-8")
    step, seen = Engine.step, []
    monkeypatch.setattr(Engine, "step", lambda *each: (seen.extend(each[1]), step(*each))[1])
    files = [f"tasks.{kind}.train={tmp_path}/long.conll" for kind in TASKS]
    run(*FEW, *files, "window=32", "train.micro_batch_tokens=100", "train.cuda_graphs=false")
    assert max(len(batch.pieces) for batch in seen) <= 100
    units = 2 * len("".join(line.split("\t")[0] for line in sentences.splitlines()))
    assert all(0.95 * units < task.counts[1] <= units for task in seen[0].tasks)
    assert events(tmp_path / "run").Scalars("crf_loss/total")[0].value < 20  # an impossible path would cost thousands


def test_a_run_starts_from_a_trained_model_with_new_labels_and_tasks(trained, tmp_path):
    (tmp_path / "ner.conll").write_text((SAMPLE / "dev.conll").read_text("utf-8").replace("-LOC", "-AREA"), "utf-8")
    tasks = [f"tasks.{name}.{key}" for name in ("new", "ner") for key in ("kind=ner", f"train={tmp_path}/ner.conll")]
    config = load_config(None, [f"start_from={trained.folder}", "keep_learned=false", "gan.layers=1", *tasks])
    model, spec, *_ = assemble(config, load_tasks(config)[0])
    source, old = load_model(trained.folder)
    new = model.generator.state_dict()
    assert all(new[key].equal(old[key]) for key in old if key.startswith("encoder."))
    assert model.discriminator.encoder.layers[0].up.weight.equal(old["encoder.layers.0.up.weight"])
    assert new["heads.1.hidden.weight"].equal(old["heads.2.hidden.weight"])
    assert new["heads.0.hidden.weight"].equal(old["heads.2.hidden.weight"])  # under another name too
    assert list(spec.tasks) == ["new", "ner"] and "LOC" not in spec.labels("ner")
    (ours, ours_next), (theirs, theirs_next) = (
        [each.tasks["ner"].tags.index(tag) for tag in (("B", "PER"), ("E", "PER"))] for each in (spec, source)
    )
    assert new["heads.1.output.weight"][ours].equal(old["heads.2.output.weight"][theirs])
    assert new["heads.1.crf.transitions"][ours, ours_next] == old["heads.2.crf.transitions"][theirs, theirs_next]
    assert not new["heads.1.output.weight"][0].equal(old["heads.2.output.weight"][0])  # AREA is not LOC
    config.gan.layers = 12
    assert assemble(config, load_tasks(config)[0]).model.discriminator.encoder.depth == model.generator.encoder.depth


@pytest.mark.parametrize("ds_config", ["zero2.json", "zero3.json"])
def test_word_units_on_an_encoder_that_runs_padded(run, tmp_path, ds_config):
    lines = ["Anna PROPN B-PER", "does AUX O", "n't PART O", "know VERB O", "St. PROPN B-LOC", "Ives PROPN I-LOC", ""]
    (tmp_path / "en.conll").write_text("\n".join(lines * 8))
    tasks = [
        f"tasks.{kind}.{key}"
        for kind in ("pos", "ner")
        for key in (f"kind={kind}", *(f"{split}={tmp_path}/en.conll" for split in ("train", "dev")))
    ]
    encoder = write_encoder(tmp_path / "encoder", "distilbert", hidden_dim=48)
    settings = ["unit=word", f"encoder={encoder}", "train.batch_size=1", "train.epochs=3", "train.head_lr=0.01"]
    dev = run(*tasks, *settings, ds_config=ds_config)["dev"]
    assert dev["ner"]["f1"] == dev["pos"]["gold_words_f1"] == dev["pos"]["f1"] == 1  # "St." is learned to be one word
    shutil.rmtree(encoder)
    frozen = ["train.epochs=1", "train.lr=0", "train.head_lr=0", "train.crf_lr=0", f"output={tmp_path}/again"]
    assert run(*tasks, *settings, *frozen, f"start_from={tmp_path}/run", ds_config=ds_config)["dev"] == dev
    assert [word["text"] for word in Tagger.from_pretrained(tmp_path / "run")("Anna doesn't")["words"]] == [
        "Anna",
        "does",
        "n't",
    ]


def test_the_rate_rises_then_falls_and_is_never_zero():
    assert [lr_factor(step, 6, warmup=0.5) for step in range(6)] == pytest.approx([1 / 3, 2 / 3, 1, 0.75, 0.5, 0.25])
    assert lr_factor(0, 1, warmup=0) == 1
