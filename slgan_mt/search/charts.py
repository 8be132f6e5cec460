"""What there is to look at: TensorBoard's HParams page, and the plot of the score against each setting."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorboard.plugins.hparams import summary_v2 as hparams

from slgan_mt.search.space import Space
from slgan_mt.search.trial_store import Trial

_METRICS = {
    "dev_f1/best": "best dev F1",
    "dev_f1/mean": "dev F1",
    "generator_loss/total": "generator loss",
    "discriminator_loss/total": "discriminator loss",
}
_PANELS_IN_A_ROW = 4


def write_hparams(folder: Path, trial: Trial) -> None:
    """Beside the trial's own events, which makes its curves those of its row."""
    from torch.utils.tensorboard import SummaryWriter  # a sweep with nothing to train is spared torch

    values = {key: "null" if value is None else value for key, value in trial.settings.items()}
    values["status"] = trial.status
    metrics = [hparams.Metric(tag, display_name=name) for tag, name in _METRICS.items()]
    with SummaryWriter(folder) as writer:  # its `add_hparams` would add a point to each curve that it names
        writer.file_writer.add_summary(hparams.hparams_config_pb(list(map(hparams.HParam, values)), metrics))
        writer.file_writer.add_summary(hparams.hparams_pb(values, trial.name))
        writer.add_scalar("dev_f1/best", trial.score, 0)


def plot_scores(path: Path, space: Space, trials: Sequence[Trial], best: Trial) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FormatStrFormatter, NullLocator

    columns, rows = min(len(space.axes), _PANELS_IN_A_ROW), -(-len(space.axes) // _PANELS_IN_A_ROW)
    figure = Figure((2 + 3 * columns, 3.2 * rows), layout="constrained")
    for number, (key, axis) in enumerate(space.axes.items()):
        panel = figure.add_subplot(
            rows, columns, number + 1, xlabel=key, ylabel="mean dev F1" * (number % columns == 0)
        )
        for label, group, style in _series(trials, best):
            across = [axis.grid.index(t.settings[key]) if axis.listed else t.settings[key] for t in group]
            if label == "failed":  # along the foot of the panel, as they have no score
                panel.plot(across, [0.03] * len(group), transform=panel.get_xaxis_transform(), label=label, **style)
            else:
                panel.plot(across, [100 * trial.score for trial in group], label=label, **style)
        if axis.listed:
            panel.set_xticks(range(len(axis.grid)), [Path(str(value)).name for value in axis.grid], parse_math=False)
        else:
            panel.set_xscale("log" if axis.log else "linear")
            panel.xaxis.set(major_formatter=FormatStrFormatter("%.3g"), minor_locator=NullLocator())
            panel.set_xticks(axis.grid[:: 1 + len(axis.grid) // 6])
        panel.update_datalim([(tick, 100 * best.score) for tick in panel.get_xticks()])
        panel.margins(0.1)
        panel.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path, dpi=120)


def _series(trials: Sequence[Trial], best: Trial) -> list[tuple[str, list[Trial], dict[str, Any]]]:
    """Stopped trials had fewer epochs to score in, so each rung is a series of its own."""
    stopped = [trial for trial in trials if trial.status == "stopped"]
    series: list[tuple[str, list[Trial], dict[str, Any]]] = [
        ("best", [best], {"marker": "*", "color": "C1", "ms": 17}),
        ("finished", [trial for trial in trials if trial.status == "finished"], {"color": "C0"}),
        ("first trial", [t for t in trials[:1] if not t.error], {"marker": "s", "color": "k", "mfc": "none", "ms": 12}),
        ("failed", [trial for trial in trials if trial.error], {"marker": "x", "color": "C3"}),
    ]
    for rung, epoch in enumerate(sorted({len(trial.scores) for trial in stopped})):
        group = [trial for trial in stopped if len(trial.scores) == epoch]
        series.append((f"stopped at epoch {epoch}", group, {"color": f"C{2 + 2 * rung}", "mfc": "none"}))
    return [(label, group, {"marker": "o", "linestyle": ""} | style) for label, group, style in series if group]
