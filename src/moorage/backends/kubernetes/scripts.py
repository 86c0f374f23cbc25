"""The shell scripts that run in our pods. Users' text reaches them only as arguments."""

import posixpath
from collections.abc import Iterable, Sequence

SHELL = "/bin/sh"
HELPER_FOLDER = "/moorage"
"""Where the helper sees the volume that it shares with the job."""

_SHELLS = frozenset(("sh", "bash", "dash", "ash", "zsh", "ksh"))

# A container dies with its first process, so this one stays until a stop's grace has served all
# the others. The command runs in the foreground because a shell makes background jobs ignore
# SIGINT; the trap therefore runs only afterwards, and `TERMINATE` does the signalling.
_INIT = """\
trap : INT
trap moorage_stopping=1 USR1
export DSTACK_WORKING_DIR="${{DSTACK_WORKING_DIR-$PWD}}" DSTACK_REPO_DIR="${{DSTACK_REPO_DIR-$PWD}}"
{restore}
[ $$ = 1 ] || exec "$@" 2>&1
exec 2>/dev/null
[ -z "$moorage_stopping" ] || exit 143
(exec "$@") 2>&1
moorage_status=$?
while [ -n "$moorage_stopping" ] && kill -0 -1; do sleep 0.1 || sleep 1; done
exit $moorage_status
"""

# `kill -1` reaches all but the first process and the caller. A parent of 0 is outside our process
# namespace, which proves that it isn't the node's.
TERMINATE = (SHELL, "-c", "[ $PPID = 0 ] && kill -USR1 1 && kill -TERM -1; true")
KILL = (SHELL, "-c", "[ $PPID = 0 ] || exit; kill -USR1 1; kill -KILL -1; true")

GATE = (
    "sh",
    "-c",
    f"trap 'exit 143' TERM; until [ -e {HELPER_FOLDER}/open ]; do sleep 0.05; done",
)

_OPEN = f"""\
cd {HELPER_FOLDER} && umask 022 && mkdir -p run && head -c "$1" >run/hostfile && : >open
"""
# Older API servers can't close our input, hence the lengths. Input that is left unread would
# cost us tar's complaint.
_RECEIVE = f"""\
head -c "$1" | {{
  umask 0; cd {HELPER_FOLDER} && mkdir -p files && tar -xf - -C files
  status=$?; cat >/dev/null; exit $status
}}
"""


def has_shell(command: Sequence[str]) -> bool:
    """We can't look into an image, but one that is asked to run a shell has one."""
    return bool(command) and posixpath.basename(command[0]) in _SHELLS


def init(assignments: Sequence[str], spent: Iterable[str]) -> tuple[str, ...]:
    """The words to put before a command.

    Each variable in `assignments` holds a `NAME=value` to restore. The `spent` ones are removed.
    """
    lines = []
    if assignments:
        words = " ".join(f'"${name}"' for name in assignments)
        lines.append(f'set -- "$(command -pv env)" -- {words} "$@"')
    if names := [*assignments, *spent]:
        lines.append(f"unset {' '.join(names)}")
    return (SHELL, "-c", _INIT.format(restore="\n".join(lines)), "moorage")


def open_gate(hostfile_bytes: int) -> tuple[str, ...]:
    """Takes the host file on its input."""
    return ("sh", "-c", _OPEN, "moorage", str(hostfile_bytes))


def receive(tar_bytes: int) -> tuple[str, ...]:
    """Takes a tar on its input."""
    return ("sh", "-c", _RECEIVE, "moorage", str(tar_bytes))
