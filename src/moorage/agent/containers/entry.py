"""How one more command begins in a container or a pod: through a script for the image's `/bin/sh`.

No runtime can signal such a command, so the script tells its pid, and `HANG_UP` takes that. Its
variables come on its input, since Kubernetes would otherwise have them on a command line.
"""

from __future__ import annotations

import os
import re
from typing import Iterator, Mapping, Sequence

from .init import SHELL, is_lost_in_a_shell

NO_SHELL = f"The job's image has no {SHELL}, so nothing more can be run in it."

# A terminal takes lines of 4095 bytes, and a byte can become five.
_PIECE_BYTES = 512
_MOST_COMPLAINT_BYTES = 4096
_MOST_COMPLAINT_CHARACTERS = 300
_BEGUN = re.compile(rb"moorage began (\d+)\r?\n")
_LACKS_SHELL = re.compile(f"{SHELL}.*(no such file|not found)", re.IGNORECASE)

# A line starts with "+" for a piece of NAME=value, or says what to do with the pieces so far. The
# carriers are those of the job's own init. A runtime gives the script a process group of its own.
# Without a terminal it stays, since containerd ends the input once either output has no writer.
_SCRIPT = """\
moorage_size=$1
shift
[ -z "$moorage_size" ] || stty cols "${moorage_size% *}" rows "${moorage_size#* }" 2>/dev/null
export DSTACK_WORKING_DIR="${DSTACK_WORKING_DIR-$PWD}" DSTACK_REPO_DIR="${DSTACK_REPO_DIR-$PWD}"
moorage_text= moorage_odd= moorage_farewell=
while read -r moorage_line || exit 125; do
  case $moorage_line in
    +*) moorage_text=$moorage_text${moorage_line#+}; continue ;;
    go) break ;;
  esac
  moorage_text=$(printf %b. "$moorage_text")
  case $moorage_line in
    export) export "${moorage_text%.}" ;;
    smuggle) set -- "${moorage_text%.}" "$@"; moorage_odd=1 ;;
    farewell) moorage_farewell=${moorage_text%.} ;;
  esac
  moorage_text=
done
moorage_n=0
while eval "moorage_text=\\${moorage_kept_$moorage_n-}"; [ -n "$moorage_text" ]; do
  set -- "$moorage_text" "$@"; moorage_odd=1
  unset moorage_kept_$moorage_n; moorage_n=$((moorage_n + 1))
done
moorage_n=0
while eval "[ -n \\"\\${moorage_word_$moorage_n+x}\\" ]"; do
  unset moorage_word_$moorage_n; moorage_n=$((moorage_n + 1))
done
[ -z "$moorage_odd" ] || set -- "$(command -pv env)" -- "$@"
[ -z "$moorage_size" ] || { echo moorage began $$; exec "$@"; }
trap moorage_farewell= HUP INT QUIT TERM USR1 USR2
exec 3>&2 2>/dev/null
(exec 2>&3 3>&-; echo moorage began $$; exec "$@")
moorage_status=$?
[ -z "$moorage_farewell" ] || { printf %s "$moorage_farewell" >&3; command -p cat >/dev/null; }
exit $moorage_status
"""
HANG_UP = 'kill -HUP -"$1"; kill -CONT -"$1"'


def wrap(command: Sequence[str], terminal: tuple[int, int] | None) -> list[str]:
    """A runtime sizes a terminal only once the command runs, so the script does that too."""
    size = f"{terminal[0]} {terminal[1]}" if terminal else ""
    return [SHELL, "-c", _SCRIPT, "moorage", size, *command]


def new_farewell() -> str:
    """Input that is unread at an exit makes Podman complain, and Kubernetes hang or lose the end.

    So the script adds this to the errors of a command that has exited, and reads its input until
    the caller closes that. One that was signalled does neither, so that it delays no stop.
    """
    return f"\x1e{os.urandom(16).hex()}"


def preamble(env: Mapping[str, str], farewell: str) -> bytes:
    """The script's input, in characters that mean nothing to a terminal."""
    lines = []
    for name, value in env.items():
        lines += [*_spell(f"{name}={value}"), b"smuggle" if is_lost_in_a_shell(name) else b"export"]
    return b"\n".join((*lines, *_spell(farewell), b"farewell", b"go", b""))


def _spell(text: str) -> Iterator[bytes]:
    encoded = text.encode(errors="surrogateescape")
    for start in range(0, len(encoded), _PIECE_BYTES):
        piece = encoded[start : start + _PIECE_BYTES]
        yield b"+" + re.sub(rb"\W", lambda odd: b"\\0%03o" % ord(odd[0]), piece)


class Opening:
    """Reads what comes before the command's own output: a terminal's echo, or a complaint."""

    def __init__(self) -> None:
        self.pid: int | None = None
        self._said = b""

    def feed(self, output: bytes) -> bytes:
        """Returns the part that is the command's."""
        said = self._said + output
        begun = _BEGUN.search(said)
        self._said = said[-_MOST_COMPLAINT_BYTES:]
        self.pid = int(begun[1]) if begun else None
        return said[begun.end() :] if begun else b""

    def explain(self, complaint: str = "") -> str:
        """Why it never began."""
        said = f"{complaint} {self._said.decode(errors='replace')}"
        reason = " ".join(word for word in said.split() if word[0] != "+")  # Never an echo.
        if _LACKS_SHELL.search(reason):
            return NO_SHELL
        reason = "".join(filter(str.isprintable, reason))[:_MOST_COMPLAINT_CHARACTERS]
        return f"The command could not be begun: {reason.rstrip('.') or 'the job has ended'}."
