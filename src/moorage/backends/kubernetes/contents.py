"""A job's files, made ready on the server so that its image needs no Git or tar."""

import os
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from moorage.agent import protocol
from moorage.agent.archives import unpack
from moorage.agent.checkout import check_out
from moorage.agent.environment import inherited
from moorage.agent.failures import SetupFailed, blaming
from moorage.backends.executor import Checkout, Launch
from moorage.backends.kubernetes.layout import Layout, Unfit, lay_out

_NETWORK_URL = re.compile(r"(https?|ssh)://|[\w.~-]+@[\w.-]+:(?!:)|[\w.-]+:(?![:]|//)")
_NETWORK_VARIABLE = re.compile(r"PATH|SSL_CERT_(FILE|DIR)|GIT_SSL_CAINFO|\w+_(PROXY|proxy)")
# SSH finds its settings and keys by the account, whatever HOME says.
_BARE_SSH = """\
#!/bin/sh
PATH=${PATH#*:}
exec ssh -F /dev/null -o IdentityFile=none -o IdentityAgent=none -o BatchMode=yes \\
  -o GSSAPIAuthentication=no -o HostbasedAuthentication=no -o UserKnownHostsFile=/dev/null \\
  -o StrictHostKeyChecking=accept-new -o LogLevel=ERROR -o ConnectTimeout=30 "$@"
"""


def pack(launch: Launch, *, for_anyone: bool) -> IO[bytes]:
    """A nameless tar to unpack at the root. Blocks, and raises `Unfit` or `OSError`.

    `for_anyone` is for files that the job's user is sure not to own.
    """
    layout = lay_out(launch)

    def adjust(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        if member.isdir() and layout.account is None:
            member.mode = 0o777
        elif for_anyone:
            member.mode |= 0o777 if member.mode & 0o100 else 0o666
        return member

    with _scratch_folder() as scratch, ExitStack() as on_failure:
        packed = on_failure.enter_context(tempfile.TemporaryFile())
        try:
            with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
                for staged, destination in _stage(launch, layout, scratch):
                    tar.add(staged, destination.lstrip("/"), filter=adjust)
        except SetupFailed as failure:
            message = str(failure).replace("this host", "the server")
            raise Unfit(message.replace("The host", "The server")) from None
        except RecursionError:
            raise Unfit("files, repos: the folders are nested too deeply.") from None
        packed.flush()
        on_failure.pop_all()
        return packed


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """`shutil.rmtree` recurses, and a user's folders may be nested deeper than it can."""
    folder = tempfile.mkdtemp(prefix="moorage-")
    try:
        yield Path(folder)
    finally:
        subprocess.run(["rm", "-rf", "--", folder], check=False)


def _stage(launch: Launch, layout: Layout, scratch: Path) -> list[tuple[Path, str]]:
    """Each gets a folder of its own, so that a link in one can't lead another onto the server."""
    parts = []
    if launch.checkout and layout.checkout:
        with blaming("repos"):
            _check_out(launch.checkout, scratch)
        parts.append((scratch / "repo", layout.checkout))
    for number, archive in enumerate(launch.archives):
        staged = scratch / f"archive-{number}"
        with blaming("repos" if archive.loose else "files"), archive.source.open("rb") as source:
            if archive.loose:
                staged.mkdir()
            unpack(source, staged, loose=archive.loose, scratch=scratch)
        parts.append((staged, layout.archives[number]))
    (scratch / "empty").mkdir()
    folders = {layout.working_dir or "/", *layout.roots} - {"/", *(place for _, place in parts)}
    return [(scratch / "empty", folder) for folder in sorted(folders)] + parts


def _check_out(checkout: Checkout, scratch: Path) -> None:
    env = inherited(os.environ)
    if not checkout.is_trusted:
        if checkout.url is not None and not _NETWORK_URL.match(checkout.url):
            raise Unfit("repos: on Kubernetes, a repo's URL must be https, http or ssh.")
        env = _strangers_environment(env, scratch)
    order: protocol.Checkout = {
        "destination": checkout.destination,
        "url": checkout.url,
        "branch": checkout.branch,
        "commit": checkout.commit,
        "single_branch": checkout.single_branch,
        "skip_if_exists": False,
        "patch_upload": None,
        "author_name": checkout.author_name,
        "author_email": checkout.author_email,
        "token": checkout.token,
        "private_key": checkout.private_key,
    }
    with ExitStack() as stack:
        patch = stack.enter_context(checkout.patch.open("rb")) if checkout.patch else None
        check_out(order, scratch / "repo", patch, key_file=scratch / "key", env=env)


def _strangers_environment(env: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """The way to the network, and none of the server's files, keys or Git settings."""
    home = scratch / "home"
    home.mkdir()
    (home / "ssh").write_text(_BARE_SSH)
    (home / "ssh").chmod(0o700)
    if not os.access(home / "ssh", os.X_OK):
        raise Unfit(f"repos: the server can't run programs in {scratch.parent}. Set its TMPDIR.")
    return {name: value for name, value in env.items() if _NETWORK_VARIABLE.fullmatch(name)} | {
        "PATH": f"{home}:{env.get('PATH', os.defpath)}",
        "HOME": str(home),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ALLOW_PROTOCOL": "https:http:ssh",  # Submodules obey it too.
        "GIT_HTTP_LOW_SPEED_LIMIT": "1",
        "GIT_HTTP_LOW_SPEED_TIME": "120",
    }
