"""The picture of the queue's benchmark."""

import matplotlib
from matplotlib.figure import Figure

COLOURS = ("#0e7490", "#7cc4d6", "#9aa5b4", "#d98e04")


def draw(outcomes, sizes, users, path):
    matplotlib.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": ""})
    figure = Figure(figsize=(10, 6), layout="constrained")
    axes = figure.subplot_mosaic([["use", "size"], ["user", "user"]], width_ratios=[1, 2.4])
    percents = [100 * each.utilisation for each in outcomes.values()]
    bars = axes["use"].bar(range(len(outcomes)), percents, color=COLOURS, label=list(outcomes))
    axes["use"].bar_label(bars, fmt="%.1f")
    axes["use"].set(title="GPUs in use while work waits (%)", xticks=[], ylim=(0, 108))
    _waits(axes["size"], outcomes, "gpus", sizes, "Hours waited, by the run's GPUs")
    _waits(axes["user"], outcomes, "user", users, "Hours waited, by user (the first submits most)")
    for each in axes.values():
        each.spines[["top", "right"]].set_visible(False)
    title = "A bar is the 95th percentile, and its dark mark the median"
    figure.legend(loc="outside lower center", ncols=len(outcomes), frameon=False, title=title)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def _waits(axes, outcomes, field, values, title):
    width = 0.8 / len(outcomes)
    for number, (outcome, colour) in enumerate(zip(outcomes.values(), COLOURS, strict=True)):
        medians, tails = zip(*(outcome.hours(**{field: each}) for each in values), strict=True)
        places = [index - 0.4 + (number + 0.5) * width for index in range(len(values))]
        axes.bar(places, tails, width, color=colour)
        axes.plot(places, medians, "_", color="#1a2029", markersize=9, markeredgewidth=2)
    axes.set(title=title, xticks=range(len(values)), xticklabels=values)
