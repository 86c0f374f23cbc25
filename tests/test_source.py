"""Rules for the source that ruff lacks."""

import ast
from pathlib import Path

import moorage

SOURCE = Path(moorage.__file__).parent


def test_nothing_is_raised_or_awaited_while_a_group_of_errors_is_handled():
    # Debian 12's Python 3.11.2 wraps what is raised there in a new group, even a cancellation.
    assert [
        f"{file.relative_to(SOURCE)}:{node.lineno}"
        for file in SOURCE.rglob("*.py")
        if "except*" in (text := file.read_text())
        for block in ast.walk(ast.parse(text))
        if isinstance(block, ast.TryStar)
        for handler in block.handlers
        for node in ast.walk(handler)
        if isinstance(node, ast.Raise | ast.Await)
    ] == []
