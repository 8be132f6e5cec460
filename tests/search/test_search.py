"""Sweeps and comparisons on a real local Ray. Each is costly, so each shows several things."""

import csv
import io
import ipaddress
import json
import math
import select
import shutil
import socket
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean, stdev
from types import SimpleNamespace

import psutil
import pytest
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

from slgan_mt import Tagger
from slgan_mt.cli import main
from slgan_mt.config import changed, load_config, load_ds_config
from slgan_mt.training.run import train

from launch import ROOT, finish, start
from tiny import SAMPLE

pytestmark = pytest.mark.skipif(psutil.cpu_count() < 2, reason="two trials or ranks need two cores")

FOUR = {"gan.lambda_": 0.25, "gan.tau": 2.0, "gan.alpha": 0.3, "gan.middle_size": 16}
ENCODERS = {"good": 1, "twin": 1, "blind": 0, "broken": math.nan}  # and what their weights are multiplied by
ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}


def write_run(folder, encoder, tasks, epochs):
    for split, sentences in {"train": 64, "dev": 20, "test": 20}.items():
        kept = (SAMPLE / f"{split}.conll").read_text().split("\n\n")[:sentences]
        (folder / f"{split}.conll").write_text("\n\n".join(kept) + "\n")
    settings = {"epochs": epochs, "patience": 9, "batch_size": 8, "head_lr": 0.01, "log_every": 1, "precision": "fp32"}
    run = {"encoder": str(encoder), "tasks": tasks, "gan": {"layers": 1, "middle_size": 24}, "train": settings}
    (folder / "run.yaml").write_text(json.dumps(run))
    return folder / "run.yaml"


def trials(output):
    ledgers = list(output.glob("slgan-*.json"))
    return {trial["name"]: trial for trial in json.loads(ledgers[0].read_text())["trials"]} if ledgers else {}


def events(run):
    return EventAccumulator(str(run / "tensorboard")).Reload()


def curve(run, tag="generator_loss/total"):
    return [event.value for event in events(run).Scalars(tag)]


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert process.poll() is None, finish(process)
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def writers(pid, path):
    found = []
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            found += [process] * any(file.path == str(path) for file in process.open_files())
    return found


def addresses(pid):
    found = set()
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            found |= {end.ip for each in process.net_connections() for end in (each.laddr, each.raddr) if end}
    return {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in found}


def survivors(processes):
    """Orphans that have exited may wait a while for their new parent to notice."""
    for _ in range(300):
        alive = []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                alive += [process] * (process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
        if not alive:
            break
        time.sleep(0.1)
    return alive


@contextmanager
def started(*command, **options):
    process = start(*command, **options | ENVIRONMENT)
    try:
        yield process
    finally:
        for member in family(process.pid) if process.poll() is None else ():
            with suppress(psutil.NoSuchProcess):
                member.kill()


@pytest.fixture(scope="module")
def swept(tmp_path_factory, encoder):
    """A sweep that is killed with one trial finished and one half done, and then started again with two more."""
    folder = tmp_path_factory.mktemp("sweep")
    files = {"train": "train.conll", "dev": "dev.conll", "test": "absent.conll"}
    write_run(folder, encoder, {"ws": {"kind": "ws", **files}}, epochs=6)
    space = {key: [value] for key, value in FOUR.items()} | {"encoder": list(ENCODERS)}
    for name, factor in ENCODERS.items():
        weights = shutil.copytree(encoder, folder / name) / "model.safetensors"
        save_file({key: factor * value for key, value in load_file(encoder / weights.name).items()}, weights)
    (folder / "space.yaml").write_text(json.dumps(space))
    (folder / "tokenizers.py").write_text("raise SystemExit('the working directory shadows a library')")
    seen = SimpleNamespace(folder=folder, output=folder / "runs/run-sweep")
    command = [sys.executable, ROOT / "tune/sweep.py", "--config", "run.yaml", "--space", "space.yaml", "--search=grid"]
    command.append("train.checkpoint_steps=4")

    def progress(name):
        return trials(seen.output).get(name, {"scores": [], "status": None})

    with socket.create_server(("127.0.0.1", 0)) as proxy:  # where any web request would go
        options = {"cwd": folder, "http_proxy": "http://{}:{}".format(*proxy.getsockname()), "no_proxy": "127.0.0.1"}
        with started(*command, "--trials=2", "--parallel=2", "--grace=9", **options) as driver:
            (worker,) = wait_for(lambda: writers(driver.pid, seen.output / "trials/001/train.log"), driver)
            wait_for(lambda: len(progress("001")["scores"]) >= 3, driver)
            worker.suspend()
            wait_for(lambda: progress("002")["status"] == "finished", driver)
            processes, seen.addresses, seen.at_kill = family(driver.pid), addresses(driver.pid), trials(seen.output)
            seen.second_log = (seen.output / "trials/002/train.log").read_text()
            seen.temporary = next(Path(each.environ()["HOME"]) for each in processes if each.name() == "raylet")
            driver.kill()
            driver.wait()
            worker.resume()
            seen.survivors = survivors(processes)
        # To Ray's memory monitor, were it on, the machine would be full.
        with started(*command, "--grace=2", RAY_memory_usage_threshold="0.001", **options) as driver:
            seen.said = finish(driver)
        seen.asked = select.select([proxy], [], [], 0)[0]
    seen.trials = trials(seen.output)
    return seen


def test_a_trial_finishes_while_another_is_under_way(swept):
    first, second = swept.at_kill.values()
    assert first["status"] == "unfinished" and len(first["scores"]) >= 3 and second["status"] == "finished"


def test_a_local_sweep_keeps_to_loopback_and_asks_no_web_service(swept):
    assert swept.addresses and all(address.is_loopback for address in swept.addresses)
    assert not swept.asked


def test_a_killed_sweep_leaves_no_process_and_no_temporary_file(swept):
    assert not swept.survivors
    assert swept.temporary.name.startswith("slgan-") and not swept.temporary.exists()


def test_a_restart_keeps_finished_trials_and_goes_on_from_checkpoints(swept):
    assert swept.trials["002"] == swept.at_kill["002"]
    assert (swept.output / "trials/002/train.log").read_text() == swept.second_log
    assert swept.trials["001"]["status"] == "finished" and len(swept.trials["001"]["scores"]) == 6
    assert "from the checkpoint" in (swept.output / "trials/001/train.log").read_text()


def test_asha_stops_a_poor_trial_on_rungs_from_before_the_kill(swept):
    poor = swept.trials["003"]
    assert poor["settings"]["encoder"].endswith("blind") and (poor["status"], len(poor["scores"])) == ("stopped", 2)


def test_a_diverging_trial_fails_alone(swept):
    failed = swept.trials["004"]
    assert failed["settings"]["encoder"].endswith("broken") and failed["status"] == "failed"
    assert "not finite" in failed["error"] and "holds" not in failed["error"] and "Traceback" not in swept.said


def test_each_of_the_four_settings_reaches_the_model(swept, tmp_path):
    """The interrupted trial's losses are those of the run alone, and differ from them if any setting is left out."""

    def alone(left_out):
        settings = [f"{key}={value}" for key, value in FOUR.items() if key != left_out]
        output = tmp_path / str(left_out)
        run = load_config(swept.folder / "run.yaml", [*settings, "tasks.ws.test=null", f"output={output}"])
        train(run, load_ds_config(None), lambda epochs: bool(left_out))
        return curve(output)

    trial = curve(swept.output / "trials/001")
    assert trial == pytest.approx(alone(None), rel=1e-5)
    for key in FOUR:
        other = alone(key)
        assert other != pytest.approx(trial[: len(other)], rel=1e-5), key


def test_best_yaml_trains_the_best_model_and_scores_the_test_set(swept):
    best = max(swept.trials.values(), key=lambda trial: max(trial["scores"], default=0))
    shutil.copy(swept.folder / "test.conll", swept.folder / "absent.conll")
    run = load_config(swept.output / "best.yaml")
    metrics = train(run, load_ds_config(None))
    assert [epoch["dev_mean"] for epoch in metrics["epochs"]] == pytest.approx(best["scores"]) and metrics["test"]["ws"]
    kept, again = (
        Tagger.from_pretrained(path, "cpu")("小王明天去杭州。")["words"] for path in (swept.output, run.output)
    )
    assert [word["score"] for word in kept] == pytest.approx([word["score"] for word in again], rel=1e-3)


def test_a_sweep_leaves_its_table_plot_and_hparams_and_one_model(swept):
    rows = list(csv.DictReader((swept.output / "trials.csv").open()))
    assert [Path(row["encoder"]).name for row in rows] == list(ENCODERS)
    assert (swept.output / "scores.png").read_bytes().startswith(b"\x89PNG")
    weights = [path for path in (swept.output / "trials").rglob("*") if path.suffix in (".safetensors", ".pt")]
    assert not weights and (swept.output / "model/model.safetensors").exists()
    for row in rows[:3]:
        run = swept.output / "trials" / row["trial"]
        assert float(row["dev_f1"]) == pytest.approx(max(curve(run, "dev_f1/mean")))
        assert len(curve(run, "discriminator_loss/total")) == len(curve(run)) == 8 * int(row["epochs"])
        shown = parse_session_start_info_plugin_data(events(run).PluginTagToContent("hparams")[SESSION_START_INFO_TAG])
        assert {key: shown.hparams[key].number_value for key in FOUR} == FOUR


@pytest.mark.parametrize(
    ("argument", "complaint"),
    [("train.lr=0.001", "holds trials with train.lr=5e-05, not 0.001"), ("--space=slgan.yaml", "outside this space")],
)
def test_other_settings_do_not_join_a_sweep(swept, argument, complaint, monkeypatch, capsys):
    monkeypatch.chdir(swept.folder)
    with pytest.raises(SystemExit, match="2"):
        main(["sweep", "--config=run.yaml", "--space=space.yaml", argument])
    assert complaint in capsys.readouterr().err and trials(swept.output) == swept.trials


def test_a_trial_on_two_ranks_learns_what_one_would(encoder, tmp_path):
    run = write_run(tmp_path, encoder, {"ws": {"kind": "ws", "train": "train.conll"}}, epochs=2)
    (tmp_path / "space.yaml").write_text("gan: {alpha: [0]}\ntrain: {dropout: [0]}")
    output = tmp_path / "out"
    arguments = ["--config", run, "--space", tmp_path / "space.yaml", "--ranks=2", f"output={output}"]
    with started("slgan", "sweep", *arguments) as driver:
        wait_for(lambda: trials(output).get("001", {}).get("scores"), driver)
        seen, processes = addresses(driver.pid), family(driver.pid)
        assert "Trial 001, epoch 1" in finish(driver)
    assert all(address.is_loopback for address in seen) and not survivors(processes)
    assert "on 2 rank(s)" in (output / "trials/001/train.log").read_text()
    alone = changed(load_config(output / "best.yaml"), ["output=alone"], tmp_path)
    train(alone, load_ds_config(None))
    assert curve(output / "trials/001") == pytest.approx(curve(tmp_path / "alone"), rel=1e-3)


CLUSTER = """
import os, psutil
from slgan_mt.search.cluster import Resources
from slgan_mt.search.cluster import connected
with connected(Resources()):
    import ray
    print(ray.get_runtime_context().gcs_address, os.environ["RAY_AUTH_TOKEN"], flush=True)
    psutil.Process(os.getppid()).wait()
"""


def test_a_comparison_on_a_cluster_has_the_runs_own_scores_and_reruns_nothing(encoder, tmp_path, capsys):
    tasks = {"ws": {"kind": "ws", "train": "train.conll", "dev": "dev.conll", "test": "test.conll"}}
    run = write_run(tmp_path, encoder, tasks | {"pos": {"kind": "pos", "train": "train.conll"}}, epochs=1)
    output = tmp_path / "out"
    command = ["compare", f"--config={run}", f"output={output}", "--seeds=2"]
    with started(sys.executable, "-c", CLUSTER) as cluster:
        address, token = cluster.stdout.readline().split()
        options = {"RAY_AUTH_TOKEN": token, "RAY_AUTH_MODE": "token", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        variants = ["--variant=plain: gan.enabled=false", "--variant=SLGAN"]
        with started("slgan", *command, *variants, f"--address={address}", **options) as driver:
            assert "| SLGAN − plain" in finish(driver)
        cluster.terminate()
        cluster.wait()

    def again(*arguments):
        with pytest.raises(SystemExit, match="0"):  # with nothing to train, no address is tried
            main([*command, "--variant=a: gan.enabled=false", "--variant=b", "--to=csv", "--address=none", *arguments])
        rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
        return {(row["variant"], row["task"], row["split"], row["measure"]): row for row in rows}

    metrics = [json.loads(path.read_text()) for path in sorted(output.glob("trials/*/metrics.json"))]
    rows = again() | again("--split=dev")
    for task, split, measure in [
        ("ws", "test", "F1"),
        ("ws", "test", "R_oov"),
        ("ws", "dev", "F1"),
        ("pos", "dev", "F1"),
    ]:
        plain, slgan = ([run[split][task][measure.lower()] for run in metrics[first::2]] for first in (0, 1))
        row = {key: float(value) for key, value in list(rows["b", task, split, measure].items())[4:]}
        assert (row["mean"], row["sd"]) == pytest.approx((fmean(slgan), stdev(slgan)))
        assert row["difference"] == pytest.approx(fmean(slgan) - fmean(plain)) and row["low"] <= row["high"]
    assert float(rows["a", "mean", "", "F1"]["mean"]) == pytest.approx(
        fmean(run["epochs"][0]["dev_mean"] for run in metrics[::2])
    )
