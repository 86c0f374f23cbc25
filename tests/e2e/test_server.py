"""Servers starting, stopping and dying."""

import re
import socket
import stat
import subprocess
import sys

import psutil

from tests.support.shell import PATIENCE_SECONDS, read_until, until

AWAIT_GO = 'until [ -e "$GO" ]; do sleep 0.1; done'


def serve(shell, *flags):
    said = read_until(shell.spawn("server", "--port", "0", *flags).stdout, b"token is in")
    return re.search(r"http://127\.0\.0\.1:\d+", said.decode())[0]


def test_a_server_says_where_each_of_its_ports_is(fresh):
    said = read_until(fresh.spawn("server", "--port", "0").stdout, b"was not given.\n").decode()
    home = fresh.home
    assert said.splitlines()[:3] == [
        f"Moorage is serving at {home.find_server().url}. The admin's token is in {home.token}.",
        f"The console is at http://127.0.0.1:{home.last_console_port.read_text()}."
        " `moorage ui` opens it, signed in.",
        f"SSH into runs comes in on port {home.last_ssh_port.read_text()}.",
    ]


def test_commands_at_once_start_one_private_server(fresh):
    children = [fresh.spawn("ps") for _ in range(4)]
    assert [child.wait() for child in children] == [0] * 4
    assert fresh.home.log.read_text() == ""
    status = fresh.json("server", "status")
    assert (status["is_embedded"], status["url"].startswith("http://127.0.0.1:")) == (True, True)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (fresh.home.server, fresh.home.token)]
    assert modes == [0o700, 0o600]

    assert fresh.ok("server", "stop").out == "Stopped the server.\n"
    assert fresh.ok("server", "stop").out == "No server is running.\n"
    assert fresh("server", "status").status == 1


def test_a_job_outlives_a_killed_server_and_its_output_and_status_are_whole(fresh):
    go, done = fresh.folder / "go", fresh.folder / "done"
    commands = ("seq 1000", AWAIT_GO, "seq 1001 50000", f"touch {done}", "exit 7")
    fresh.start_server().submit("survivor", *commands, env={"GO": str(go)})
    fresh.printed("survivor", b"1000\n")
    fresh.kill_server()
    go.touch()
    until(done.exists)

    assert "exited with status 7" in fresh("wait", "survivor").out
    assert fresh.ok("logs", "survivor").out.split() == [str(n) for n in range(1, 50001)]


def test_an_attached_apply_rides_out_a_kill_and_a_stop_of_the_server(fresh):
    go = fresh.folder / "go"
    rounds = (step for n in (1, 2) for step in (f"echo {n}.", AWAIT_GO, 'rm "$GO"'))
    child = fresh.spawn("apply", "-y", "-f", fresh.task("rider", *rounds, env={"GO": str(go)}))
    read_until(child.stdout, b"1.\n")
    fresh.kill_server()
    go.touch()
    assert read_until(child.stdout, b"2.\n") == b"2.\n"
    fresh.ok("server", "stop")
    go.touch()
    assert (child.communicate()[0], child.returncode) == (b"", 0)


def test_waiting_runs_keep_their_order_across_a_kill(fresh):
    cores = fresh.json("offer")["offers"][0]["instance"]["resources"]["cpus"]
    order = fresh.folder / "order"
    fresh.submit("hog", "sleep 300", resources={"cpu": cores})
    for name, priority in (("low", 0), ("later", 0), ("high", 9)):
        fresh.submit(name, f"echo {name} >> {order}", resources={"cpu": cores}, priority=priority)
    fresh.kill_server()
    fresh.ok("stop", "-y", "hog")
    fresh.ok("wait", "later")
    assert order.read_text().split() == ["high", "low", "later"]


def test_the_embedded_server_exits_only_when_it_has_nothing_to_look_after(fresh):
    go = fresh.folder / "go"
    fresh.start_server().submit("last", AWAIT_GO, env={"GO": str(go)})
    until(lambda: fresh.api.get_run("last")["status"] == "running")
    fresh.ok("server", "stop")
    with subprocess.Popen(
        [sys.executable, "-m", "moorage.server", "0.01"], env=fresh.env
    ) as server:
        until(fresh.home.find_server)
        assert fresh.ok("ps").out.count("running") == 1
        assert fresh.home.find_server().pid == server.pid
        go.touch()
        assert server.wait(PATIENCE_SECONDS) == 0


def test_a_server_run_by_hand_has_no_local_fleet_unless_asked(fresh):
    url = serve(fresh, "--token", "open-sesame")
    assert fresh.json("fleet")["fleets"] == []
    result = fresh("apply", "-y", "-f", fresh.task("homeless", "true"))
    assert (result.status, "start the server with --local" in result.err) == (1, True)
    assert "no fleets" in fresh.ok("ps").out

    elsewhere = {"MOORAGE_HOME": str(fresh.folder), "MOORAGE_SERVER_URL": url}
    assert "homeless" in fresh.ok("ps", env=elsewhere | {"MOORAGE_TOKEN": "open-sesame"}).out
    refused = fresh("ps", env=elsewhere | {"MOORAGE_TOKEN": "guess"})
    assert refused.err == "Error: The token is missing or not valid.\n"
    assert "already using" in fresh("server", "--port", "0").err


def test_a_token_that_was_rotated_does_not_displace_its_successor(fresh):
    serve(fresh, "--token", "first")
    fresh.ok("user", "rotate", "-y")
    fresh.kill_server()
    serve(fresh, "--token", "first")
    assert fresh.api.list_fleets() == []
    assert fresh.home.token.read_text() != "first"


def test_a_server_run_by_hand_takes_over_from_the_embedded_one(fresh):
    fresh.start_server().submit("adopted", "echo hi", "sleep 300")
    fresh.printed("adopted", b"hi")
    embedded = psutil.Process(fresh.home.find_server().pid)
    serve(fresh, "--local")
    assert fresh.home.find_server().pid != embedded.pid
    assert fresh.api.get_run("adopted")["status"] == "running"


def test_a_port_in_use_is_named(fresh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = fresh("server", "--port", port).err
    assert said == f"Error: Cannot listen on 127.0.0.1:{port}: Address already in use.\n"


def test_a_damaged_database_is_named_and_left_as_it_is(fresh):
    database = fresh.home.data / "moorage.db"
    database.parent.mkdir(parents=True)
    database.write_text("not a database" * 100)
    assert "file is not a database" in fresh("ps").err
    assert database.read_text() == "not a database" * 100


def test_a_mistake_in_the_servers_settings_is_named_with_its_line(fresh):
    fresh.home.create()
    fresh.home.server_settings.write_text("projects: []\ndefault_imag: a\n")
    said = 'config.yml:2: default_imag: unknown field. Did you mean "default_image"?\n'
    assert fresh("ps").err.endswith(said)
