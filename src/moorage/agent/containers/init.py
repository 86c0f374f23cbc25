"""The first process of a container: a script for the image's `/bin/sh`.

A container dies with its first process, and an engine signals only that one. The usual inits exit
with their child, so a stop would give a trainer under `sh -c` no grace at all. This one holds the
command at the gate, signals every process, and stays until the last of them has gone.

Orders arrive as lines on its input. The job's two streams share its output, which keeps them in
order, and its standard error is left for the lines that it reports.
"""

from __future__ import annotations

import re
from typing import Mapping, Sequence

SHELL = "/bin/sh"
MEMORY_FOLDER = "/.moorage/run"
HOSTFILE = f"{MEMORY_FOLDER}/hostfile"
SSH_FOLDER = "/.moorage/ssh"
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SHELLS_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_SHELLS_OWN = frozenset(("IFS", "OPTIND", "PPID", "PS1", "PS2", "PS4", "OLDPWD", "SHLVL"))

# The command runs in the foreground because a shell makes background jobs ignore SIGINT.
# `kill -1` reaches all but the first process and the caller, hence the check in the first line.
_SCRIPT = """\
[ $$ = 1 ] || exit 125
trap : INT
printf %s "$1" >{hostfile}
shift
case $1 in
  */*) [ -f "$1" ] && [ -x "$1" ] ;;
  *) command -v -- "$1" >/dev/null ;;
esac || {{ echo moorage: no-program >&2; exit 127; }}
{restore}
if [ -f {ssh}/start ]; then . {ssh}/start; fi
echo moorage: ready >&2
read -r moorage_order || exit 125
exec 3<&0 </dev/null
(
  trap '' HUP INT QUIT TERM USR1 USR2
  while read -r moorage_order; do
    case $moorage_order in
      terminate) kill -TERM -1 ;;
      leave-if-alone) kill -0 -1 || exit ;;
    esac
  done
  kill -KILL -1
) <&3 >/dev/null 2>&1 &
(echo moorage: started >&2; exec "$@" 2>&1 3<&-)
moorage_status=$?
echo moorage: exited $moorage_status >&2
wait $!
exit $moorage_status
"""


def is_lost_in_a_shell(variable: str) -> bool:
    """A shell drops a variable like `discovery.type`, and resets its own."""
    return variable in _SHELLS_OWN or not SHELLS_NAME.fullmatch(variable)


def wrap(
    command: Sequence[str], env: Mapping[str, str], hostfile: str
) -> tuple[list[str], dict[str, str]]:
    """The command line that runs `command` under the script, and the variables that it adds.

    The variables that a shell would lose are smuggled past it.
    """
    at_risk = [name for name in env if is_lost_in_a_shell(name)]
    carriers = {f"moorage_kept_{n}": f"{name}={env[name]}" for n, name in enumerate(at_risk)}
    restore = ""
    if carriers:
        words = " ".join(f'"${carrier}"' for carrier in carriers)
        restore = f'set -- "$(command -pv env)" -- {words} "$@"; unset {" ".join(carriers)}'
    script = _SCRIPT.format(hostfile=HOSTFILE, ssh=SSH_FOLDER, restore=restore)
    return [SHELL, "-c", script, "moorage", hostfile, *command], carriers
