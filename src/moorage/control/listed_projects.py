"""The projects that the server's settings list."""

from collections.abc import Iterable

from moorage.control.bootstrap import PROJECT
from moorage.control.transaction import Transaction
from moorage.model.account import Project


def create_missing(tx: Transaction, names: Iterable[str]) -> None:
    """They go to the owner of the project that every server has."""
    main = tx.state.project_named(PROJECT)
    assert main is not None
    for name in names:
        if tx.state.project_named(name) is None:
            tx.add(Project(tx.clock.new_id(), name, main.owner_id, tx.clock.now()))
