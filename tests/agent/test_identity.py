"""Fingerprints, from folders that stand in for /sys."""

import pytest

from moorage.agent.identity import fingerprint


def card(address, slot=None, **files):
    return {"address": address, "type": "1", "addr_assign_type": "0", "slot": slot} | files


def fingerprint_of(root, cards, machine_id="same"):
    (root / "etc").mkdir(parents=True)
    (root / "etc/machine-id").write_text(machine_id)
    for name, files in cards.items():
        folder = root / "sys/class/net" / name
        for file, text in files.items():
            if text:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).write_text(text)
        if files["slot"]:
            (root / "sys/devices" / files["slot"]).mkdir(parents=True)
            (folder / "device").symlink_to(root / "sys/devices" / files["slot"])
    return fingerprint(root)


METAL = {"eno1": card("aa", "pci/05")}
VIRTUAL = {"eth0": card("aa", addr_assign_type="3")}
DOCKERS = {"docker0": card("01", bridge="yes"), "veth1": card("02", brport="yes")}
BONDED = card("bb", "pci/05", addr_assign_type="3", **{"bonding_slave/perm_hwaddr": "aa"})
CASES = {
    "a clone": (METAL, {"eno1": card("bb", "pci/05")}, False),
    "a clone that has only a virtual card": (VIRTUAL, {"eth0": card("bb")}, False),
    "Docker adds interfaces": (METAL, METAL | DOCKERS, True),
    "Docker adds them beside a virtual card": (VIRTUAL, VIRTUAL | DOCKERS, True),
    "the card is renamed": (METAL, {"wan": card("aa", "pci/05")}, True),
    "the card joins a bond": (METAL, {"bond0": card("bb"), "eno1": BONDED}, True),
    "a second card is attached": (METAL, METAL | {"a": card("00", "pci/06")}, True),
    "a USB card is plugged in": (METAL, METAL | {"a": card("00", "pci/01/usb1")}, True),
    "a random address changes": (
        {"eth0": card("aa", addr_assign_type="1")},
        {"eth0": card("bb", addr_assign_type="1")},
        True,
    ),
}


@pytest.mark.parametrize(("before", "after", "is_same"), CASES.values(), ids=list(CASES))
def test_fingerprint_when(tmp_path, before, after, is_same):
    same = fingerprint_of(tmp_path / "1", before) == fingerprint_of(tmp_path / "2", after)
    assert same == is_same


def test_machines_with_one_address_differ_by_their_ids(tmp_path):
    assert fingerprint_of(tmp_path / "1", METAL, "a") != fingerprint_of(tmp_path / "2", METAL, "b")
