"""Runs that are killed, stopped or damaged end as if they had not been. `--kills N` sets how often one is killed."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import psutil
import pytest
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

from slgan_mt.config import load_config, load_ds_config
from slgan_mt.errors import InputError
from slgan_mt.model.encoder import PackedEncoder
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.run import train
from slgan_mt.training.trainer import Trainer

from forked import Launch, limit_files, poison, stop_at, wait_for
from launch import ROOT, finish, free_port, start
from taggers import SAVED
from tiny import EXACT, FEW, tiny_settings


@pytest.fixture(scope="module")
def brief(encoder):
    """Six steps in two epochs, on forty sentences."""
    settings = ["train.epochs=2", "train.batch_size=14", "train.lr=5e-4", "train.checkpoint_steps=1"]
    return [*tiny_settings(encoder), *FEW, *settings]


def run(folder, *settings, ds_config="zero2.json"):
    return train(load_config(None, [*settings, f"output={folder}"]), load_ds_config(Path(ds_config)))


def interrupted(folder, step, *settings, **options):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(Trainer, "step", Trainer.step)  # puts it back afterwards
        stop_at(step)
        run(folder, *settings, **options)
    return folder


def steps_saved(folder):
    return sorted(int(path.name[5:]) for path in (folder / "checkpoints").glob("step-*"))


def weights(folder):
    return load_file(folder / "model/model.safetensors")


def outcome(folder):
    """All that a run leaves, but for its timings. The curves are as they were written, with nothing purged."""
    log = EventAccumulator(str(folder / "tensorboard"), {"scalars": 0}, purge_orphaned_data=False).Reload()
    tags = [tag for tag in log.Tags()["scalars"] if "per_second" not in tag]
    metrics = json.loads((folder / "metrics.json").read_bytes())
    metrics["epochs"] = [epoch["dev_mean"] for epoch in metrics["epochs"]]
    return {
        "curves": {tag: [(event.step, event.value) for event in log.Scalars(tag)] for tag in tags},
        "metrics": metrics,
        "model": [(folder / "model" / name).read_bytes() for name in ("model.safetensors", "model.json")],
    }


@pytest.fixture(scope="module")
def unbroken(brief, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "run"
    run(folder, *brief, *EXACT)
    return folder


@pytest.fixture(scope="module")
def halfway_original(brief, tmp_path_factory):
    return interrupted(tmp_path_factory.mktemp("halfway") / "run", 4, *brief, *EXACT)


@pytest.fixture
def halfway(halfway_original, tmp_path):
    """A run that was stopped in its second epoch."""
    return Path(shutil.copytree(halfway_original, tmp_path / "run"))


def kill_at_random(settings, folder, dice, within_a_save, seconds):
    """Returns whether the kill left a checkpoint half written."""
    draft, launches, saved = folder / "checkpoints/partial", folder / "launches.jsonl", steps_saved(folder)
    recorded, launch = len(launches.read_bytes()) if saved else 0, Launch(2, *settings, f"output={folder}")
    if within_a_save:
        moment = draft / dice.choice(["", "weights.safetensors", "exp_avg_sq.safetensors", "progress.json"])
        assert wait_for(lambda: steps_saved(folder) != saved and moment.exists(), launch.running), launch.end()
    else:  # anywhere from the loading of the checkpoint to the second one after it
        assert wait_for(lambda: launches.stat().st_size > recorded, launch.running), launch.end()
        deadline = time.monotonic() + dice.uniform(0, seconds)
        wait_for(lambda: time.monotonic() > deadline or steps_saved(folder)[-1] > saved[-1] + 2, launch.running)
    launch.send(signal.SIGKILL)
    assert launch.end()[0] == [-signal.SIGKILL] * 2
    return within_a_save and draft.exists()


def test_a_run_killed_at_random_moments_ends_bit_identical(brief, tmp_path, request):
    kills, dice, folder = request.config.getoption("kills"), random.Random(0), tmp_path / "run"
    epochs = 2 * kills  # enough to outlast them
    settings = [*brief, "train.checkpoint_steps=2", f"train.epochs={epochs}", "train.patience=1000"]
    Launch(2, *settings, f"output={tmp_path / 'whole'}").finish()
    seconds = 2 * median(
        epoch["seconds"] for epoch in json.loads((tmp_path / "whole/metrics.json").read_bytes())["epochs"]
    )
    mid_save = sum(kill_at_random(settings, folder, dice, kill % 2 == 0, seconds) for kill in range(kills))
    output = Launch(2, *settings, f"output={folder}").finish()
    print(f"{kills} kills, {mid_save} of them seen to be within a save")
    assert "from the checkpoint" in output and "damaged" not in output and mid_save
    assert outcome(folder) == outcome(tmp_path / "whole")
    assert [step for step, _ in outcome(folder)["curves"]["crf_loss/total"]] == list(range(1, 3 * epochs + 1))


@pytest.mark.parametrize(
    ("ds_config", "precision"), [("zero2", "bf16"), ("zero2_offload", "fp32"), ("zero3", "fp32"), ("zero3", "bf16")]
)
def test_every_stage_and_precision_goes_on_exactly(brief, tmp_path, ds_config, precision):
    settings, ds_config = [*brief, f"train.precision={precision}"], f"{ds_config}.json"
    run(tmp_path / "whole", *settings, ds_config=ds_config)
    run(interrupted(tmp_path / "run", 4, *settings, ds_config=ds_config), *settings, ds_config=ds_config)
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")


@pytest.mark.parametrize("stage", [2, 3])
@pytest.mark.parametrize(("before", "after"), [(2, 1), (1, 2)])
def test_a_run_goes_on_with_another_number_of_ranks(brief, unbroken, tmp_path, stage, before, after):
    (tmp_path / "ds.json").write_text(
        json.dumps({"zero_optimization": {"stage": stage, "stage3_param_persistence_threshold": 0}})
    )
    arguments = ["--ds_config", tmp_path / "ds.json", *brief, *EXACT, f"output={tmp_path / 'run'}"]
    # Only the last rank is signalled; the others learn of it.
    statuses, logs = Launch(before, *arguments, prepare=partial(stop_at, 4, victim=before - 1)).end()
    assert statuses == [143] * before, "".join(logs)
    assert f"on {after} rank(s) in float32, from the checkpoint at step 4" in Launch(after, *arguments).finish()
    assert outcome(unbroken)["metrics"]["best_epoch"] == 2
    assert_close(weights(tmp_path / "run"), weights(unbroken), rtol=0, atol=1e-5)


def test_a_signal_during_scoring_does_not_wait_for_it(brief, unbroken, tmp_path, monkeypatch):
    end_epoch = Trainer._end_epoch

    def signalled(trainer, timing):
        os.kill(os.getpid(), signal.SIGINT)
        patch.setattr(PackedEncoder, "forward", lambda *_: pytest.fail("it went on scoring"))
        end_epoch(trainer, timing)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Trainer, "_end_epoch", signalled)
        run(tmp_path, *brief, *EXACT, "train.checkpoint_steps=null")
    assert steps_saved(tmp_path) == [3]
    run(tmp_path, *brief, *EXACT)
    assert outcome(tmp_path) == outcome(unbroken)


@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)], ids=["alone", "group"]
)
def test_a_signal_to_the_launcher_saves_and_leaves_no_orphan(encoder, tmp_path, send, number):
    for name in ("launcher.sh", ".python-version", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("slgan_mt", "ds_configs"):
        (tmp_path / name).symlink_to(ROOT / name)
    # An environment that looks up to date and is empty, so that the tests' own is used.
    script = r"""mkdir -p .venv/bin; cat pyproject.toml constraints.txt | cksum >.venv/installed
        echo "echo 'pip from $PWD/.venv/ (python $(cat .python-version))'" >.venv/bin/pip; chmod +x .venv/bin/pip"""
    finish(start("sh", "-c", script, cwd=tmp_path))
    count, folder = 1 if send is os.killpg else 2, tmp_path / "run"
    flags = [f"--num_accelerators={count}", f"--master_port={free_port()}", "--"]
    settings = [*tiny_settings(encoder), f"output={folder}", "train.epochs=9999", "train.patience=9999"]
    command = ["env", "--default-signal=INT", tmp_path / "launcher.sh"]  # a background job inherits it ignored
    launcher = start(*command, *flags, *settings, DS_ACCELERATOR="cpu", LOCAL_SIZE=str(count))
    try:
        assert wait_for((folder / "tensorboard").exists, lambda: launcher.poll() is None), launcher.stdout.read()
        family = psutil.Process(launcher.pid).children(recursive=True)
        send(launcher.pid, number)
        assert launcher.wait(60) == 128 + number
        assert len(family) >= 2 + count and not any(member.is_running() for member in family)
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(launcher.pid, signal.SIGKILL)
        raise
    output = launcher.stdout.read()
    assert f"checkpoint at step {steps_saved(folder)[0]}." in output and "Traceback" not in output


def test_a_rank_whose_launcher_dies_is_told_to_stop(tmp_path):
    (tmp_path / "rank.py").write_text(
        "import time\nfrom slgan_mt.training.distributed.supervision import StopRequest\n"
        "with StopRequest() as stop:\n    stop.deferred = True\n    print(flush=True)\n"
        "    for _ in range(300): time.sleep(0.1 * (not stop.signal))\nprint(stop.signal)"
    )
    (tmp_path / "deepspeed").write_text(f'"{sys.executable}" "{tmp_path}/rank.py"; true')
    launcher = start("sh", tmp_path / "deepspeed", PYTHONPATH=str(ROOT))
    launcher.stdout.readline()
    launcher.kill()
    assert launcher.stdout.read().strip() == str(signal.SIGTERM.value)


@pytest.mark.parametrize("victim", [0, 2])
def test_when_a_rank_dies_the_others_say_which(brief, tmp_path, victim):
    die = partial(stop_at, 2, number=signal.SIGKILL, victim=victim)
    statuses, logs = Launch(3, *brief, f"output={tmp_path}", prepare=die).end()
    assert statuses.pop(victim) == -signal.SIGKILL and statuses == [2, 2]
    for log in logs[:victim] + logs[victim + 1 :]:
        assert f"Error: Rank {victim} on " in log and "has died" in log and "Traceback" not in log


def poison_then_stop(rank):
    poison("pos", [1], rank, victim=1)
    stop_at(2, rank)


@pytest.mark.parametrize("ds_config", ["zero2.json", "zero3.json"])
def test_a_step_that_is_not_finite_on_one_rank_is_skipped_on_all(brief, tmp_path, ds_config):
    launch = Launch(2, "--ds_config", ds_config, *brief, f"output={tmp_path}", prepare=poison_then_stop)
    assert launch.end()[0] == [143, 143]
    for name in ("weights", "exp_avg", "exp_avg_sq"):
        before, after = (load_file(tmp_path / f"checkpoints/step-{step}/{name}.safetensors") for step in (1, 2))
        assert_close(after, before, rtol=0, atol=0)
    assert run(tmp_path, *brief)["skipped_steps"] == 1
    curves = outcome(tmp_path)["curves"]
    assert [value for _, value in curves["skipped_steps/total"]] == [0, 1, 1, 1, 1, 1]
    assert [step for step, _ in curves["crf_loss/total"]] == [1, 3, 4, 5, 6]


def test_the_last_few_checkpoints_are_kept(halfway):
    assert steps_saved(halfway) == [2, 3, 4]


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("exp_avg.safetensors", lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]),
        ("weights.safetensors", lambda data: data[:100]),
        ("progress.json", lambda data: data.replace(b'"step": 4', b'"step": 5')),
        ("progress.json", lambda data: b"[]"),
        ("checksums.json", lambda data: b""),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(brief, unbroken, halfway, capsys, name, harm):
    path = halfway / "checkpoints/step-4" / name
    path.write_bytes(harm(path.read_bytes()))
    run(halfway, *brief, *EXACT)
    assert "Going on from step-3" in capsys.readouterr().err
    assert outcome(halfway) == outcome(unbroken)


def test_checkpoints_that_cannot_be_used_are_left_alone(brief, halfway):
    for path in halfway.glob("checkpoints/*/best.safetensors"):
        path.unlink()
    with pytest.raises(InputError, match=r"step-4 is damaged.*No other is whole"):
        run(halfway, *brief, *EXACT)
    (halfway / "checkpoints/step-4/progress.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="has format 99"):
        run(halfway, *brief, *EXACT)
    assert steps_saved(halfway) == [2, 3, 4]


def fill_disk_for_curves(rank):
    step = Trainer.step
    Trainer.step = lambda *arguments: (limit_files(1000, rank), step(*arguments))


@pytest.mark.parametrize("full", ["checkpoint", "curves"])
def test_a_full_disk_gets_one_message_and_loses_nothing(brief, unbroken, halfway, full):
    prepare = partial(limit_files, 100_000) if full == "checkpoint" else fill_disk_for_curves
    (status,), (log,) = Launch(1, *brief, *EXACT, f"output={halfway}", prepare=prepare).end()
    assert status == 2 and log.count("Error:") == 1 and "disk is full" in log and "Traceback" not in log, log
    assert sorted(path.name for path in (halfway / "checkpoints").iterdir()) == ["step-2", "step-3", "step-4"]
    run(halfway, *brief, *EXACT)
    assert outcome(halfway) == outcome(unbroken)


def test_a_changed_run_goes_on_only_when_asked_and_is_recorded(brief, unbroken, halfway):
    with pytest.raises(InputError, match=r"train.lr=0.0005, not 0.0\. Set amend=true"):
        run(halfway, *brief, *EXACT, "train.lr=0")
    with pytest.raises(InputError, match=r"batch_size=14, not 9\. For a new run"):
        run(halfway, *brief, *EXACT, "train.lr=0", "train.batch_size=9", "amend=true")
    stopped = load_file(halfway / "checkpoints/step-4/weights.safetensors")["generator.encoder.norm.weight"].clone()
    run(halfway, *brief, *EXACT, "train.lr=0", "amend=true", "train.micro_batch_tokens=999", ds_config="zero1.json")
    assert weights(halfway)["encoder.norm.weight"].equal(stopped)
    with pytest.raises(InputError, match=r"epochs=2, not 3\. For a new run"):
        run(halfway, *brief, *EXACT, "train.lr=0", "train.epochs=3", "amend=true")

    first, second = map(json.loads, (halfway / "launches.jsonl").read_text().splitlines())
    assert [(each["checkpoint"], each["settings"]["train"]["lr"]) for each in (first, second)] == [
        (None, 5e-4),
        ("step-4", 0),
    ]
    assert "stage 1" in second["layout"] and second["packages"]["psutil"] == psutil.__version__
    if (ROOT / ".git").exists():
        assert second["commit"].startswith(finish(start("git", "rev-parse", "HEAD")).strip())


def test_overwrite_discards_another_commands_work_but_not_its_own(brief, unbroken, halfway, capsys):
    assert steps_saved(interrupted(halfway, 1, *brief, *EXACT, "overwrite=true")) == [1]
    run(halfway, *brief, *EXACT, "overwrite=true")
    assert "from the checkpoint at step 1" in capsys.readouterr().err
    assert outcome(halfway) == outcome(unbroken)
    with pytest.raises(InputError, match="replace the model that it starts from"):
        run(halfway, *brief, "overwrite=true", f"start_from={halfway}/model")
    (halfway / "metrics.json").write_text("")
    with pytest.raises(InputError, match="scores cannot be read"):
        run(halfway, *brief, *EXACT)


def test_fewer_checkpoints_free_the_disk_before_anything_is_written(brief, halfway):
    folder = RunFolder(load_config(None, [*brief, *EXACT, f"output={halfway}", "train.keep_checkpoints=1"]))
    folder.begin({})
    assert steps_saved(halfway) == [4]


def test_a_port_that_is_taken_is_named(brief, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        launch = Launch(2, *brief, f"output={tmp_path}", port=taken.getsockname()[1])
        launch.ranks[0].join(100)
        launch.send(signal.SIGKILL)
    statuses, logs = launch.end()
    assert statuses[0] == 2 and "Set --master_port" in logs[0]


def test_another_encoder_under_the_same_name_is_refused(brief, encoder, tmp_path):
    own = Path(shutil.copytree(encoder, tmp_path / "encoder"))
    interrupted(tmp_path / "run", 1, *brief, f"encoder={own}")
    (own / "tokenizer.json").write_text((own / "tokenizer.json").read_text().replace('"##z"', '"##zz"'))
    with pytest.raises(InputError, match="encoder is not the one"):
        run(tmp_path / "run", *brief, f"encoder={own}")


def released_run(folder, version):
    shutil.copytree(SAVED / f"checkpoint{version}", folder, dirs_exist_ok=True)
    settings = (folder / "config.yaml").read_text().replace("SAVED", str(SAVED / "checkpoint_run"))
    (folder / "config.yaml").write_text(settings)
    return load_config(folder / "config.yaml", [f"output={folder}"])


def test_a_released_checkpoint_goes_on_to_its_model(tmp_path):
    train(released_run(tmp_path, 2), load_ds_config(None))
    assert json.loads((tmp_path / "launches.jsonl").read_text())["checkpoint"] == "step-3"
    assert_close(weights(tmp_path), load_file(SAVED / "checkpoint_run/expected.safetensors"), rtol=0, atol=1e-5)
    assert json.loads((tmp_path / "model/model.json").read_bytes())["canonical"] is False  # as it was trained


def test_a_pickled_checkpoint_is_refused_with_the_upgrade_step(tmp_path):
    config = released_run(tmp_path, 2)
    (tmp_path / "checkpoints/step-3/progress.json").write_text('{"format_version": 1}')
    with pytest.raises(InputError, match=r"has format 1\. Go on with the run once under slgan-mt 0\.3\.0"):
        train(config, load_ds_config(None))


def test_two_nodes_in_two_network_namespaces_equal_one(brief, unbroken, tmp_path):
    names = [f"slgan{os.getpid()}{end}" for end in "ab"]
    setup = [f"ip netns add {name}" for name in names]
    setup.append(f"ip link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
    for node, name in enumerate(names):
        setup += [
            f"ip -n {name} {each}"
            for each in (f"addr add 10.0.0.{node + 1}/24 dev wire", "link set wire up", "link set lo up")
        ]
    (tmp_path / "hostfile").write_text("10.0.0.1 slots=1\n10.0.0.2 slots=1\n")
    launcher = ["deepspeed", f"--hostfile={tmp_path}/hostfile", "--no_ssh", "--master_addr=10.0.0.1"]
    arguments = [ROOT / "slgan_mt/train.py", *brief, *EXACT, f"output={tmp_path}/run"]
    variables = {"DS_ACCELERATOR": "cpu", "GLOO_SOCKET_IFNAME": "wire", "OMP_NUM_THREADS": "1"}
    try:
        if subprocess.run(["sh", "-ec", "\n".join(setup)], capture_output=True).returncode:
            pytest.skip("network namespaces need root and iproute2")
        nodes = [
            start("ip", "netns", "exec", name, *launcher, f"--node_rank={node}", *arguments, **variables)
            for node, name in enumerate(names)
        ]
        first, second = map(finish, nodes)
    finally:
        subprocess.run(["sh", "-c", "\n".join(f"ip netns delete {name}" for name in names)], capture_output=True)
    assert "on 2 rank(s)" in first and "test ner" in first and "test ner" not in second
    assert_close(weights(tmp_path / "run"), weights(unbroken), rtol=0, atol=1e-5)
