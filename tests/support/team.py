"""Shells whose servers use the labs."""

import yaml

from tests.lab.aws import OFFLINE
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


class KubeShell(Shell):
    """Its server has the lab's cluster as `lab`, under the minimal account, and a fleet `kube`."""

    def __init__(self, root, kube, kubeconfig=None, **settings):
        super().__init__(root)
        backend = {
            "type": "kubernetes",
            "kubeconfig": {"filename": str(kubeconfig or kube.kubeconfig)},
            "contexts": ["lab"],
            "helper_image": kube.helper_image,
            **settings,
        }
        projects = [{"name": "main", "backends": [backend]}]
        self.home.create()
        self.home.server_settings.write_text(
            yaml.safe_dump({"default_image": kube.image, "projects": projects})
        )

    def create_fleet(self):
        fleet = "type: fleet\nname: kube\nnodes: 0..\nplacement: cluster\n"
        return self.ok("apply", "-y", "-f", self.write("kube.yml", fleet))

    def offers(self, *flags):
        return _offers(self, "kubernetes", flags)


class SlurmShell(Shell):
    """Its server has the lab's Slurm as `lab`, and a fleet `hpc` of plain processes."""

    def __init__(self, root, slurm, **settings):
        super().__init__(root)
        self.slurm = slurm
        self.home.create()
        self.use_clusters(slurm.cluster | settings)

    def use_clusters(self, *clusters):
        projects = [{"name": "main", "backends": [{"type": "slurm", "clusters": list(clusters)}]}]
        self.home.server_settings.write_text(
            yaml.safe_dump({"default_image": self.slurm.image, "projects": projects})
        )

    def create_fleet(self):
        fleet = "type: fleet\nname: hpc\nnodes: 0..\nplacement: cluster\nruntime: process\n"
        return self.ok("apply", "-y", "-f", self.write("hpc.yml", fleet))

    def offers(self, *flags):
        return _offers(self, "slurm", flags)


class CloudShell(Shell):
    """Its server has the lab's account as `aws`. `server` holds top-level settings."""

    def __init__(self, root, aws, server=None, **settings):
        super().__init__(root, **OFFLINE)
        self.aws = aws
        projects = [{"name": "main", "backends": [aws.backend | settings]}]
        self.home.create()
        self.home.server_settings.write_text(
            yaml.safe_dump({"default_image": aws.image, "projects": projects, **(server or {})})
        )

    def fleet(self, name, **fields):
        """Write a fleet's file, and return the file's name."""
        return self.write(f"{name}.yml", yaml.safe_dump({"type": "fleet", "name": name, **fields}))

    def create_fleet(self, name, **fields):
        return self.ok("apply", "-y", "-f", self.fleet(name, **fields))

    instances = TeamShell.instances
    remove_fleets = TeamShell.remove_fleets


def _offers(shell, backend, flags):
    """Each as its node, cores, GB of memory and GPUs."""
    found = shell.json("offer", "--backend", backend, *flags)["offers"]
    return [
        (name, has["cpus"], has["memory_mib"] // 1024, [gpu["name"] for gpu in has["gpus"]])
        for name, has in (each["instance"].values() for each in found)
    ]
