"""The examples of the README and the guides run, and all that the other pages name exists."""

import re
import shutil
import sys
from importlib.util import find_spec

import pytest

from launch import ROOT, accelerator, finish, free_port, start
from tiny import write_encoder

TUTORIALS = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md"))]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# A line of a shell example that holds one of these is left out. All others run.
NOT_RUN = {
    "./launcher.sh test": "it would start these tests again",
    "source .venv/bin/activate": "the environment is active already",
    "--hostfile": "it needs several nodes",
}
# The real launcher would build an environment first. Without DeepSpeed's flags, one process saves two slow imports.
LAUNCHER = """#!/usr/bin/env bash
[[ " $* " == *" -- "* ]] || exec slgan train "$@"
while [[ $1 != -- ]]; do flags+=("$1"); shift; done
exec deepspeed "${flags[@]}" --master_port "$PORT" slgan_mt/train.py "${@:2}"
"""
# The real TensorBoard would never return.
TENSORBOARD = 'tensorboard() { [[ $1 == --logdir && -n $(find "$2" -name "events.out.tfevents.*") ]]; }'
# On its own, Ray would listen on every interface and ask which cloud it runs in.
ON_LOCAL_RAY = """import sys
from slgan_mt.search.cluster import Resources, connected
with connected(Resources()):
    exec(sys.argv[1], {"__name__": "__main__"})
"""
# A block that fails must not leave its server behind.
END_JOBS = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT"
EXPORT = "models/small"  # which the guide on deploying makes, and later guides use


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    """Each fenced block's language and text."""
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """What a user has after the README's first command, with tiny encoders cached under the real ones' names.

    It is a function that runs a command there. The pages share it, so that each run is trained once.
    """
    folder, hub = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("hub")
    for name in ("slgan_mt", "ds_configs"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "launcher.sh").write_text(LAUNCHER)
    (folder / "launcher.sh").chmod(0o755)
    for name in ("bert-base-chinese", "bert-base-cased"):
        cached, commit = hub / f"models--google-bert--{name}", "0" * 40
        write_encoder(cached / "snapshots" / commit)
        (cached / "refs").mkdir()
        (cached / "refs/main").write_text(commit)

    def run(*command, **variables):
        finish(start(*command, cwd=folder, HF_HUB_CACHE=str(hub), HF_HUB_OFFLINE="1", **variables))

    run("./launcher.sh")
    return folder, run


@pytest.mark.parametrize("page", TUTORIALS, ids=name_of)
def test_the_examples_run(clone, page):
    """Blocks run in their order. A YAML block whose first line is `# NAME.yaml` is saved under that name."""
    folder, run = clone
    if page.stem != "deploying" and EXPORT in page.read_text(encoding="utf-8") and not (folder / EXPORT).exists():
        shutil.copytree(ROOT / "tests/saved/format1_int8", folder / EXPORT)  # so that a page can be tested alone
    for language, text in blocks(page):
        assert language in ("sh", "python", "yaml", "text"), f"Say what kind of block this is:\n{text}"
        if language == "yaml" and (named := re.match(r"# (\S+\.yaml)\n", text)):
            (folder / named[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            run(sys.executable, "-c", *[ON_LOCAL_RAY] * bool(re.search(r"\bray\b", text)), text)
        elif language == "sh":
            lines = [line for line in text.splitlines() if not any(mark in line for mark in NOT_RUN)]
            ranks = re.search(r"--num_accelerators (\d+)", text)
            variables = accelerator(int(ranks[1])) | {"PORT": str(free_port())} if ranks else {}
            script = re.sub(r"\b8000\b", str(free_port()), "\n".join([TENSORBOARD, END_JOBS, *lines]))
            run("bash", "-euo", "pipefail", "-c", script, **variables)


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_command_and_option_exists(slgan, page):
    """An option after `slgan COMMAND` is that command's. One in a reference table is of a command on its page."""
    code = re.findall(r"`([^`]+)`", prose(page))
    code += [line for language, text in blocks(page) if language == "sh" for line in text.splitlines()]
    known = set()
    for line in code:
        if call := re.search(r"(?<![\w./-])slgan ([a-z]+)(.*)", line):
            options = options_in(slgan(call[1], "--help"))
            assert options_in(call[2]) <= options, line
            known |= options
    if page.parent.name == "reference":
        # These are of DeepSpeed's launcher, TensorBoard, the tests and the benchmarks.
        foreign = {"--num_accelerators", "--hostfile", "--logdir", "--kills", "--batches", "--rate", "--help"}
        assert options_in(" ".join(code)) <= known | foreign


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_import_works(page):
    for language, text in blocks(page):
        if language == "python":
            compile(text, name_of(page), "exec")
            for line, package in re.findall(r"^((?:from|import) (\w+).*)", text, re.MULTILINE):
                if package == "ray":  # it reads its settings as it is imported, and other tests start it
                    assert find_spec(package)
                else:
                    exec(line, {})


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link's file and anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_resolves(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), target


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/**/*.md")) <= {target for target, _ in links(ROOT / "README.md")}
