"""What a job finds in its container, and what keeps one from starting.

The cases of a table run side by side, because each takes an engine some tenths of a second.
"""

from dataclasses import replace

from moorage.backends.executor import Archive, Checkout, Container, Ending, Launch, Mount, Peer
from moorage.backends.hosts.local import connect_local
from moorage.model.hardware import GIB, MIB, Gpu, GpuModel
from tests.backends.hosts.engines import assemble, run_all
from tests.backends.launches import (
    Story,
    commit,
    create_repo,
    end_all,
    entry,
    git,
    never_ran,
    output_until,
    pack,
    run,
    script,
)

# Of the first 31: under `make`, the engines inherit two of the C library's own as ignored.
IGNORED_SIGNALS = "echo $((0x$(awk '/SigIgn/ {print $2}' /proc/$$/status) & 0x7fffffff))"
AWKWARD = 'a  b=c= "it\'s" $HOME `echo ran`'
NO_SHELL = "rm bin/sh"


async def check(host, cases):
    stories = await run_all(host, {name: launch for name, (launch, _) in cases.items()})
    assert stories == {name: story for name, (_, story) in cases.items()}


def prints(*lines):
    return Story("".join(f"{line}\n" for line in lines).encode())


def fails(message):
    return never_ran(Ending.SETUP_FAILED, message)


async def test_commands_and_variables(host):
    quoted = AWKWARD.replace("\\", "\\\\").replace('"', '\\"').replace("$", "\\$")
    image = assemble(
        host.lab,
        "opinionated:1",
        "add /bin/dash; ln -sf dash bin/sh",
        f'ENV OWN="{quoted}" BOTH=image dotted.name=kept NVIDIA_VISIBLE_DEVICES=all',
        'ENTRYPOINT ["/bin/echo", "entrypoint"]',
        'CMD ["cmd"]',
        "USER ada",
        "WORKDIR /home/ada",
    )
    bare = assemble(host.lab, "no-shell:1", NO_SHELL)
    env = {"BOTH": f"{AWKWARD}\nrun", "IFS": "x"}
    wanted = ("OWN", "BOTH", "dotted.name", "IFS", "NVIDIA_VISIBLE_DEVICES", "PYTHONUNBUFFERED")
    read = "BEGIN { " + " ".join(f'print ENVIRON["{name}"];' for name in wanted) + " }"
    peers = (Peer("10.0.0.1", 8), Peer("10.0.0.2", 0))
    hostfile = ("/bin/ash", "-c", 'cat "$DSTACK_MPI_HOSTFILE"')
    cases = {
        "the image's own command": (
            Launch("", (), container=Container(image)),
            prints("entrypoint cmd"),
        ),
        "the image's user and folder": (
            host.job('id -un; pwd; echo "$DSTACK_WORKING_DIR"', container={"image": image}),
            prints("ada", "/home/ada", "/home/ada"),
        ),
        "variables of the image and the run": (
            Launch("", ("awk", read), env, container=Container(image)),
            prints(AWKWARD, AWKWARD, "run", "kept", "x", "void", "1"),
        ),
        "none of the host's, and no ignored signal or descriptor": (
            host.job("env | grep -i 'ssh\\|^moorage'; ls /proc/$$/fd; " + IGNORED_SIGNALS),
            prints(0, 1, 2, 4),  # Busybox's own shell ignores SIGQUIT.
        ),
        "the host file": (
            Launch("", hostfile, peers=peers, container=Container(image)),
            prints("10.0.0.1 slots=8", "10.0.0.2"),
        ),
        "an image without a shell": (
            Launch("", hostfile, peers=peers, container=Container(bare)),
            prints("10.0.0.1 slots=8", "10.0.0.2"),
        ),
    }
    await check(host, cases)


async def test_what_the_run_is_to_blame_for(host):
    bare = assemble(host.lab, "no-shell:1", NO_SHELL)
    no_program = fails('shell, entrypoint: the image has no program "fush".')
    cases = {
        "no such user": (
            host.job("true", container={"user": "bo"}),
            fails('user: the image has no user "bo".'),
        ),
        "no such group": (
            host.job("true", container={"user": "ada:wheel"}),
            fails('user: the image has no group "wheel".'),
        ),
        "no such program": (replace(host.job("", gated=True), command=("fush",)), no_program),
        "no such program, and no shell": (
            Launch("", ("fush",), container=Container(bare), gated=True),
            no_program,
        ),
        "no command at all": (
            replace(host.job(""), command=()),
            fails("commands: there is nothing to run, and the image names nothing."),
        ),
        "a NUL in a variable": (
            host.job("true", env={"A": "secret\0"}),
            fails('commands, env: a process can\'t be given a NUL character, or a name with "=".'),
        ),
        "a name that is no image's": (
            host.job("true", container={"image": f"{host.lab.address(0)}:5000/UPPER"}),
            fails(f'image: "{host.lab.address(0)}:5000/UPPER" is not the name of an image.'),
        ),
    }
    await check(host, cases)


async def test_what_the_engine_words_starts_with_the_field(host):
    launches = {
        "working_dir": host.job("true", working_dir="/etc/passwd/x"),
        "volumes": host.job("true", container={"mounts": (Mount("/tmp", "/bin/busybox"),)}),
        "resources.memory": host.job("true", container={"memory_bytes": 4096}),
        "commands, env": host.job("true", env={"A": "x" * MIB}),
    }
    stories = await run_all(host, launches)
    assert {name: (each.ending, each.message.split(":")[0]) for name, each in stories.items()} == {
        name: (Ending.SETUP_FAILED, name) for name in launches
    }, stories


async def test_files_belong_to_the_user(host, tmp_path):
    tars = {"file": pack(entry("f", b"sent\n")), "loose": pack(entry("bin/x"), entry("a/b"))}
    for name, tar in tars.items():
        (tmp_path / name).write_bytes(tar)
    repo = create_repo(tmp_path / "repo")
    nothing = commit(repo, {})
    commit(repo, {"src/code": b"checked out\n"})
    (tmp_path / "patch").write_bytes(git(repo, "diff", "--binary", nothing))
    host.exec(
        "sh",
        "-c",
        "rm -rf /tmp/volume; mkdir -p /tmp/volume/full; echo old >$0",
        "/tmp/volume/full/x",
    )
    volume = {"mounts": (Mount("/tmp/volume", "/volume"),)}
    linked = assemble(host.lab, "linked-bin:1", "mkdir -p usr; mv bin usr; ln -s usr/bin bin")

    def checkout(destination, **fields):
        return Checkout(destination, None, patch=tmp_path / "patch", **fields)

    def files(*destinations):
        return tuple(Archive(tmp_path / "file", each) for each in destinations)

    cases = {
        "relative, absolute and at home": (
            host.job(
                "cat a ~/b /tmp/c/d; stat -c '%U:%G %n' . a ~/b /tmp/c /tmp; stat -c %a /tmp",
                container={"user": "ada:staff"},
                working_dir="/new/place",
                archives=files("a", "~/b", "/tmp/c/d"),
            ),
            prints(
                *["sent"] * 3,
                *(f"ada:staff {path}" for path in (".", "a", "/home/ada/b", "/tmp/c")),
                *("root:root /tmp", 1777),
            ),
        ),
        "root's home, and a file of the image": (
            host.job("cat /root/f /etc/group", archives=files("~/f", "/etc/group")),
            prints("sent", "sent"),
        ),
        "a checkout around the working directory, for a number": (
            host.job(
                'cat code; echo "$DSTACK_REPO_DIR"; touch new ../new ../.git/new',
                container={"user": "4242"},
                working_dir="/repo/src",
                checkout=checkout(".."),
            ),
            prints("checked out", "/repo"),
        ),
        "a checkout into a mount": (
            host.job(
                "cat /volume/new/src/code", container=volume, checkout=checkout("/volume/new")
            ),
            prints("checked out"),
        ),
        "a checkout that is skipped": (
            host.job(
                "ls -A /volume/full",
                container=volume,
                checkout=checkout("/volume/full", skip_if_exists=True),
            ),
            prints("x"),
        ),
        "a checkout into a folder with files": (
            host.job("true", checkout=checkout("/etc")),
            fails(
                "repos: /etc already exists and is not empty."
                " Choose another path, or set if_exists: skip."
            ),
        ),
        "a folder through a link of the image": (
            host.job(
                "ls /usr/bin/a",
                container={"image": linked},
                archives=(Archive(tmp_path / "loose", "/bin", loose=True),),
            ),
            prints("b"),
        ),
    }
    await check(host, cases)
    assert host.exec("cat", "/tmp/volume/new/src/code") == "checked out\n"


async def test_mounts_and_limits(host):
    host.exec("rm", "-rf", "/tmp/made")
    mounts = (Mount("/tmp/made/plain", "/plain"), Mount("/tmp/made/a:b", "/colon"))
    limits = (
        "cd /sys/fs/cgroup; if [ -f cpu.max ]; then cut -d' ' -f1 cpu.max memory.max;"
        " else cat cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes; fi;"
        " df -m /dev/shm | awk 'END { print $2 }'"
    )
    sizes = {"cpu_millis": 1500, "memory_bytes": 256 * MIB, "shm_bytes": 100 * MIB}
    own_address = f"ip address | grep -c {host.lab.address(host.number)}/; true"
    cases = {
        "mounts": (host.job("touch /plain/x /colon/y", container={"mounts": mounts}), Story()),
        "limits": (host.job(limits, container=sizes), prints(150000, 256 * MIB, 100)),
        "the host's network": (host.job(own_address), prints(1)),
        "a network of its own": (
            host.job(own_address, container={"host_network": False}),
            prints(0),
        ),
    }
    await check(host, cases)
    made = host.exec("find", "/tmp/made", "-type", "f")
    assert sorted(made.split()) == ["/tmp/made/a:b/y", "/tmp/made/plain/x"]


async def test_privileged_is_granted_or_refused(host):
    """Which it is depends on the capabilities of the machine that runs the lab."""
    launch = host.job("mount -t tmpfs tmpfs /tmp", container={"privileged": True})
    (story,) = (await run_all(host, {"": launch})).values()
    if story != Story():
        assert story == never_ran(Ending.REFUSED, story.message)
        assert story.message.startswith("privileged: this host does not allow it.")


def cards(vendor, *ids):
    return tuple(Gpu(each, GpuModel(vendor, "Card", 80 * GIB)) for each in ids)


CDI = """{"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": [
    {"name": "GPU-a", "containerEdits": {"env": ["CARD_A=given"]}},
    {"name": "GPU-b", "containerEdits": {"env": ["CARD_B=given"]}}
]}"""
HOOK = "/usr/local/bin/nvidia-container-runtime-hook"


async def test_nvidia_cards_are_asked_for_by_uuid(host):
    gpus = cards("nvidia", "GPU-b")
    if host.engine == "podman":
        host.exec("mkdir", "-p", "/etc/cdi")
        host.lab.put(host.number, "/etc/cdi/nvidia.json", CDI)
        launch, expected = host.job("env | grep CARD_", gpus=gpus), "CARD_B=given"
    else:
        # Docker's driver sets this after the run's own value, and then calls the lab's hook.
        env = {"NVIDIA_VISIBLE_DEVICES": "unset"}
        launch, expected = host.job("echo $NVIDIA_VISIBLE_DEVICES", gpus=gpus, env=env), "GPU-b"
    await check(host, {"": (launch, prints(expected))})


async def test_nvidia_cards_are_refused_without_the_toolkit(host):
    if host.engine == "docker":
        host.exec("mv", HOOK, f"{HOOK}.away")
        host.lab.on_mend(host.number, "mv", f"{HOOK}.away", HOOK)
    launch = host.job("true", gpus=cards("nvidia", "GPU-a"), gated=True)
    (story,) = (await run_all(host, {"": launch})).values()
    assert story == never_ran(Ending.REFUSED, story.message)
    assert "Check that the NVIDIA Container Toolkit is installed" in story.message


AMD_SMI = """#!/bin/sh
echo '[{"asic": {"asic_serial": "0xA"}, "bus": {"bdf": "0000:0A:00.0"}},
       {"asic": {"asic_serial": "0xB"}, "bus": {"bdf": "0000:0B:00.0"}}]'
"""


async def test_amd_cards_and_infiniband_arrive_as_devices(host):
    host.add_devices(
        "/dev/kfd", "/dev/dri/renderD128", "/dev/dri/renderD129", "/dev/infiniband/uverbs0"
    )
    host.exec("mkdir", "/dev/dri/by-path")
    for node, bus in (("renderD128", "0a"), ("renderD129", "0b")):
        host.exec("ln", "-s", f"../{node}", f"/dev/dri/by-path/pci-0000:{bus}:00.0-render")
    host.lab.put(host.number, "/usr/local/bin/amd-smi", AMD_SMI)
    text = "for each in /dev/kfd /dev/dri/* /dev/infiniband/*; do [ -w $each ] && echo $each; done"
    cases = {
        "one card of two": (
            host.job(text, container={"user": "ada"}, gpus=cards("amd", "GPU-000000000000000b")),
            prints("/dev/kfd", "/dev/dri/renderD129", "/dev/infiniband/uverbs0"),
        ),
        "no card": (host.job(text), prints("/dev/infiniband/uverbs0")),
        "a card that has gone": (
            host.job(text, gpus=cards("amd", "GPU-c")),
            never_ran(Ending.REFUSED, "This host has no device for GPU-c."),
        ),
    }
    await check(host, cases)


async def test_an_ordinary_user_needs_dockers_group(docker_host, tmp_path):
    host = docker_host
    host.login = host.lab.add_user(host.number, "bo")
    async with host.connect() as executor:
        fault = (await executor.describe()).engine_fault
    assert fault == "this user may not use /var/run/docker.sock: add it to the group that owns it"
    host.exec("usermod", "--append", "--groups=docker", "bo")
    (tmp_path / "tar").write_bytes(pack(entry("f", b"sent\n")))
    fields = {"archives": (Archive(tmp_path / "tar", "f"),)}
    mounts = {"mounts": (Mount("/srv/only-root-can-make-this", "/data"),)}
    await check(
        host, {"": (host.job("cp f /data; cat /data/f", "", mounts, **fields), prints("sent"))}
    )


SERVE_PODMAN = """
podman system service --time=0 unix:///run/test.sock &
until podman --url unix:///run/test.sock version >/dev/null 2>&1; do sleep 0.05; done
echo serving; wait
"""


async def test_this_machine_runs_containers_too(host, state_folder, monkeypatch):
    """Its engine is that of a lab host."""
    pid = (host.lab.folder / f"{host.number}/pid").read_text().strip()
    name = "test" if host.engine == "podman" else "docker"
    monkeypatch.setenv("DOCKER_HOST", f"unix:///proc/{pid}/root/run/{name}.sock")
    async with host.connect() as remote, connect_local(state_folder) as executor:
        if host.engine == "podman":
            await remote.start(script(SERVE_PODMAN))
            await output_until(remote, b"serving\n")
        fault = (await executor.describe()).engine_fault
        story = await run(executor, host.job("pwd"))
        await end_all(remote)
    assert (fault, story) == (None, prints("/work"))
