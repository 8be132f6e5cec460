import os
import shutil
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from launch import ROOT, finish, start
from tiny import tiny_settings


def test_the_wheel_trains_outside_the_checkout(encoder, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert {path.name for path in (tmp_path / "site").iterdir() if path.suffix != ".dist-info"} == {"slgan_mt"}
    program = "import slgan_mt.cli as cli; print(cli.__file__); cli.console()"
    arguments = ["train", "--ds_config", "ds_configs/zero3.json", *tiny_settings(encoder), "train.epochs=1"]
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    output = finish(start(sys.executable, "-c", program, *arguments, cwd=tmp_path, PYTHONPATH=path))
    assert str(tmp_path / "site") in output and "ZeRO stage 3" in output
    assert (tmp_path / "runs/default/model/model.safetensors").exists()


@pytest.mark.parametrize(
    ("arguments", "flags", "settings"),
    [
        ([], [], []),
        (["output=a b"], [], ["output=a b"]),
        (["--hostfile", "my hosts", "--", "--config", "x"], ["--hostfile", "my hosts"], ["--config", "x"]),
    ],
)
def test_the_launcher_parts_deepspeeds_flags_from_the_runs(tmp_path, arguments, flags, settings):
    for name in ("launcher.sh", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    # An environment that is up to date, and whose `deepspeed` prints its arguments.
    script = r"""mkdir -p .venv/bin; cat pyproject.toml constraints.txt | cksum >.venv/installed
        echo 'printf "%s\n" "$@"' >.venv/bin/deepspeed; chmod +x .venv/bin/deepspeed"""
    finish(start("sh", "-c", script, cwd=tmp_path))
    entry = [f"{tmp_path}/slgan_mt/train.py", "--ds_config", f"{tmp_path}/ds_configs/zero2.json"]
    assert finish(start(tmp_path / "launcher.sh", *arguments)).splitlines() == ["--quiet", *flags, *entry, *settings]
