"""The parts of sweeps and comparisons that need no running Ray."""

import csv
import io
import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slgan_mt.cli import main
from slgan_mt.config import load_config, shipped
from slgan_mt.errors import InputError
from slgan_mt.search import execution
from slgan_mt.search.cluster import Resources
from slgan_mt.search.compare import paper_table, read_variants, summarise
from slgan_mt.search.intervals import half_width, ratio, weighted
from slgan_mt.search.space import Space
from slgan_mt.search.trial_store import Trial, TrialStore
from slgan_mt.table_formats import as_csv, as_latex, as_markdown

from tiny import SAMPLE, tiny_settings

BASE = load_config(None)
PAPER = {"gan.lambda_": 1, "gan.tau": 0.5, "gan.alpha": 0.1, "gan.middle_size": 200}


def space_of(text, folder):
    (folder / "space.yaml").write_text(text)
    return Space(folder / "space.yaml", BASE)


def searched(space, search, count, objective=lambda settings: 0.5):
    trials = []
    while len(trials) < count and (settings := space.propose(trials, search)):
        trials.append(Trial(str(len(trials)), settings, "finished", [objective(settings)]))
    return trials


@pytest.fixture
def refused(encoder, tmp_path, monkeypatch, capsys):
    """What a command says, when it ends with status 2 before Ray starts."""

    def run(command, *arguments):
        with pytest.raises(SystemExit, match="2"):
            main([command, *tiny_settings(encoder), "output=out", *arguments])
        return capsys.readouterr().err

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(execution, "connected", lambda *_: pytest.fail("Ray was started"))
    return run


@pytest.mark.parametrize("search", ["tpe", "random", "grid"])
def test_the_shipped_space_starts_with_the_paper_and_repeats_nothing(search):
    space = Space(shipped(Path("tune/slgan.yaml"), "tune"), load_config(None, ["gan.tau=1"]))
    trials = searched(space, search, 14)
    trials[1].status, trials[2].status, trials[3].status = "stopped", "failed", "unfinished"
    proposals = [*(trial.settings for trial in trials), space.propose(trials, search)]
    assert proposals[0] == PAPER and all(map(space.holds, proposals))
    assert len(set(map(json.dumps, proposals))) == 15 and proposals[-1] == space.propose(trials, search)


@pytest.mark.parametrize("search", ["tpe", "random", "grid"])
def test_a_finite_space_is_tried_whole_and_then_ends(search, tmp_path):
    space = space_of("gan: {layers: {low: 1, high: 3}, fusion: [paper, aligned]}\ntrain.lr: [1e-5, 0.00001]", tmp_path)
    tried = [tuple(trial.settings.values()) for trial in searched(space, search, 99)]
    assert tried[0] == (1, "aligned", 1e-5)
    assert sorted(tried) == [(layers, fusion, 1e-5) for layers in (1, 2, 3) for fusion in ("aligned", "paper")]


def test_optuna_closes_in_on_the_best_value(tmp_path):
    space = space_of("gan.alpha: {low: 0, high: 1}", tmp_path)
    late = {
        search: searched(space, search, 40, lambda settings: -abs(settings["gan.alpha"] - 0.8))[20:]
        for search in ("tpe", "random")
    }
    misses = {search: np.median([-trial.score for trial in trials]) for search, trials in late.items()}
    assert misses["tpe"] < misses["random"] / 2


def test_paths_in_a_space_are_relative_to_it(tmp_path):
    space = space_of("tasks.ner.train: [small.conll]", tmp_path)
    assert space.propose([], "grid") == {"tasks.ner.train": str(tmp_path / "small.conll")}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "names no setting"),
        ("gan.lambda: [1]", "The nearest is gan.lambda_"),
        ("gan.tau: []", "no values"),
        ("gan.tau: 0.5", "Write a list"),
        ("1: [2]", "no setting 1"),
        ("gan: [null]", "group of settings"),
        ("gan.tau: {low: 1}", "no values"),
        ("gan.tau: {min: 1, max: 2}", "cannot read gan.tau.min"),
        ("gan.tau: {low: 2, high: 1}", "low below high"),
        ("gan.tau: {low: 1, high: 2, first: 3}", "not among its values"),
        ("gan.tau: {low: 1, high: 2, points: 1}", "points"),
        ("gan.tau: [.nan]", "gan.tau"),
        ("gan.alpha: {low: 0, high: 1, log: true}", "above 0"),
        ("gan.middle_size: {low: 64, high: 1024}", "nearest valid value is 512"),
        ("gan.middle_size: [1.5]", "gan.middle_size"),
        ("gan.fusion: {low: aligned, high: paper}", "needs numbers"),
        ("gan.layers: [1, -1]", "gan.layers=-1 is out of range"),
        ("gan.enabled: [false]\ngan.tau: [1, 2]", "no effect"),
        ("output: [a, b]", "cannot differ"),
        ("tasks.ws.dev: [other.conll]", "changes what is scored"),
        ("tasks.ner.train: [absent.conll]", "absent.conll"),
        ("encoder: [/absent/encoder]", "Cannot load the encoder"),
    ],
)
def test_a_bad_space_fails_before_ray_starts(refused, text, complaint):
    Path("space.yaml").write_text(text)
    assert complaint in refused("sweep", "--space=space.yaml")


def test_the_seed_is_searched_only_where_it_does_not_choose_dev(refused, tmp_path):
    assert space_of("train.seed: [1, 2]", tmp_path).propose([], "grid") == {"train.seed": 1}
    assert "Set tasks.ner.dev" in refused("sweep", "--space=space.yaml", "tasks.ner.dev=null")


@pytest.mark.parametrize(
    ("variants", "complaint"),
    [
        (["a", "b"], "same settings"),
        (["a: gan.tau=1", "a: gan.tau=2"], "same name"),
        (["a gan.tau=1"], "key=value"),
        (["a: 'gan.tau=1"], "quotation"),
        (["a: train.seed=7"], "same seeds"),
        ([f"a: tasks.ws.test={SAMPLE / 'dev.conll'}"], "changes what is scored"),
    ],
)
def test_bad_variants_fail_before_ray_starts(refused, variants, complaint):
    assert complaint in refused("compare", *(f"--variant={text}" for text in variants))


def test_a_variant_is_named_or_goes_by_its_settings():
    texts = ["SLGAN", "no GAN: gan.enabled=false", "gan.tau=1 gan.alpha=0.1", "encoder=hf:a/b"]
    assert read_variants(texts, BASE) == {
        "SLGAN": {},
        "no GAN": {"gan.enabled": False},
        "gan.tau=1 gan.alpha=0.1": {"gan.tau": 1.0},
        "encoder=hf:a/b": {"encoder": "hf:a/b"},
    }


def test_no_folder_is_taken_from_its_owner(refused):
    with TrialStore(load_config(None, ["output=out"]), "sweep").taken():
        assert "Another slgan sweep" in refused("sweep")
    Path("out/slgan-sweep.json").unlink()
    Path("out/best.yaml").write_text("mine")
    assert "in the way" in refused("sweep", "overwrite=true") and Path("out/best.yaml").read_text() == "mine"


def test_overwrite_discards_only_once_the_inputs_have_loaded(refused):
    store = TrialStore(load_config(None, ["output=out", "overwrite=true"]), "sweep")
    store.start(store.add(PAPER))
    Path("out/notes.txt").touch()
    assert "absent" in refused("sweep", "overwrite=true", "tasks.ws.dev=absent") and Path("out/trials/001").exists()
    store.begin()
    assert not Path("out/trials").exists() and Path("out/notes.txt").exists()


def test_an_interrupted_overwrite_goes_on_and_a_completed_one_starts_afresh(tmp_path):
    def found(interrupted, wanted=lambda settings: True):
        store = TrialStore(load_config(None, [f"output={tmp_path}", "overwrite=true"]), "sweep")
        with suppress(KeyboardInterrupt), store.taken(wanted):
            store.begin()
            kept = len(store.trials), len(list(tmp_path.glob("trials/*")))
            store.start(store.add(PAPER))
            if interrupted:
                raise KeyboardInterrupt
        return kept

    assert [found(True), found(False), found(True), found(True, lambda _: False)] == [(0, 0), (1, 1), (0, 0), (0, 0)]


def test_asha_judges_at_rungs_on_the_best_score_so_far_and_ignores_failed_trials():
    from slgan_mt.search.tuner import falls_behind

    def stopped(scores, rival_status="finished"):
        return falls_behind(Trial("new", {}, scores=scores), [Trial("old", {}, rival_status, [0.5] * 9)], grace=2)

    assert [epoch for epoch in range(1, 9) if stopped([0.4] * epoch)] == [2, 6]
    assert not stopped([0.6, 0.1]) and not stopped([0.5, 0.5]) and not stopped([0.4, 0.4], "failed")


CPU_NODE, GPU_NODE = {"CPU": 16}, {"CPU": 32, "GPU": 4}


@pytest.mark.parametrize(
    ("asked", "nodes", "cpus_gpus_parallel"),
    [
        ({}, [CPU_NODE], (16, 0, 1)),
        ({}, [CPU_NODE, CPU_NODE, {"memory": 1}], (16, 0, 2)),
        ({"parallel": 3}, [CPU_NODE], (5, 0, 3)),
        ({"cpus": 4}, [CPU_NODE], (4, 0, 4)),
        ({"ranks": 2}, [CPU_NODE], (8, 0, 1)),
        ({}, [CPU_NODE, GPU_NODE], (8, 1, 4)),
        ({"gpus": 0.33}, [GPU_NODE], (2, 0.33, 12)),
        ({"gpus": 0}, [GPU_NODE], (32, 0, 1)),
        ({"parallel": 2}, [GPU_NODE], (16, 1, 2)),
        ({"ranks": 8}, [GPU_NODE, GPU_NODE], (8, 1, 1)),
    ],
)
def test_trials_share_the_machines_out(asked, nodes, cpus_gpus_parallel):
    fitted = Resources(**asked).fitted(nodes)
    assert (fitted.cpus, fitted.gpus, fitted.parallel) == cpus_gpus_parallel


@pytest.mark.parametrize("asked", [{"gpus": 1}, {"cpus": 17}, {"ranks": 17}, {"ranks": 2, "gpus": 0.5}])
def test_a_trial_that_could_never_start_is_refused(asked):
    with pytest.raises(InputError, match="--gpus"):
        Resources(**asked).fitted([CPU_NODE])


def simulated(random, seeds, seed_sd, sentence_sd, held_out):
    """The second tagger finds 2% more of the spans, give or take what the seed and the sentence do to it."""
    sizes, effect = random.integers(1, 9, 600), random.uniform(-1, 1, 600) * sentence_sd * 3**0.5
    for _ in range(seeds):
        kept = random.choice(600, 200, replace=False) if held_out else np.arange(200)
        chances = 0.6, 0.62 + effect[kept] + random.normal(0, seed_sd)
        first, second = (
            ratio(np.column_stack([kept, random.binomial(sizes[kept], np.clip(chance, 0, 1)), sizes[kept]]))
            for chance in chances
        )
        yield weighted([second, first], [1, -1])


@pytest.mark.parametrize(
    ("seeds", "seed_sd", "sentence_sd", "held_out"),
    [(2, 0.02, 0.1, False), (3, 0.04, 0, False), (3, 0.01, 0.2, False), (10, 0, 0.2, False), (5, 0.01, 0.2, True)],
)
def test_the_interval_covers_the_truth_and_is_no_wider_than_it_need_be(seeds, seed_sd, sentence_sd, held_out):
    random, misses, widths = np.random.default_rng(0), [], []
    for _ in range(600):
        gains = list(simulated(random, seeds, seed_sd, sentence_sd, held_out))
        misses.append(abs(np.mean([gain.value for gain in gains]) - 0.02))
        widths.append(half_width(gains))
    assert np.mean(np.less(misses, widths)) > 0.93
    assert np.mean(np.less(misses, np.array(widths) / 3)) < 0.93 and (
        seeds == 2 or np.median(widths) < 2 * np.quantile(misses, 0.95)
    )


def test_the_table_has_means_and_differences_as_worked_out_by_hand():
    def runs(*found):  # of 100 spans in one sentence, so that only the seeds count
        return [{("ner", "test", "F1"): ratio(np.array([[0, each, 100]]))} for each in found]

    rows = paper_table(summarise({"a": runs(80, 82, 84), "b": runs(81, 84, 87)}))
    # The differences 1, 2 and 3 have a standard error of 0.577, and t is 4.303.
    assert [list(row.values()) for row in rows] == [
        ["a", "82.00 ± 2.00"], ["b", "84.00 ± 3.00"], ["b − a", "+2.00 [−0.48, +4.48]"]
    ]  # fmt: skip


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text('=+-@\t\r\n,"a \\|`*_<>[]()&%$#{}~^'))
def test_a_name_stays_text_in_every_table(name):
    rows = [{"variant": name, "F1": -1}]
    (_, (cell, number)) = csv.reader(io.StringIO(as_csv(rows), newline=""))
    assert cell in (name, f"'{name}") and not cell.startswith(tuple("=+-@\t\r")) and number == "-1"
    (line,) = as_markdown(rows).splitlines()[2:]
    bare = re.sub(r"\\.", "x", line)
    assert bare.count("|") == 3 and not re.search(r"[`*<>&]|\][(\[]|[^\w]_", bare)
    (line,) = as_latex(rows).splitlines()[4:-2]
    bare = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\$[<>|]\$|\{[][*]\}", "", line.removesuffix(r"\\"))
    assert bare.count("&") == 1 and not re.search(r"[\\%$#_{}~^[]", bare)
