"""Jobs with an image: on a real Apptainer, and on a stand-in for Pyxis."""

import asyncio
import tarfile
from dataclasses import replace

from moorage.backends.exec import Invocation
from moorage.backends.executor import (
    Archive,
    Container,
    Ending,
    Launch,
    Mount,
    RegistryLogin,
    Started,
)
from tests.backends.launches import (
    IDLE,
    Story,
    entry,
    output_until,
    pack,
    run,
    script,
    story_of,
)
from tests.backends.slurm.test_jobs import facts_until
from tests.backends.test_exec_contract import TERMINAL, Outcome, outcome_of, read_until, sh
from tests.lab.slurm import IMAGES_VARIABLE

C3 = 'sleep 2 & printf "%s\\n" "$OVERRIDDEN" "$OF_IMAGE"'
AWKWARD = """a  b=c=d "it's" $HOME `echo ran`\n$(id) \\n"""
# Its shell dies of the signal at once.
SAVES = f"(trap 'sleep 0.5; cat /app/own-file; echo saved; exit' TERM; echo up; {IDLE}) & wait"

# The real `srun` runs the step, as Pyxis would have it, and Apptainer supplies the container.
PYXIS = """#!/usr/bin/python3
import os, sys
if sys.argv[1:] == ["--help"]:
    sys.exit(print("      --container-image=[USER@][REGISTRY#]IMAGE[:TAG]|PATH"))
count = next(n for n, word in enumerate(sys.argv[1:], 1) if not word.startswith("--"))
options = dict(word.partition("=")[::2] for word in sys.argv[1:count])
if "ENROOT_CONFIG_PATH" in os.environ:
    with open(os.environ["ENROOT_CONFIG_PATH"] + "/.credentials") as file:
        print(file.read(), end="", file=open("/shared/lab/credentials", "w"))
registry, name = options["--container-image"].split("#")
inside = ["apptainer", "--silent", "exec", "--no-eval", "--bind", options["--container-mounts"]]
slurms = [word for word in sys.argv[1:count] if "container" not in word]
inside += [f"docker://{registry}/{name}", *sys.argv[count:]]
os.execv("/usr/bin/srun", ["srun", *slurms, *inside])
"""


async def stop_politely(executor, container):
    """With sessions in it, the first of which comes while the engine is starting."""
    await executor.start(script(SAVES, "saves", container=container, env={"OVERRIDDEN": AWKWARD}))
    await facts_until(executor.inner, "saves", Started)
    text = f"{C3}; pwd; ls /app; env | grep -ie ^moorage -e password; cat; exit 7"
    expected = f"{AWKWARD}\n{IMAGES_VARIABLE}\n/dstack/run\nown-file\ngiven".encode()
    inside = sh(text.removeprefix("sleep 2 & "))
    assert await outcome_of(executor, inside, b"given", "saves") == Outcome(expected, status=7)
    await output_until(executor, b"up\n", "saves")
    async with executor.exec("saves", Invocation(("sh", "-i"), terminal=TERMINAL)) as shell:
        await shell.write(b"stty size </dev/tty\r")
        await read_until(shell, b"30 100")
        await executor.stop("saves", None)
        return await story_of(executor, "saves")


async def test_apptainer(batch, slurm, tmp_path):
    slurm.add_apptainer()
    (tmp_path / "tar").write_bytes(pack(entry("file", b"sent\n")))
    private = Container(slurm.private_image, slurm.registry_login)
    furnished = script(
        f"{C3}; pwd; ls; cat here /etc/there ~/home; echo kept >/data/out; ls -A ~; "
        "echo $CUDA_VISIBLE_DEVICES $APPTAINER_DOCKER_PASSWORD",
        "furnished",
        env={"OVERRIDDEN": AWKWARD},
        working_dir="/app",
        archives=tuple(Archive(tmp_path / "tar", to) for to in ("here", "/etc/there", "~/home")),
        container=replace(private, mounts=(Mount("/shared/lab/data", "/data"),)),
    )
    wrong = replace(private, registry_login=RegistryLogin("lab", "wrong-password"))
    async with batch() as executor:
        first = await run(executor, furnished)
        own, saves, refused = await asyncio.gather(
            run(executor, Launch("own", (), container=Container(slurm.image))),
            stop_politely(executor, private),
            run(executor, script("true", "refused", container=wrong)),
        )
    expected = f"{AWKWARD}\n{IMAGES_VARIABLE}\n/app\nhere\nown-file\nsent\nsent\nsent\nhome\n\n"
    assert first == Story(expected.encode())
    assert (slurm.home / "data/out").read_text() == "kept\n"
    assert own == Story(b"own command\n")
    assert saves == Story(b"up\nsaved\n", Ending.STOPPED, 143)
    assert refused.ending is Ending.PULL_FAILED
    assert refused.message.endswith("authentication required")


async def test_a_link_in_one_archive_leads_no_other_onto_the_node(batch, slurm, tmp_path):
    slurm.add_apptainer()
    link = entry("x/out", kind=tarfile.SYMTYPE, target="/shared/lab")
    (tmp_path / "link").write_bytes(pack(link))
    (tmp_path / "file").write_bytes(pack(entry("file")))
    archives = (Archive(tmp_path / "link", "/x"), Archive(tmp_path / "file", "/x/out/escaped"))
    async with batch() as executor:
        launch = script("true", container=Container(slurm.image), archives=archives)
        story = await run(executor, launch)
    message = "files: /x/out/escaped is behind a link that leads outside the job's files."
    assert (story.message, (slurm.home / "escaped").exists()) == (message, False)


async def test_a_stand_in_for_pyxis(batch, slurm):
    slurm.add_apptainer()
    for n in (1, 2, 3):
        slurm.put(n, "/usr/local/bin/srun", PYXIS)
    async with batch() as executor:
        story = await stop_politely(executor, Container(slurm.image, slurm.registry_login))
    assert (story.output[:9], story.ending) == (b"up\nsaved\n", Ending.STOPPED)
    assert (slurm.home / "credentials").read_text().splitlines() == [
        f"machine {slurm.address(1)} login lab password lab-password",
        "default login lab password lab-password",
    ]
    assert list(slurm.home.glob(".moorage-agent/*/*/spools/*/login")) == []
