import socket
import subprocess
import sys

import pytest

from moorage.backends.aws.errors import from_answer
from moorage.backends.provider import Scope
from tests.lab.aws import OFFLINE

ANSWERS = {
    "no capacity": (500, "InsufficientInstanceCapacity", "g5.xlarge", Scope.ZONE, "no g5.xlarge"),
    "a type that the zone lacks": (400, "Unsupported", "p5.48xlarge", Scope.ZONE, "Unsupported"),
    "the quota of G": (400, "VcpuLimitExceeded", "gr6.4xlarge", Scope.OFFER, "On-Demand G and VT"),
    "the standard quota": (400, "VcpuLimitExceeded", "m5.large", Scope.OFFER, "On-Demand Standard"),
    "a spot quota": (400, "MaxSpotInstanceCountExceeded", "p5.4xlarge", Scope.OFFER, "All P Spot"),
    "another quota": (400, "VolumeLimitExceeded", "", Scope.OFFER, "a quota (VolumeLimitExceeded"),
    "a bad request": (400, "InvalidParameterValue", "m5.large", Scope.OFFER, "to perform"),
    "a role to pass": (403, "UnauthorizedOperation", "", Scope.CLOUD, "permission iam:PassRole"),
    "a blocked account": (400, "Blocked", "", Scope.CLOUD, "Blocked"),
    "throttling": (503, "RequestLimitExceeded", "", None, "RequestLimitExceeded"),
    "a fault of theirs": (500, "InternalError", "", None, "InternalError"),
}


@pytest.mark.parametrize(
    ("status", "code", "kind", "scope", "words"), ANSWERS.values(), ids=list(ANSWERS)
)
def test_an_answer(status, code, kind, scope, words):
    error = from_answer("us-east-1", "RunInstances", status, code, "to perform: iam:PassRole", kind)
    assert getattr(error, "scope", None) == scope
    assert words in str(error)


_ASK = """
import asyncio, pathlib, sys
from moorage.backends.aws.provider import AwsProvider, AwsSettings, CloudFault
assert not {"boto3", "botocore", "gpuhunt"} & sys.modules.keys()
exec(sys.argv[1])
settings = AwsSettings(endpoint_url=sys.argv[2], catalog=pathlib.Path("none"))
try:
    asyncio.run(AwsProvider(settings, "ours", pathlib.Path("none")).catalog())
except CloudFault as fault:
    print(type(fault).__name__, fault)
"""
SERVERS = {
    "without the extra": (
        "sys.modules['botocore'] = None",
        'CloudRefusal The server lacks the "aws" extra. Install it with: pip install',
    ),
    "without credentials": ("", "CloudRefusal The server has no AWS credentials. Put them in"),
    "with a profile that is not there": (
        "import os; os.environ['AWS_PROFILE'] = 'gone'",
        "CloudRefusal The AWS credentials could not be loaded (ProfileNotFound)",
    ),
    "without a network": (
        "import os; os.environ.update(AWS_ACCESS_KEY_ID='a', AWS_SECRET_ACCESS_KEY='b')",
        "CloudFault EC2 in the default region did not answer DescribeRegions",
    ),
}


@pytest.mark.aws  # It needs no lab, but a process for each case is too slow for the quick tests.
@pytest.mark.parametrize(("setup", "message"), SERVERS.values(), ids=list(SERVERS))
def test_a_server(tmp_path, setup, message):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        command = [sys.executable, "-c", _ASK, setup, f"http://127.0.0.1:{closed.getsockname()[1]}"]
        said = subprocess.check_output(command, env=OFFLINE, cwd=tmp_path, text=True)
    assert said.startswith(message)
