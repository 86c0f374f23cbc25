"""Reaches a container's loopback through one of the image's own programs."""

from __future__ import annotations

from typing import Iterator

from ..sessions.guest import Refusal
from ..sessions.packets import OUTPUT
from ..sessions.streams import nothing_listens
from .engine import Engine
from .execs import Exec
from .init import SHELL

_PYTHON = """\
import os, socket, sys, threading
line = socket.create_connection((sys.argv[1], int(sys.argv[2])))
line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
def send():
    for data in iter(lambda: os.read(0, 262144), b""):
        line.sendall(data)
    line.shutdown(socket.SHUT_WR)
threading.Thread(target=send, daemon=True).start()
for data in iter(lambda: line.recv(262144), b""):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
os._exit(0)
"""
# Unlike the others, bash can't pass on the end of the input. BusyBox's `cat` would wait for the
# socket in `sendfile`, which locks the pipe against the engine that is to read it.
_BASH = 'exec 3<>"/dev/tcp/$0/$1" || exit; dd bs=65536 <&0 >&3 & dd bs=65536 <&3; kill $!'
# The first byte of its output says whether the rest is the stream.
_SCRIPT = """\
listens() { grep -q "$1:$hex 0*:0000 0A" "/proc/net/$2"; }
hex=$(printf %04X "$1") address=127.0.0.1
listens '' tcp
if [ $? = 1 ]; then
  listens '' tcp6 || { printf -- -; exit; }
  listens ' 0*01000000' tcp6 && address=::1
fi
for tool in python3 bash nc; do command -v $tool >/dev/null && break; tool=; done
[ -n "$tool" ] || exit
printf +
case $tool in
  python3) exec python3 -I -S -c "$2" $address "$1" ;;
  bash) exec bash -p -c "$3" $address "$1" ;;
  nc) exec nc $address "$1" ;;
esac
"""


class NoBridge(Exception):
    """The image has none of the programs."""


class Bridge(Exec):
    def __init__(self, engine: Engine, container_id: str, port: int) -> None:
        command = [SHELL, "-c", _SCRIPT, "moorage", str(port), _PYTHON, _BASH]
        try:
            super().__init__(
                engine, container_id, {"command": command, "env": {}, "terminal": None}
            )
        except Refusal:
            raise NoBridge from None
        self._data = (data for kind, data in super().output() if kind == OUTPUT)
        first = next(self._data, b"")
        if not first.startswith(b"+"):
            raise nothing_listens(port) if first else NoBridge
        self._first = first[1:]

    def output(self) -> Iterator[tuple[int, bytes]]:
        if self._first:
            yield OUTPUT, self._first
        yield from ((OUTPUT, data) for data in self._data)
