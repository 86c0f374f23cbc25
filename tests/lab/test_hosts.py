"""The parts of the lab that stand in for something, and that other tests take on trust."""

import pytest


def test_docker_hands_out_the_stand_in_gpus(rough_lab):
    rough_lab.gpu(1, count=1)
    gpu = rough_lab.exec(1, "nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").strip()
    run = ("docker", "run", "--rm", "--network=host", f"--gpus=device={gpu}", rough_lab.image)
    assert rough_lab.exec(1, *run, "sh", "-c", "echo $NVIDIA_VISIBLE_DEVICES") == f"{gpu}\n"


def test_the_private_registry_needs_its_login(lab):
    docker = ("docker", "--config=/tmp/private-registry-test")
    with pytest.raises(AssertionError, match="no basic auth credentials"):
        lab.exec(1, *docker, "pull", lab.private_image)
    registry, login = lab.private_image.partition("/")[0], lab.registry_login
    lab.exec(1, *docker, "login", "-u", login.username, "-p", login.password, registry)
    lab.exec(1, *docker, "pull", lab.private_image)
    lab.exec(1, *docker, "rmi", lab.private_image)


def test_mending_undoes_every_harm(rough_lab):
    def state():
        return rough_lab.host_key(4), rough_lab.exec(4, "ls", "/usr/local/bin", "/home")

    before = state()
    rough_lab.gpu(4)
    rough_lab.podman(4)
    rough_lab.add_user(4, "ada")
    rough_lab.rekey(4)
    rough_lab.cut(4)
    rough_lab.power_off(4)
    rough_lab.mend()
    assert state() == before
