"""Listings, of runs on the virtual clock."""

from sqlalchemy import event

from moorage.store.queries import Page, find_run, list_runs
from tests.simulation.world import simulated


def listed_with_plans(connection, project_id, sweep_id):
    """The names, and on SQLite each step by which it found them."""
    plans = []

    @event.listens_for(connection, "before_cursor_execute")
    def explain(_, cursor, statement, values, *__):
        if connection.dialect.name == "sqlite":
            plans.extend(
                row[-1] for row in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", values)
            )

    records = list_runs(connection, [project_id], Page(ascending=True), sweep_id=sweep_id)
    return [record.run.name for record in records], plans


@simulated
async def test_members_are_listed_in_their_project_without_reading_its_history(world):
    await world.submit("grid", "sleep 1", matrix={"A": [1, 2]})
    await world.submit("other", "sleep 1", matrix={"A": [1]})
    read, project_id = world.store.database.read, world.caller.project.id
    sweep_id = (await read(find_run, project_id, name="grid")).run.id

    names, plans = await read(listed_with_plans, project_id, sweep_id)
    assert names == ["grid_0", "grid_1"]
    assert [step for step in plans if "runs_by_" in step or "SCAN runs" in step] == []
    assert (await read(listed_with_plans, "another", sweep_id))[0] == []
