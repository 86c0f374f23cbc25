import pytest

from moorage.backends.executor import Unreachable
from moorage.backends.hosts.local import connect_local


async def test_a_server_is_refused_once_a_later_one_has_been_there(tmp_path):
    async with connect_local(tmp_path, epoch=9) as old:
        assert await old.list_attempts() == set()
        async with connect_local(tmp_path, epoch=10) as new:
            await new.list_attempts()
        with pytest.raises(Unreachable, match="a later server has taken over"):
            await old.list_attempts()
    async with connect_local(tmp_path, epoch=10) as same:
        assert await same.list_attempts() == set()
