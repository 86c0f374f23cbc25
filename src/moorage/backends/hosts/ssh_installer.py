"""Runs on a host as `python3 -c`, so in Python 3.8: fetches the agent if need be, and becomes it.

The arguments are the folder for all that, the zipapp's file name, the installation's id, the
agent's option and the interpreter's options.
"""

import contextlib
import errno
import os
import sys


def _report(status: str) -> None:
    print(f"moorage setup: {status}", flush=True)


def _receive(zipapp: str) -> None:
    _report("send")
    size_bytes = int(sys.stdin.buffer.readline())
    content = sys.stdin.buffer.read(size_bytes)
    if len(content) < size_bytes:
        sys.exit("The upload was cut short.")
    # The name vouches for the content, so it appears only once that is whole and durable.
    draft = f"{zipapp}.{os.urandom(8).hex()}"
    try:
        with open(draft, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        try:
            # Unlike a rename, this leaves alone a file that another agent is running from.
            os.link(draft, zipapp)
        except OSError:
            if not os.path.exists(zipapp):  # The file system has no hard links.
                os.rename(draft, zipapp)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _main(root: str, file_name: str, installation_id: str, role: str, *options: str) -> None:
    root = os.path.abspath(os.path.expanduser(root))
    zipapp, state = os.path.join(root, file_name), os.path.join(root, installation_id)
    try:
        for folder in (root, state):
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder, 0o700)
            if os.stat(folder).st_mode & 0o077:
                os.chmod(folder, 0o700)
        if not os.path.exists(zipapp):
            _receive(zipapp)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        _report("full" if is_full else f"unwritable {error.strerror}")
    else:
        _report("ready")
        os.execv(sys.executable, [sys.executable, *options, zipapp, state, role])


if __name__ == "__main__":
    _main(*sys.argv[1:])
