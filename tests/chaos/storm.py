"""One chaos run: steady work under faults, then calm, in which all of it must come to an end."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random

from tests.chaos.checks import Finding
from tests.chaos.evidence import Fault
from tests.chaos.sites import LONG_CUT
from tests.chaos.users import Users

_MEAN_SERVER_LIFE_SECONDS = 5
# Two connections must time out before a server declares a host's jobs lost.
_LONGEST_SERVER_LIFE_SECONDS = 25
# A replica that has been lost five times waits 5 minutes for its retry.
_RECOVERY_SECONDS = 360
_CLEANUP_SECONDS = 90


class Storm:
    def __init__(self, server, sites, shared, seed):
        self._server = server
        self._sites = sites
        self._seed = seed
        self.users = [
            Users(site, server, shared, self._random(site.name, "users")) for site in sites
        ]
        self.faults = []
        self._under_way = set()

    def rage(self, kills):
        self._server.wait_until_up()
        for users in self.users:
            users.begin()
        is_over = threading.Event()
        with ThreadPoolExecutor(3 * len(self._sites)) as pool:
            threads = [pool.submit(self._disturb, site, is_over) for site in self._sites]
            threads += [pool.submit(users.work, is_over) for users in self.users]
            threads += [pool.submit(users.call, is_over) for users in self.users]
            try:
                random = self._random("server")
                for _ in range(kills):
                    self._kill_server(random)
                    if any(thread.done() for thread in threads):
                        break
            finally:
                is_over.set()
        for thread in threads:
            thread.result()

    def recover(self):
        self._server.wait_until_up()
        for users in self.users:
            users.stop_the_endless()
        began = time.monotonic()
        unwell = _once_empty(self._unwell, _RECOVERY_SECONDS)
        return Finding(f"{time.monotonic() - began:.0f}s after the last fault", unwell)

    def clear_up(self):
        api = self._server.api
        for users in self.users:
            users.stop_service()
        if not _once_empty(lambda: list(api.list_runs(only_active=True)), _CLEANUP_SECONDS):
            for site in self._sites:
                api.delete_fleet(site.name)
        left = _once_empty(
            lambda: [each for site in self._sites for each in site.leftovers()], _CLEANUP_SECONDS
        )
        return Finding(f"{len(left)} processes, spools, containers, pods or secrets", left)

    def _unwell(self):
        api = self._server.api
        tasks = [name for users in self.users for name in users.unfinished_tasks()]
        unwell = [f"{name} has not ended: {api.why(name)['summary']}" for name in tasks]
        for site, users in zip(self._sites, self.users, strict=True):
            if not users.is_service_well():
                unwell.append(f"The service on {site.name} is not whole")
            instances = api.get_fleet(site.name)["instances"]
            unwell += [
                f"{each['name']} is unreachable" for each in instances if each["unreachable"]
            ]
        return unwell

    def _kill_server(self, random):
        """Some lives end during the start, and some are long enough to declare a host lost."""
        life = min(random.expovariate(1 / _MEAN_SERVER_LIFE_SECONDS), _LONGEST_SERVER_LIFE_SECONDS)
        if random.random() < 0.1:
            time.sleep(random.uniform(0, 2))
        else:
            self._server.wait_until_up()
            time.sleep(_LONGEST_SERVER_LIFE_SECONDS if LONG_CUT in self._under_way else life)
        with self._record("server kill", "server"):
            self._server.kill()
            time.sleep(random.choice((0, 0, 0, 3)))
            self._server.start()

    def _disturb(self, site, is_over):
        random = self._random(site.name, "faults")
        while not is_over.wait(random.uniform(0.5, 1.5) * site.seconds_between_faults):
            site.break_something(random, self._record)

    @contextmanager
    def _record(self, kind, place):
        began = time.time()
        print(f"{time.strftime('%X')} {kind}: {place}", flush=True)
        self._under_way.add(kind)
        yield
        self._under_way.remove(kind)
        self.faults.append(Fault(kind, place, began, time.time()))

    def _random(self, *purpose):
        return Random(repr((self._seed, *purpose)))


def _once_empty(find, patience_seconds):
    """What is still found when the time is up."""
    deadline = time.monotonic() + patience_seconds
    while (found := find()) and time.monotonic() < deadline:
        time.sleep(1)
    return found
