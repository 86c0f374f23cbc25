"""A shell whose server uses the lab's hosts."""

import yaml

from tests.support.shell import Shell


class TeamShell(Shell):
    def __init__(self, root, lab, **settings):
        super().__init__(root)
        self.lab = lab
        self.home.create()
        self.home.server_settings.write_text(
            yaml.safe_dump({"default_image": lab.image, **settings})
        )

    def fleet(self, name, *hosts, **fields):
        """Write a fleet's file, and return the file's name. A host may be a number in the lab."""
        entries = [self.lab.address(host) if isinstance(host, int) else host for host in hosts]
        login = {"user": "root", "identity_file": str(self.lab.key_file), "hosts": entries}
        fields["ssh_config"] = login | fields.get("ssh_config", {})
        return self.write(f"{name}.yml", yaml.safe_dump({"type": "fleet", "name": name, **fields}))

    def create_fleet(self, name, *hosts, **fields):
        return self.ok("apply", "-y", "-f", self.fleet(name, *hosts, **fields))

    def instances(self, fleet, *fields):
        return [tuple(each[f] for f in fields) for each in self.api.get_fleet(fleet)["instances"]]

    def remove_fleets(self):
        self.abort_runs()
        for fleet in self.api.list_fleets():
            if fleet["name"] != "local":
                self.api.delete_fleet(fleet["name"])
