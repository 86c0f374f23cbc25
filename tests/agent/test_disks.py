import pytest

from moorage.agent.disks.probing import await_device
from moorage.agent.disks.tools import Unusable


def test_the_wait_for_a_device_is_bounded(tmp_path):
    paths = [str(tmp_path / "a"), str(tmp_path / "b")]
    with pytest.raises(Unusable) as raised:
        await_device(paths, 0)
    assert str(raised.value.for_path("/data")) == (
        f"volumes: the disk for /data did not appear within 0s as {paths[0]} or {paths[1]}."
    )
