"""A server for a job to run. Its arguments are an address and a name.

A caller's first line says what it wants. When a connection is over, that line is printed.
"""

import contextlib
import os
import socket
import sys
import threading

ADDRESS, NAME = sys.argv[1:]


def serve(line):
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with line, line.makefile("rb") as source:
        wish = source.readline().strip()
        with contextlib.suppress(ConnectionError):
            if wish == b"name":
                line.sendall(f"{NAME} {os.environ['PORT']}".encode())
            elif wish == b"count":
                line.sendall(b"%d" % len(source.read()))
            elif wish == b"echo":
                while data := source.read1(65536):
                    line.sendall(data)
            elif wish == b"sulk":
                threading.Event().wait()
            elif wish == b"flood":
                while True:
                    line.sendall(bytes(65536))
    os.write(1, b"left " + wish + b"\n")


family = socket.AF_INET6 if ":" in ADDRESS else socket.AF_INET
server = socket.create_server((ADDRESS, int(os.environ["PORT"])), family=family)
os.write(1, b"listening\n")
while True:
    threading.Thread(target=serve, args=server.accept()[:1]).start()
