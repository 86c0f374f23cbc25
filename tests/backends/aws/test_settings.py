import json
import re
from pathlib import Path

import pytest

from moorage.backends.aws.settings import AwsSettings, Image
from moorage.server.errors import StartupError
from moorage.server.settings import read_settings_file

ROOT = Path(__file__).parents[3]


def read(folder, fields):
    file = folder / "config.yml"
    file.write_text(f"projects: [{{name: main, backends: [{{type: aws, {fields}}}]}}]")
    return read_settings_file(file)[1]["main"]


def test_settings(tmp_path):
    assert read(tmp_path, "creds: {type: default}") == [AwsSettings()]
    (found,) = read(
        tmp_path,
        "creds: {type: access_key, access_key: AKIA1, secret_key: hunter2}, catalog: prices,"
        " os_images: {nvidia: {name: ours-*, user: admin}}, public_ips: false",
    )
    assert found == AwsSettings(
        "AKIA1",
        "hunter2",
        catalog=tmp_path / "prices",
        public_ips=False,
        nvidia_image=Image("ours-*", "self", "admin"),
    )
    assert "hunter2" not in repr(found)


MISTAKES = {
    "half a key": ("creds: {type: access_key, secret_key: hunter2}", "access_key: this field is"),
    "a key of no use": ("creds: {type: default, secret_key: hunter2}", 'needs "type: access_key"'),
    "a key in one word": ("creds: AKIA1/hunter2", 'creds: expected "type"'),
    "a zone for a region": ("regions: [us-east-1a]", "expected a region such as us-east-1"),
    "two ways to a VPC": ("vpc_name: a, vpc_ids: {us-east-1: b}", "cannot be combined"),
    "no VPC at all": ("default_vpcs: false", 'false needs "vpc_name" or "vpc_ids"'),
    "one of our tags": ('tags: {"moorage:installation": x}', "expected a key of up to 60"),
}


@pytest.mark.parametrize(("fields", "message"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake(tmp_path, fields, message):
    with pytest.raises(StartupError, match=re.escape(message)) as error:
        read(tmp_path, fields)
    assert "hunter2" not in str(error.value)


LIMITS = {
    "by default": ("{}", (900, 6 * 3600)),
    "set": ("{boot_timeout: 5m, abandoned_after: 1d}", (300, 86400)),
    "off": ("abandoned_after: off", (900, None)),
}


@pytest.mark.parametrize(("text", "expected"), LIMITS.values(), ids=list(LIMITS))
def test_time_limits_of_machines(tmp_path, text, expected):
    (tmp_path / "config.yml").write_text(text)
    policy, _ = read_settings_file(tmp_path / "config.yml")
    assert (policy.boot_timeout, policy.abandoned_after) == expected


def test_the_policy_allows_each_call_and_no_other():
    source = "".join(file.read_text() for file in ROOT.glob("src/moorage/backends/aws/*.py"))
    calls = re.findall(r'ec2\.(?:call|find)\(\s*[\w.]+,\s*("?\w+)', source)
    text = (ROOT / "deploy/aws/policy.json").read_text()
    allowed = {action for each in json.loads(text)["Statement"] for action in each["Action"]}
    implied = {"ec2:CreateTags", "iam:CreateServiceLinkedRole"}
    assert {"ec2:" + call.removeprefix('"') for call in calls} | implied == allowed
