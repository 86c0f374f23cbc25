"""SFTP and scp's older protocol, on a job's files."""

import stat
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, NoReturn

from moorage.backends.hosts.ssh_library import asyncssh
from moorage.server.ssh.files import JobFiles, Pipe, failure

Attrs = asyncssh.SFTPAttrs

_MOST_READ_BYTES = 4 * 1024**2
_OPEN_FLAGS = {
    asyncssh.FXF_READ: b"r",
    asyncssh.FXF_WRITE: b"w",
    asyncssh.FXF_CREAT: b"c",
    asyncssh.FXF_TRUNC: b"t",
    asyncssh.FXF_EXCL: b"x",
}
_TYPES = {
    stat.S_IFREG: asyncssh.FILEXFER_TYPE_REGULAR,
    stat.S_IFDIR: asyncssh.FILEXFER_TYPE_DIRECTORY,
    stat.S_IFLNK: asyncssh.FILEXFER_TYPE_SYMLINK,
}


class _File:
    """Requests that follow on from each other share one stream. A jump begins another."""

    def __init__(self, files: JobFiles, path: bytes, pflags: int) -> None:
        self.path = path
        self.mode_at_close: bytes | None = None
        """Each stream opens the file anew, so it stays writable until then."""
        self._files = files
        self._pflags = pflags
        self._pipe: Pipe | None = None
        self._is_writing = False
        self._offset = 0
        self._ahead = bytearray()
        self._is_at_end = False
        self._lost_write: OSError | None = None
        """Writes are answered before they land, so `close`, which clients heed, must fail too."""

    async def read(self, offset: int, size: int) -> bytes:
        if self._is_at_end and not self._ahead and offset > self._offset:
            return b""  # Clients ask far ahead, not knowing where the end is.
        if not self._pipe or self._is_writing or offset != self._offset:
            await self.flush()
            self._pipe, self._offset = self._files.reader(self.path, offset), offset
        while len(self._ahead) < size and not self._is_at_end:
            data = await self._pipe.read()
            self._ahead += data
            self._is_at_end = not data
        data = bytes(self._ahead[:size])
        del self._ahead[:size]
        self._offset += len(data)
        return data

    async def write(self, offset: int, data: bytes) -> None:
        if not self._pflags & asyncssh.FXF_WRITE:
            raise failure(b"Permission denied")
        if not (self._pipe and self._is_writing and offset == self._offset):
            await self.flush()
            start = None if self._pflags & asyncssh.FXF_APPEND else offset
            self._pipe, self._is_writing = self._files.writer(self.path, start), True
        await self._pipe.write(data)
        self._offset = offset + len(data)

    async def flush(self) -> None:
        pipe, was_writing = self._pipe, self._is_writing
        self._pipe, self._is_writing, self._is_at_end = None, False, False
        self._ahead.clear()
        try:
            if pipe:
                await (pipe.finish() if was_writing else pipe.close())
        except OSError as error:
            self._lost_write = error
        if self._lost_write:
            raise self._lost_write


class JobSftp(asyncssh.SFTPServer):
    """Each method of the base class would act on the server's own files, and is replaced."""

    def __init__(self, channel: asyncssh.SSHServerChannel[bytes], files: JobFiles) -> None:
        super().__init__(channel)
        self._files = files
        self._open_files: set[_File] = set()

    def map_path(self, path: bytes) -> NoReturn:
        """Every inherited method calls this first, also any that a later AsyncSSH adds."""
        raise asyncssh.SFTPOpUnsupported("Moorage does not support this operation")

    def format_user(self, uid: int | None) -> str:
        return str(uid)

    def format_group(self, gid: int | None) -> str:
        return str(gid)

    async def open(self, path: bytes, pflags: int, attrs: Attrs) -> _File:
        file = _File(self._files, await self._files.locate(path), pflags)
        flags = b"".join(letter for flag, letter in _OPEN_FLAGS.items() if pflags & flag)
        mode = 0o666 if attrs.permissions is None else attrs.permissions
        usable = await self._files.masked(mode | 0o600)
        is_new = await self._files.ask("open", file.path, flags, usable)
        if is_new and mode & 0o600 != 0o600:
            file.mode_at_close = await self._files.masked(mode)
        self._open_files.add(file)
        return file

    async def close(self, file_obj: Any) -> None:
        self._open_files.discard(file_obj)
        try:
            await file_obj.flush()
            if file_obj.mode_at_close:
                await self._files.ask("chmod", file_obj.path, file_obj.mode_at_close)
        except OSError:
            # AsyncSSH closes what a client has left open, and expects that not to fail.
            if not self.channel.is_closing():
                raise

    async def read(self, file_obj: Any, offset: int, size: int) -> bytes:
        data: bytes = await file_obj.read(offset, min(size, _MOST_READ_BYTES))
        return data

    async def write(self, file_obj: Any, offset: int, data: bytes) -> int:
        await file_obj.write(offset, data)
        return len(data)

    async def stat(self, path: bytes) -> Attrs:
        return _entry((await self._ask("stat", path))[1:]).attrs

    async def lstat(self, path: bytes) -> Attrs:
        return _entry((await self._ask("lstat", path))[1:]).attrs

    async def fstat(self, file_obj: Any) -> Attrs:
        await file_obj.flush()
        return await self.stat(file_obj.path)

    async def scandir(self, path: bytes) -> AsyncIterator[asyncssh.SFTPName]:
        listing = b"\n" + await self._ask("list", path)
        # Even an empty folder holds ".". A copy must not take a failure for one.
        if b"\n/" not in listing:
            raise failure(b"The folder could not be listed")
        # A file that is named like one of the script's patterns may come twice.
        for line in dict.fromkeys(listing.split(b"\n/")[1:]):
            yield _entry(line)

    async def setstat(self, path: bytes, attrs: Attrs) -> None:
        if attrs.size is not None:
            await self._ask("truncate", path, b"%d" % attrs.size)
        if attrs.uid is not None and attrs.gid is not None:
            await self._ask("chown", path, b"%d:%d" % (attrs.uid, attrs.gid))
        if attrs.permissions is not None:
            await self._ask("chmod", path, b"%o" % stat.S_IMODE(attrs.permissions))
        if attrs.atime is not None and attrs.mtime is not None:
            await self._ask("touch", path, _stamp(attrs.atime), _stamp(attrs.mtime))

    async def lsetstat(self, path: bytes, attrs: Attrs) -> None:
        if (await self.lstat(path)).type == asyncssh.FILEXFER_TYPE_SYMLINK:
            self.map_path(path)
        await self.setstat(path, attrs)

    async def fsetstat(self, file_obj: Any, attrs: Attrs) -> None:
        await file_obj.flush()
        if attrs.permissions is not None:
            file_obj.mode_at_close = b"%o" % stat.S_IMODE(attrs.permissions)
            attrs.permissions = None
        await self.setstat(file_obj.path, attrs)

    async def fsync(self, file_obj: Any) -> None:
        await file_obj.flush()
        await self._ask("sync", file_obj.path)

    async def remove(self, path: bytes) -> None:
        await self._ask("remove", path)

    async def mkdir(self, path: bytes, attrs: Attrs) -> None:
        mode = 0o777 if attrs.permissions is None else attrs.permissions
        await self._ask("mkdir", path, await self._files.masked(mode))

    async def rmdir(self, path: bytes) -> None:
        await self._ask("rmdir", path)

    async def realpath(self, path: bytes) -> bytes:
        return await self._ask("realpath", path)

    async def readlink(self, path: bytes) -> bytes:
        return await self._ask("readlink", path)

    async def rename(self, oldpath: bytes, newpath: bytes) -> None:
        await self._move("rename", oldpath, newpath)

    async def posix_rename(self, oldpath: bytes, newpath: bytes) -> None:
        await self._move("replace", oldpath, newpath)

    async def symlink(self, oldpath: bytes, newpath: bytes) -> None:
        await self._files.ask("symlink", oldpath, await self._files.locate(newpath))

    async def link(self, oldpath: bytes, newpath: bytes) -> None:
        await self._ask("link", oldpath, await self._files.locate(newpath))

    async def statvfs(self, path: bytes) -> asyncssh.SFTPVFSAttrs:
        *counts, inodes_free, longest_name = map(int, (await self._ask("statvfs", path)).split())
        return asyncssh.SFTPVFSAttrs(*counts, inodes_free, inodes_free, 0, 0, longest_name)

    async def fstatvfs(self, file_obj: Any) -> asyncssh.SFTPVFSAttrs:
        return await self.statvfs(file_obj.path)

    async def exit(self) -> None:
        # OpenSSH's scp takes a session without an exit status for a failure.
        with suppress(OSError):
            self.channel.exit(0)
        await self._files.close()

    async def _ask(self, verb: str, path: bytes, *arguments: bytes) -> bytes:
        return await self._files.ask(verb, await self._files.locate(path), *arguments)

    async def _move(self, verb: str, oldpath: bytes, newpath: bytes) -> None:
        old, new = await self._files.locate(oldpath), await self._files.locate(newpath)
        await self._files.ask(verb, old, new)
        for file in self._open_files:
            if file.path == old:
                file.path = new


def _entry(line: bytes) -> asyncssh.SFTPName:
    raw_mode, *numbers, name = line.split(b" ", 7)
    mode, (links, size, uid, gid, read_at, changed_at) = int(raw_mode, 16), map(int, numbers)
    attrs = Attrs(
        type=_TYPES.get(stat.S_IFMT(mode), asyncssh.FILEXFER_TYPE_SPECIAL),
        size=size,
        uid=uid,
        gid=gid,
        permissions=mode,
        atime=max(read_at, 0),
        mtime=max(changed_at, 0),
        nlink=links,
    )
    return asyncssh.SFTPName(name, attrs=attrs)


def _stamp(seconds: int) -> bytes:
    return time.strftime("%Y%m%d%H%M.%S", time.gmtime(seconds)).encode()
