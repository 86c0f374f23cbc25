import pytest

from moorage.spec.configuration import parse_configuration
from moorage.spec.document import Document
from moorage.spec.errors import SpecError

TASK = "type: task\ncommands: [train]\n"
ELEVEN = list(range(11))


def test_values_are_taken_as_written_and_other_fields_are_not():
    written = ["0.10", "1e-3", "1.0e-3", "010", "1_000", "no", "True", "null", "1:30", "2024-13-45"]
    text = f"priority: &p 010\nmatrix:\n  ON: [{', '.join(written)}, 'a \"b\"', *p]"
    document = Document(TASK + text)
    task = parse_configuration(document)
    assert task.matrix == {"ON": (*written, 'a "b"', "010")}
    assert (task.priority, document.warnings) == (8, [])


REFUSED = {
    "matrix:": "line 3: matrix: may not be empty",
    "matrix: {}": "line 3: matrix: may not be empty",
    "matrix:\n  LR: []": "line 4: matrix.LR: may not be empty",
    "matrix:\n  LR: 1": 'line 4: matrix.LR: expected a list, got "1"',
    "matrix:\n  LR: [[1]]": "line 4: matrix.LR[0]: expected text, got a list",
    "matrix:\n  a-b: [1]": 'line 4: matrix.a-b: expected a variable\'s name, got "a-b"',
    f"matrix: {{A: {ELEVEN}, B: {ELEVEN}, C: {ELEVEN}}}": (
        "line 3: matrix: it has 1,331 combinations, and a sweep may have 1,000"
    ),
    "env: [LR=1]\nmatrix: {LR: [2]}": 'line 4: matrix.LR: is also set in "env"',
    "max_parallel: 2": 'line 3: max_parallel: needs "matrix"',
    "schedule: {cron: 0 0 * * *}\nafter: one\nmatrix: {LR: [2]}": (
        'line 4: after: cannot be combined with "schedule"\n'
        'line 5: matrix: cannot be combined with "schedule"'
    ),
}


@pytest.mark.parametrize("text", REFUSED)
def test_a_refusal_has_its_line(text):
    with pytest.raises(SpecError) as refusal:
        parse_configuration(Document(TASK + text))
    assert str(refusal.value) == REFUSED[text]
