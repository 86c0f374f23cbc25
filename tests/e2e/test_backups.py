"""`moorage server backup` and `restore`."""

import io
import tarfile
from contextlib import closing

import pytest

from tests.support.shell import Shell, read_until


def test_a_live_server_is_backed_up_and_restored_whole(moorage, tmp_path, database_url):
    moorage.ok("secret", "set", "KEPT", "sésame")
    file = moorage.task("kept", "cat note", files=[moorage.write("note", "hello\n")])
    moorage.ok("apply", "-y", "-f", file)
    moorage.ok("server", "backup", "all.tar")
    for target, cause in (("note", "not a tar file"), ("no/all.tar", "no is not a folder")):
        assert cause in moorage("server", "backup", target).err
    moorage.ok("secret", "delete", "-y", "KEPT")
    (tmp_path / "new").mkdir()
    with closing(Shell(tmp_path / "new", MOORAGE_DATABASE_URL=database_url or "")) as new:
        new.ok("server", "restore", tmp_path / "all.tar")
        read_until(new.spawn("server", "--port", "0").stdout, b"token is in")
        # Its jobs name the SSH port, which is the server's own.
        assert new.api.get_run("kept") | {"jobs": []} == moorage.api.get_run("kept") | {"jobs": []}
        assert new.output("kept") == b"hello\n"
        assert new.post("secrets/get", name="KEPT")["value"] == "sésame"
        assert "has data" in new("server", "restore", tmp_path / "all.tar").err

        new.ok("server", "backup", "--no-logs", "again.tar")
        with tarfile.open(new.folder / "again.tar") as again:
            parts = {name.partition("/")[0] for name in again.getnames()}
        assert parts == {"moorage.db", "installation", "encryption.key", "token", "uploads"}


def tar_of(name):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(tarfile.TarInfo(name))
    return packed.getvalue()


NOT_BACKUPS = {
    "text": (b"hello", "is not a whole backup"),
    "one that is cut off between files": (tar_of("moorage.db")[:512], "is not a whole backup"),
    "another archive": (tar_of("notes.txt"), "is not a backup that"),
    "a path that leads out": (tar_of("../../escaped"), "outside the destination"),
}


@pytest.mark.parametrize(("content", "cause"), NOT_BACKUPS.values(), ids=list(NOT_BACKUPS))
def test_what_is_no_backup_restores_nothing(fresh, content, cause):
    result = fresh("server", "restore", fresh.write("file", content))
    assert (result.status, cause in result.err) == (1, True)
    assert list(fresh.home.data.iterdir()) == []
