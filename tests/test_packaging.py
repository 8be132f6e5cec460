import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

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


# Hides every library that the slim install would not bring.
ONLY_SLIM = """
import sys, tomllib
from importlib.metadata import packages_distributions, requires
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
due, kept = tomllib.load(open(sys.argv.pop(1), "rb"))["project"]["dependencies"], {"slgan-mt-slim"}
for each in map(Requirement, due):
    if (name := canonicalize_name(each.name)) not in kept and (not each.marker or each.marker.evaluate({"extra": ""})):
        kept.add(name)
        due += requires(name) or []
for module, owners in packages_distributions().items():
    if kept.isdisjoint(map(canonicalize_name, owners)):
        sys.modules.setdefault(module, None)
import slgan_mt.serving.server, slgan_mt.cli as cli
cli.console()
"""


def test_the_slim_wheel_tags_with_an_export_and_names_what_else_lacks(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT / "slim")).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path)
    (tmp_path / "text").write_text("小王明天去北京", encoding="utf-8")
    for arguments, said in [
        (["predict", ROOT / "tests/saved/format1_int8", "text"], '"text":"北京"'),
        (["predict", ROOT / "tests/saved/format1", "text"], "needs torch"),
        (["train"], "Install the whole of slgan-mt"),
    ]:
        process = start(sys.executable, "-c", ONLY_SLIM, ROOT / "slim/pyproject.toml", *arguments, cwd=tmp_path)
        assert said in process.communicate(timeout=200)[0]
    slim = map(Requirement, tomllib.loads((ROOT / "slim/pyproject.toml").read_text())["project"]["dependencies"])
    assert {(each.name, each.specifier) for each in slim} < {(each.name, each.specifier) for each in requirements()}


@pytest.mark.parametrize(("python", "left_out"), [("3.12", set()), ("3.14", set()), ("3.15", {"onnxruntime", "ray"})])
def test_only_python_3_15_leaves_libraries_out(python, left_out):
    markers = {each.name: each.marker for each in requirements() if each.marker}
    environment = {"python_version": python, "sys_platform": "linux"}
    assert {name for name, marker in markers.items() if not marker.evaluate(environment)} == left_out


def test_every_library_is_pinned_within_its_range():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {pin.name: str(pin.specifier)[2:] for pin in (Requirement(line) for line in lines if line[0] != "#")}
    assert [each for each in requirements() if each.name != "triton" and pins[each.name] not in each.specifier] == []


def requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return list(map(Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]))


@pytest.mark.parametrize(
    ("arguments", "needs"),
    [
        (["sweep"], "slgan sweep needs Ray"),
        (["compare"], "slgan compare needs Ray"),
        (["export", ROOT / "tests/saved/format1", "exported"], "slgan export needs ONNX Runtime"),
        (["predict", ROOT / "tests/saved/format1_int8"], "An exported model needs ONNX Runtime"),
    ],
)
def test_a_command_names_the_library_that_it_lacks(slgan, monkeypatch, tmp_path, arguments, needs):
    monkeypatch.chdir(tmp_path)
    for module in ("onnxruntime", "ray"):
        monkeypatch.setitem(sys.modules, module, None)
    message = " ".join(slgan(*arguments, status=2).split())
    assert message.startswith(f"Error: {needs}") and message.endswith("on Python 3.14.")
    assert not list(tmp_path.iterdir())


# Answers the launcher's questions, and makes a .venv whose pip and python only print their arguments.
PYTHON = r"""case "$*" in
    *version_info*) echo VERSION ;;
    *executable*) realpath "$0" ;;
    "-m venv "*)
        mkdir -p "$3/bin" && cd "$3/bin" && ln -s "$0" python3
        echo "#!/bin/sh
            [ \$1 = --version ] && exec echo 'pip 26 from $3/lib/pip (python VERSION)'
            echo pip \"\$@\"; exit \${PIP_STATUS-0}" >pip
        printf '%s\n' '#!/bin/sh' 'shift 4; printf "%s\n" "$@"' >python
        chmod +x pip python ;;
esac"""


class Machine:
    """A copy of the launcher, and a PATH on which python3 is 3.15."""

    def __init__(self, folder):
        self.folder, self.checkout = folder, folder / "a checkout"
        self.checkout.mkdir()
        for name in ("launcher.sh", ".python-version", "pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, self.checkout)
        self.python("bin/python3", "3.15")
        for tool in ("bash", "cat", "chmod", "cksum", "dirname", "echo", "grep", "ln", "mkdir", "realpath", "rm"):
            (folder / "bin" / tool).symlink_to(shutil.which(tool))

    def program(self, name, script):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def python(self, name, version):
        return self.program(name, PYTHON.replace("VERSION", version))

    def launch(self, *arguments, status=0, **variables):
        variables["PATH"] = f"{self.checkout}/.venv/bin:{self.folder}/shims:{self.folder}/bin"
        command = [self.checkout / "launcher.sh", *arguments]
        result = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True, timeout=60)
        assert result.returncode == status, result.stderr
        return result


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize("way", ["python3.14", "python3", "behind a failing shim", "pyenv", "uv"])
def test_the_launcher_finds_its_python(machine, way):
    python = machine.python(
        {"python3": "bin/python3", "pyenv": "opt/p", "uv": "opt/p"}.get(way, "bin/python3.14"), "3.14"
    )
    if way == "behind a failing shim":
        machine.program("shims/python3.14", "echo 'pyenv: command not found' >&2; exit 127")
    elif way == "pyenv":
        machine.program("shims/python3.14", f'[ "$PYENV_VERSION" = 3.14 ] && exec {python} "$@"')
    elif way == "uv":
        machine.program("bin/uv", f"echo {python}")
    making, installing, pip = machine.launch(PYENV_VERSION="3.15").stderr.splitlines()
    assert making.endswith(f"Python 3.14 ({python})") and "minutes" in installing
    assert pip.startswith("pip install --no-compile") and "--quiet" not in pip
    assert machine.launch().stderr == ""


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [({}, "uv python install 3.14"), ({"PYTHON": "python3.11"}, "3.12 or later"), ({"PYTHON": "none"}, "does not run")],
)
def test_without_its_python_the_launcher_says_so_and_keeps_the_venv(machine, variables, remedy):
    machine.python("bin/python3.11", "3.11")
    machine.python("bin/python3.12", "3.12")
    assert "Python 3.12" in machine.launch(PYTHON="python3.12").stderr
    (line,) = machine.launch(status=2, **variables).stderr.splitlines()
    assert remedy in line
    assert machine.launch(PYTHON="python3.12").stderr == ""


@pytest.mark.parametrize("fault", ["another Python", "broken", "moved"])
def test_the_launcher_rebuilds_a_venv_that_will_not_do(machine, fault):
    machine.python("bin/python3.14", "3.14")
    machine.launch(**{"PYTHON": "python3"} if fault == "another Python" else {})
    (machine.checkout / ".venv/stale").touch()
    if fault == "broken":
        (machine.checkout / ".venv/bin/pip").write_text("#!/gone/python\n")
    elif fault == "moved":
        machine.checkout = machine.checkout.rename(machine.folder / "moved")
    assert "pip install" in machine.launch().stderr
    assert not (machine.checkout / ".venv/stale").exists()


def test_the_launcher_installs_into_the_same_venv_after_a_failure_or_a_new_pin(machine):
    machine.python("bin/python3.14", "3.14")
    assert machine.launch(status=1, PIP_STATUS="1").stdout == ""
    assert machine.launch().stderr.startswith("Installing")
    (machine.checkout / "constraints.txt").write_text("torch==3.0\n")
    messages = machine.launch(PYTHONDONTWRITEBYTECODE="1").stderr
    assert messages.startswith("Installing") and "torch==3.0" in messages and " --compile " in messages


@pytest.mark.parametrize(
    ("arguments", "flags", "settings"),
    [
        ([], [], []),
        (["output=a b"], [], ["output=a b"]),
        (["--hostfile", "my hosts", "--", "--config", "x"], ["--hostfile", "my hosts"], ["--config", "x"]),
    ],
)
def test_the_launcher_parts_deepspeeds_flags_from_the_runs(machine, arguments, flags, settings):
    machine.python("bin/python3.14", "3.14")
    entry = [f"{machine.checkout}/slgan_mt/train.py", "--ds_config", f"{machine.checkout}/ds_configs/zero2.json"]
    assert machine.launch(*arguments).stdout.splitlines() == ["--quiet", *flags, *entry, *settings]


@pytest.mark.parametrize(("failing", "model"), [("nothing", "sample"), ("slgan_mt.train", "untrained")])
def test_the_gpu_script_goes_on_after_a_failure(machine, failing, model):
    python = machine.program("shims/python3", f'echo "| $* |"; [ "$2" != {failing} ]')
    variables = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    command = [ROOT / "benchmarks/gpu.sh", "logs"]
    result = subprocess.run(command, cwd=machine.folder, env=variables, capture_output=True, text=True, timeout=60)
    training, tagging, *outcomes = filter(None, result.stdout.split("== Summary")[1].splitlines()[1:])
    assert "quick_sample-64" in training and f"/{model} " in tagging
    failures = [] if failing == "nothing" else ["sample: FAILED with status 1"]
    assert [line for line in outcomes if not line.endswith("passed")] == failures
    assert (len(outcomes), result.returncode) == (5, len(failures))
