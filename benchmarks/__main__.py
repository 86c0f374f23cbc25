"""`make bench`, or `make bench ARGS=NAME` for one group. Exits with 1 if a target is missed."""

import sys
from importlib import import_module

import click

from moorage.cli.text import table

GROUPS = (
    "local",
    "output",
    "scheduling",
    "scale",
    "placement",
    "clouds",
    "queue",
    "console",
    "database",
    "failover",
    "hosts",
    "idle_hosts",
    "attach",
    "kubernetes",
    "kubernetes_watch",
    "slurm",
    "trivial_jobs",
    "proxy",
    "proxy_hosts",
    "proxy_kubernetes",
)

figures = []
for group in sys.argv[1:] or GROUPS:
    print(f"Measuring: {group}", file=sys.stderr)
    for figure in import_module(f"benchmarks.{group}").measure():
        print(f"  {figure.what}: {figure.ours}", file=sys.stderr)
        figures.append(figure)
rows = [figure.row() for figure in figures]
click.echo(table(["WHAT", "MOORAGE", "BESIDE IT", "TARGET", ""], rows))
sys.exit(not all(figure.is_met for figure in figures))
