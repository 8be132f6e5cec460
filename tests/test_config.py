from pathlib import Path

import pytest

from slgan_mt.config import load_config, load_ds_config
from slgan_mt.errors import InputError


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("gan.lambda=2", "nearest is gan.lambda_"),
        ("train.epoch=2", "nearest is train.epochs"),
        ("batch_size=2", "nearest is train.batch_size"),
        ("trian.lr=0.1", "nearest is train.lr"),
        ("tasks.ws.wieght=2", "nearest is tasks.ws.weight"),
        ("train.batch_size=0", "nearest valid value is 1"),
        ("train.dropout=1.5", "nearest valid value is 0.9"),
        ("gan.tau=0", "nearest valid value is 0.01"),
        ("gan.alpha=.inf", "nearest valid value is 0.1"),
        ("train.lr=.nan", "nearest valid value is 5e-05"),
        ("tasks.ws.weight=-1", "tasks.ws.weight=-1.0 is out of range"),
        ("train.precision=bf17", "bf16"),
        ("train.epochs=many", "train.epochs"),
        ("train=3", "train is a group"),
        ("tasks=3", "tasks"),
        ("tasks.ner=null", "tasks.ner is a group"),
        ("tasks.new.kind=ws", "tasks.new.train is missing"),
        ("tasks.total.kind=ws", "Cannot call a task 'total'"),
        ("unit=word", "Set unit=char"),
        ("train.epochs", "key=value"),
        ("train.lr=[", "not valid YAML"),
        ("output=", "output"),
    ],
)
def test_a_bad_setting_fails_at_once(setting, message):
    with pytest.raises(InputError) as error:
        load_config(None, [setting])
    assert message in str(error.value)


def test_paths_are_relative_to_where_they_are_written(tmp_path, monkeypatch):
    (tmp_path / "runs/bert").mkdir(parents=True)
    text = "\ufeffencoder: bert\r\ntasks:\r\n  词: {kind: ws, train: a.txt, dev: 2024, test: {x: c.txt}}\r\n"
    text += "train: {lr: 5e-5}\r\ngan:\r\n"
    (tmp_path / "runs/my.yaml").write_bytes(text.encode())
    monkeypatch.chdir(tmp_path)
    config = load_config(Path("runs/my.yaml"), ["tasks.词.test.y=d.txt"])
    task = config.tasks["词"]
    assert (config.encoder, config.output, task.train, task.dev) == tuple(
        str(tmp_path / name) for name in ("runs/bert", "runs/my", "runs/a.txt", "runs/2024")
    )
    assert task.tests("词") == {"词/x": str(tmp_path / "runs/c.txt"), "词/y": str(tmp_path / "d.txt")}
    assert config.train.lr == 5e-5


def test_a_list_of_files_is_anchored_but_a_hub_name_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = ["tasks.x.kind=ner", "tasks.x.train=['hf:a/b:train', '*.gz', 'b:dev']", "tasks.x.test.two=[c, d]"]
    task = load_config(None, [*settings, "tasks.x.entity_labels=[nr]", "encoder=e", "unit=char"]).tasks["x"]
    assert task.train == ["hf:a/b:train", f"{tmp_path}/*.gz", f"{tmp_path}/b:dev"]
    source = task.source(task.tests("x")["x/two"], "char")
    assert (source.path, source.entity_labels) == ((tmp_path / "c", tmp_path / "d"), ("nr",))


def test_own_data_on_the_command_line_leaves_the_sample_out():
    config = load_config(None, ["tasks.ner.kind=ner", "tasks.ner.train=mine.txt"])
    assert list(config.tasks) == ["ner"] and config.tasks["ner"].dev is None and config.train.epochs == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "Cannot read"),
        ('{"zero_optimization": true}', "1, 2 or 3"),
        ('{"zero_optimization": {"stage": 0}}', "1, 2 or 3"),
        ('{"zero_optimization": {"stage": 2}, "train_batch_size": 8}', "set train.batch_size"),
    ],
)
def test_a_deepspeed_file_cannot_contradict_the_run(tmp_path, text, message):
    (tmp_path / "ds.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load_ds_config(tmp_path / "ds.json")
