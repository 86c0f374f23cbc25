"""The picture of cost against size."""

import matplotlib
from matplotlib.figure import Figure

PANELS = {
    "Placing every run (s)": lambda cost: cost.placing_seconds,
    "A plan, median (ms)": lambda cost: 1000 * cost.plan_seconds,
    "Peak memory (MiB)": lambda cost: cost.peak_bytes / 1024**2,
    "Serving after a restart (s)": lambda cost: cost.restart_seconds,
}


def draw(costs, path):
    matplotlib.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": ""})
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    hosts = [each.hosts for each in costs]
    for axes, (title, read) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        values = list(map(read, costs))
        axes.plot(hosts, values, "o-", color="#0e7490")
        axes.set(title=title, ylim=(0, 1.15 * max(values)), xticks=[0, hosts[-1] // 2, hosts[-1]])
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(f"Hosts, with {costs[0].runs // costs[0].hosts} running runs for each", size=9)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
