import os

from moorage.store.space import RESERVE_BYTES, Space


def test_a_reserve_is_kept_only_where_the_system_can_allocate_one(tmp_path, monkeypatch):
    with monkeypatch.context() as as_on_macos:
        as_on_macos.delattr(os, "posix_fallocate")
        Space(tmp_path).keep_reserve()
    assert list(tmp_path.iterdir()) == []
    Space(tmp_path).keep_reserve()
    assert [file.stat().st_size for file in tmp_path.iterdir()] == [RESERVE_BYTES]
