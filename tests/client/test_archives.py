import io
import os
import tarfile

import pytest

from moorage.client.archives import pack

CASES = {
    "a file alone": ({"top": ""}, ["top"]),
    "both ignore files apply": (
        {
            "top/.gitignore": "a\n.*",
            "top/.dstackignore": "b",
            "top/a": "",
            "top/b": "",
            "top/c": "",
        },
        ["top", "top/c"],
    ),
    "an ignore file saved on Windows": (
        {"top/.gitignore": "\ufeffa\r\n.*\r\n", "top/a": "", "top/c": ""},
        ["top", "top/c"],
    ),
    "a nearer file overrules": (
        {
            "top/.gitignore": "*.log\n.*",
            "top/d/.gitignore": "!x.log",
            "top/d/x.log": "",
            "top/x.log": "",
        },
        ["top", "top/d", "top/d/x.log"],
    ),
    "the checkout's rules apply inside it": (
        {".git/HEAD": "", ".gitignore": "cache/", "top/cache/x": "", "top/y": ""},
        ["top", "top/y"],
    ),
    "what is asked for by name is sent though ignored": (
        {".git/HEAD": "", ".gitignore": "top/", "top/y": ""},
        ["top", "top/y"],
    ),
    "a line that Git would pass over": ({"top/.gitignore": "!\n.*", "top/a": ""}, ["top", "top/a"]),
    "Git's own folder stays behind": ({"top/.git/HEAD": ""}, ["top"]),
}


def create(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=list(CASES))
def test_contents(tmp_path, files, expected):
    create(tmp_path, files)
    with tarfile.open(fileobj=io.BytesIO(pack(tmp_path / "top"))) as tar:
        assert tar.getnames() == expected


def test_a_touched_file_packs_the_same(tmp_path):
    create(tmp_path, {"top/a": "text"})
    before = pack(tmp_path / "top")
    os.utime(tmp_path / "top/a", (0, 0))
    assert pack(tmp_path / "top") == before


def test_a_huge_file_is_refused_unread(tmp_path):
    create(tmp_path, {"top/weights": ""})
    os.truncate(tmp_path / "top/weights", 2**40)
    with pytest.raises(ValueError, match=r"over the limit of 2MB.*weights"):
        pack(tmp_path / "top")


def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "top")
    with pytest.raises(ValueError, match="not a file, a folder or a link"):
        pack(tmp_path / "top")


def test_a_loop_of_links_is_refused(tmp_path):
    (tmp_path / "top").symlink_to("top")
    with pytest.raises(OSError, match="symbolic link"):
        pack(tmp_path / "top")
