"""`files` and `repos` arrive as they are on the user's disk."""

import hashlib
import random

from tests.backends.launches import commit, create_repo, git


def clone_of_new_origin(moorage):
    origin = create_repo(moorage.folder / "origin")
    commit(origin, {"notes.txt": b"caf\xe9\n", "gone": b"x"})
    git(moorage.folder, "clone", "--quiet", "origin", "code")
    return moorage.folder / "code"


def test_c4_unpushed_edited_and_untracked_files_have_the_same_checksums(moorage):
    code = clone_of_new_origin(moorage)
    commit(code, {"model.bin": random.Random(0).randbytes(48_000)})
    (code / "notes.txt").write_bytes(b"caf\xe9 au lait\r\n")
    (code / "new file.py").write_bytes(b"pass")
    (code / "gone").unlink()
    status = git(code, "status", "--porcelain")

    moorage.ok("apply", "-y", "-f", moorage.task("code", "sha256sum *", repos=["code"]))
    assert moorage.output("code").decode() == "".join(
        f"{hashlib.sha256((code / name).read_bytes()).hexdigest()}  {name}\n"
        for name in ("model.bin", "new file.py", "notes.txt")
    )
    assert git(code, "status", "--porcelain") == status


def test_c4_changes_over_the_limit_are_refused_before_submission(moorage):
    (clone_of_new_origin(moorage) / "weights").write_bytes(bytes(3 * 1024**2))
    result = moorage("apply", "-y", "-f", moorage.task("heavy", "true", repos=["code"]))
    assert "repos[0]: the untracked files are over the limit of 2MB" in result.err
    assert "the largest is weights (3.0MB)" in result.err
    assert moorage("why", "heavy").status == 1


def test_a_checkout_that_was_never_pushed_arrives_through_the_flag(moorage):
    commit(create_repo(moorage.folder / "code"), {"a": b"committed\n"})
    moorage.write("code/b", "untracked\n")
    moorage.ok("apply", "-y", "-f", moorage.task("lone", "cat src/a src/b"), "-P", "code:src")
    assert moorage.output("lone") == b"committed\nuntracked\n"


def test_files_start_at_the_configuration_and_obey_ignore_files(moorage):
    for name in ("tool/run.py", "tool/secret.key", "data.csv"):
        moorage.write(f"sub/{name}", name)
    moorage.write("sub/tool/.dstackignore", ".*\n*.key\n")
    task = "type: task\nname: sent\ncommands: [find . -type f | sort]\nfiles: [tool, data.csv:in/x]"
    moorage.ok("apply", "-y", "-f", moorage.write("sub/task.yml", task))
    assert moorage.output("sent") == b"./in/x\n./tool/run.py\n"
