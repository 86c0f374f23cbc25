"""What every backend does with an `Invocation` before it runs one."""

from moorage.backends.exec import ExecRefused, Invocation

_MOST_CELLS = 2**16 - 1


def check(invocation: Invocation) -> None:
    if not invocation.command or not invocation.command[0]:
        raise ExecRefused("There is no command to run.")
    env = variables_of(invocation)
    texts = (*invocation.command, *env, *env.values())
    if any("\0" in text for text in texts) or any("=" in name or not name for name in env):
        raise ExecRefused('A process can\'t be given a NUL character, or a name with "=".')


def variables_of(invocation: Invocation) -> dict[str, str]:
    terminal = invocation.terminal
    return {**invocation.env, **({"TERM": terminal.kind} if terminal else {})}


def fit_size(columns: int, rows: int) -> tuple[int, int]:
    """SSH allows more than a terminal can hold."""
    return min(max(columns, 0), _MOST_CELLS), min(max(rows, 0), _MOST_CELLS)
