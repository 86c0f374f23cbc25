"""What every job of a chaos run executes: `job.py SECONDS EXIT_STATUS LINES_A_BEAT [stubborn]`.

It writes to the ledger beside this file, which the server never sees. With `PORT` it also serves.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time

LEDGER = os.path.join(os.path.dirname(__file__), "ledger.jsonl")
BEAT_SECONDS = 0.2


def lines_of(attempt, first, count):
    return "".join(
        f"{n:06} {attempt} naïve {'.' * 48}\n" for n in range(first, first + count)
    ).encode()


def note(kind, **fields):
    entry = {"kind": kind, "attempt": os.environ["DSTACK_JOB_ID"], "at": time.time(), **fields}
    # One write to a file that is open for appending is never torn.
    with open(LEDGER, "ab", buffering=0) as ledger:
        ledger.write(json.dumps(entry).encode() + b"\n")


def gpus():
    if os.environ["DSTACK_GPUS_PER_NODE"] == "0":
        return []
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        # A node of the lab has one GPU, and one subnet for its pods.
        return [socket.gethostbyname(socket.gethostname()).rpartition(".")[0]]
    return os.environ["NVIDIA_VISIBLE_DEVICES"].split(",")


def serve(port):
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(self.path)))
            self.end_headers()
            self.wfile.write(self.path.encode())

        def do_POST(self):
            note("request", path=self.path)
            self.do_GET()

    class Quiet(ThreadingHTTPServer):
        def handle_error(self, *_):
            """A client that was cut off must not show in the output."""

    Echo.log_message = lambda *_: None
    threading.Thread(target=Quiet(("0.0.0.0", port), Echo).serve_forever, daemon=True).start()


def main(seconds, exit_status, lines_a_beat, *manners):
    if "stubborn" in manners:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    note("start", gpus=gpus())
    subprocess.Popen(["sleep", "86400"], start_new_session=True)  # For the agent to find and end.
    if "PORT" in os.environ:
        serve(int(os.environ["PORT"]))
    end, lines = time.monotonic() + float(seconds), 0
    while time.monotonic() < end:
        sys.stdout.buffer.write(lines_of(os.environ["DSTACK_JOB_ID"], lines, int(lines_a_beat)))
        sys.stdout.buffer.flush()
        lines += int(lines_a_beat)
        note("beat", lines=lines)
        time.sleep(BEAT_SECONDS)
    note("end", exit_status=int(exit_status))
    return int(exit_status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
