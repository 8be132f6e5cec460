"""A run's settings: their names, defaults and ranges, read from YAML and `key=value` arguments."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, cast

import yaml
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from slgan_mt import report
from slgan_mt.data.sentence import HUB, Format, Kind, Offsets, Scheme, Source, Underscores, Unit
from slgan_mt.errors import InputError

PACKAGE = Path(__file__).parent
SAMPLE_CONFIG = PACKAGE / "sample" / "run.yaml"

AUTO = "auto"
Files = str | list[str]
Precision = Literal["auto", "fp32", "bf16", "fp16"]


def within(default: float | None, low: float, high: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass
class TaskConfig:
    kind: Kind = MISSING
    train: str | list[str] = MISSING
    dev: str | list[str] | None = None
    test: Any = None  # files, or files by name; omegaconf cannot check that union
    keep_out: list[str] = field(default_factory=list)  # files that are kept from training as test sets are, unscored
    format: Format | None = None
    column: int | str | None = within(None, 1)
    scheme: Scheme | None = None
    encoding: str = "utf-8"
    join: str | None = None
    offsets: Offsets | None = None
    tag_names: list[str] | None = None
    entity_labels: list[str] | None = None
    underscores: Underscores | None = None
    documents: bool = False
    weight: float = within(1.0, 0)

    def source(self, files: Files, unit: Unit) -> Source:
        path = Path(files) if isinstance(files, str) else tuple(map(Path, files))
        options = {each.name: getattr(self, each.name) for each in fields(Source) if each.name not in ("path", "unit")}
        return Source.of(path, unit=unit, **options)

    def tests(self, name: str) -> dict[str, Files]:
        """The test files by the names that their scores go under."""
        if isinstance(self.test, dict):
            return {name if key == "test" else f"{name}/{key}": path for key, path in self.test.items()}
        return {name: self.test} if self.test else {}


@dataclass
class GanConfig:
    enabled: bool = True
    lambda_: float = within(0.1, 0)
    tau: float = within(0.5, 0.01)
    alpha: float = within(0.1, 0)
    middle_size: int = within(200, 1, 512)
    layers: int = within(0, 0)
    fusion: Literal["aligned", "paper"] = "aligned"

    @property
    def path_noise(self) -> float:
        """The noise under which the discriminator's second path is drawn. At 0 that path is gold."""
        return 2 * self.alpha if self.enabled and self.fusion == "aligned" else 0.0


@dataclass
class TrainConfig:
    epochs: int = within(10, 1)
    patience: int = within(3, 1)
    batch_size: int = within(16, 1)
    accumulation: int = within(1, 1)
    micro_batch_tokens: int | None = within(None, 8)
    temperature: float = within(1.0, 0.1)
    dev_share: float = within(0.1, 0.001, 0.5)
    fold: int | None = within(None, 1)
    folds: int = within(5, 2, 100)
    lr: float = within(5e-5, 0, 1)
    head_lr: float = within(1e-3, 0, 1)
    crf_lr: float = within(2e-2, 0, 1)
    warmup: float = within(0.1, 0, 1)
    weight_decay: float = within(0.01, 0, 1)
    clip: float = within(1.0, 0)
    dropout: float = within(0.1, 0, 0.9)
    masking: float = within(0.0, 0, 0.9)
    swapping: float = within(0.0, 0, 1)
    confidence: float = within(0.5, 0, 1)
    seed: int = within(0, 0, 2**31 - 1)
    precision: Precision = "auto"
    crf: Literal["packed", "pytorch-crf"] = "packed"
    cuda_graphs: bool = True
    log_every: int | None = within(None, 1)
    checkpoint_minutes: float = within(10.0, 0)
    checkpoint_steps: int | None = within(None, 1)
    keep_checkpoints: int = within(3, 1)


@dataclass
class RunConfig:
    output: str = MISSING
    overwrite: bool = False
    amend: bool = False
    encoder: str = AUTO
    start_from: str | None = None
    keep_learned: bool = True
    unlabelled: list[str] = field(default_factory=list)
    dictionary: str | None = None
    student: Literal["small", "large"] | None = None
    unit: Unit = "char"  # `load_config` chooses it where it is unset or auto
    window: int | None = within(None, 8)
    tasks: dict[str, TaskConfig] = field(default_factory=dict)
    gan: GanConfig = field(default_factory=GanConfig)
    train: TrainConfig = field(default_factory=TrainConfig)


def load_config(
    path: Path | None, overrides: Sequence[str] = (), saved: Callable[[RunConfig], dict[str, Any]] = lambda config: {}
) -> RunConfig:
    """Read a run's settings; with no file, those of the bundled sample. Every path comes back absolute.

    `saved` gives the settings of the run that its output already holds, which take the place of the defaults.
    """
    with _explained():
        given = _parsed(overrides, Path.cwd())
        from_file = _anchored(read_yaml(path or SAMPLE_CONFIG), (path or SAMPLE_CONFIG).parent)
        if path is None and _names_own_data(given):
            from_file = OmegaConf.create()  # nobody who brings a corpus wants the sample mixed into it
        output = {"output": str(Path("runs", path.stem if path else "default").resolve())}
        settings: Any = OmegaConf.merge(output, from_file, given)
        for key in ("unit", "encoder"):
            if settings.get(key) == AUTO:
                del settings[key]
        config = _checked(settings)
        if earlier := saved(config):
            config = _checked(settings := OmegaConf.merge(earlier, settings))
    _choose(config, unit="unit" not in settings)
    return config


def _choose(config: RunConfig, unit: bool) -> None:
    """Settle the encoder where it is auto, and the `unit` if asked."""
    from slgan_mt import language  # late, since `slgan --help` imports this module
    from slgan_mt.storage.model_folder import locate_model, read_description

    chosen = []
    if config.start_from:
        with suppress(KeyError, OSError, ValueError):  # the run says what is wrong with the model
            config.unit = read_description(locate_model(config.start_from))["unit"] if unit else config.unit
    elif unit or config.encoder == AUTO:
        samples = {name: language.Sample.of(task.source(task.train, "word")) for name, task in config.tasks.items()}
        if config.encoder == AUTO:
            config.encoder = language.choose_encoder(list(samples.values()))
            chosen.append(f"encoder={config.encoder}")
        if unit:
            config.unit = language.choose_unit(list(samples.values()))
            chosen.append(f"unit={config.unit}")
            for name, task in config.tasks.items():  # or a file of tokens would run its letters together
                if config.unit == "char" and task.kind != "ws" and task.join is None and samples[name].has_spaced_words:
                    task.join = " "
    if chosen and os.environ.get("RANK", "0") == "0":
        report.say(f"Chosen from the training text: {' '.join(chosen)}")


def changed(config: RunConfig, overrides: Sequence[str], folder: Path) -> RunConfig:
    """A copy with `key=value` settings on top, whose paths are relative to `folder`."""
    with _explained():
        return _checked(asdict(config), _parsed(overrides, folder))


def without_tests(config: RunConfig) -> RunConfig:
    """They are not scored. Where there are several tasks, they are still kept out of the others' training."""
    tasks = {}
    for name, task in config.tasks.items():
        tests = [path for files in task.tests(name).values() for path in ([files] if isinstance(files, str) else files)]
        tasks[name] = replace(task, test=None, keep_out=task.keep_out + tests * (len(config.tasks) > 1))
    return replace(config, tasks=tasks)


def as_yaml(config: RunConfig) -> str:
    """Every setting, but for the permissions that one command gave."""
    settings = asdict(config) | {"overwrite": False, "amend": False}
    return yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)


def shipped(path: Path, folder: str) -> Path:
    """`folder/NAME` or a bare `NAME` that is not here is looked for in the package."""
    inside = [root / folder / path.name for root in (PACKAGE, PACKAGE.parent) if str(path.parent) in (folder, ".")]
    return next(filter(Path.exists, [path, *inside]), path)


def load_ds_config(path: Path | None) -> dict[str, Any]:
    """Read a DeepSpeed file. `ds_configs/NAME.json` is found in the installed package too."""
    path = path or Path("ds_configs/zero2.json")
    try:
        settings = json.loads(shipped(path, "ds_configs").read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the DeepSpeed file {path}: {error}") from None
    if not isinstance(settings, dict) or dict(flat_settings(settings)).get("zero_optimization.stage") not in (1, 2, 3):
        raise InputError(f"{path} must set zero_optimization.stage to 1, 2 or 3.")
    for key, setting in _SET_BY_THE_RUN.items():
        if key in settings:
            raise InputError(f"{path} sets {key!r}, which belongs to the run. Remove it and set {setting}.")
    return settings


_SET_BY_THE_RUN = {
    "train_batch_size": "train.batch_size",
    "train_micro_batch_size_per_gpu": "train.batch_size",
    "gradient_accumulation_steps": "train.accumulation",
    "gradient_clipping": "train.clip",
    "optimizer": "train.lr",
    "scheduler": "train.warmup",
    "bf16": "train.precision",
    "bfloat16": "train.precision",
    "fp16": "train.precision",
    "amp": "train.precision",
    "torch_autocast": "train.precision",
}


def flat_settings(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every leaf of nested dictionaries, under its dotted name."""
    for key, value in node.items():
        if isinstance(value, dict):
            yield from flat_settings(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def read_yaml(path: Path) -> DictConfig:
    try:
        settings = OmegaConf.load(path)
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from None
    if not isinstance(settings, DictConfig):
        raise InputError(f"{path} must hold settings by name, not a list.")
    return settings


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise InputError(f"The setting {error.full_key} is missing.") from None
    except OmegaConfBaseException as error:
        raise InputError(f"Setting {error.full_key}: {str(error).splitlines()[0]}") from None
    except yaml.YAMLError as error:
        raise InputError(f"The settings are not valid YAML: {error}") from None


def _parsed(overrides: Sequence[str], folder: Path) -> DictConfig:
    if malformed := [override for override in overrides if "=" not in override]:
        raise InputError(f"Cannot read the argument {malformed[0]!r}: settings are written key=value.")
    return _anchored(OmegaConf.from_dotlist(list(overrides)), folder)


def _names_own_data(settings: DictConfig) -> bool:
    return any(re.fullmatch(r"tasks\.[^.]+\.train", key) for key, _ in flat_settings(OmegaConf.to_container(settings)))


def _anchored(settings: DictConfig, folder: Path) -> DictConfig:
    """Check the names of the settings, and resolve their paths against `folder`."""
    for key, value in flat_settings(OmegaConf.to_container(settings)):
        _check_name(key)
        if re.fullmatch(r"gan|train|tasks(\.[^.]+)?", key):
            if value is not None or key.startswith("tasks."):
                raise InputError(f"{key} is a group of settings, and cannot be {value!r}.")
            OmegaConf.update(settings, key, {})  # a heading with nothing under it
        elif value is not None and re.fullmatch(
            r"unlabelled|dictionary|tasks\.[^.]+\.(train|dev|keep_out|test(\.[^.]+)?)", key
        ):
            files = OmegaConf.select(settings, key)
            if value == [] and not key.endswith(("keep_out", "unlabelled")):
                raise InputError(f"{key} is an empty list. Name at least one file.")
            anchored = (
                [_absolute(str(each), folder) for each in files]
                if isinstance(value, list)
                else _absolute(str(files), folder)
            )
            OmegaConf.update(settings, key, anchored, merge=False)
        elif value is not None and key in ("output", "encoder", "start_from"):
            path = folder / Path(str(OmegaConf.select(settings, key))).expanduser()
            if key == "output" or path.is_dir() or (key == "start_from" and not str(value).startswith(HUB)):
                OmegaConf.update(settings, key, str(path.resolve()))
    return settings


def _absolute(data: str, folder: Path) -> str:
    return data if data.startswith(HUB) else str((folder / Path(data).expanduser()).resolve())


def _check_name(key: str) -> None:
    parts = key.split(".")
    task = parts[1] if parts[0] == "tasks" and len(parts) > 1 else "NAME"
    if not re.fullmatch(r"[\w-]+", task) or task in ("total", "mean"):
        raise InputError(f"Cannot call a task {task!r}: use letters, digits, _ and -, and neither total nor mean.")
    sections = {"": RunConfig, "gan.": GanConfig, "train.": TrainConfig, f"tasks.{task}.": TaskConfig}
    known = [prefix + setting.name for prefix, section in sections.items() for setting in fields(section)]
    if key not in known and key != f"tasks.{task}" and not key.startswith(f"tasks.{task}.test."):
        same_ending = [name for name in known if name.split(".")[-1].rstrip("_") == parts[-1]]
        nearest = get_close_matches(key, same_ending or known, n=1, cutoff=0)[0]
        raise InputError(f"There is no setting {key:.80}. The nearest is {nearest}.")


def _checked(*layers: Any) -> RunConfig:
    merged = OmegaConf.merge(OmegaConf.structured(RunConfig), OmegaConf.merge(*layers))
    config = cast(RunConfig, OmegaConf.to_object(merged))
    if not config.tasks:
        raise InputError("No task is set. Add one, such as tasks.ner.kind=ner tasks.ner.train=FILE.")
    _check_ranges(config, "")
    if config.student and not (config.start_from and config.keep_learned):
        raise InputError("A student needs a teacher. Train a model first, and set start_from to it.")
    if config.dictionary and not config.unlabelled:
        raise InputError("The dictionary labels the text of `unlabelled`, which is not set.")
    if config.student and config.gan.enabled and config.gan.layers:
        raise InputError("A student has no layers for a discriminator to copy. Set gan.layers=0 or gan.enabled=false.")
    if (config.train.fold or 0) > config.train.folds:
        raise InputError(f"train.fold={config.train.fold} is beyond train.folds={config.train.folds}.")
    for name, task in config.tasks.items():
        _check_ranges(task, f"tasks.{name}.")
        if task.kind == "ws" and config.unit == "word":
            raise InputError(f"tasks.{name} is segmentation, whose answer unit=word gives away. Set unit=char.")
    return config


def _check_ranges(section: Any, prefix: str) -> None:
    for setting in fields(section):
        value = getattr(section, setting.name)
        if is_dataclass(value):
            _check_ranges(value, f"{setting.name}.")
        elif isinstance(value, int | float) and "range" in setting.metadata:
            low, high = setting.metadata["range"]
            if not (low <= value <= high and math.isfinite(value)):
                nearest = low if value < low else high if value > high else setting.default
                raise InputError(
                    f"{prefix}{setting.name}={value} is out of range. The nearest valid value is {nearest}."
                )
