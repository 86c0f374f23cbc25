"""EC2's errors, in our terms and with the remedy."""

import re

from moorage.backends.provider import CloudFault, CloudRefusal, Scope

NO_CAPACITY = {
    "InsufficientCapacity",
    "InsufficientFreeAddressesInSubnet",
    "InsufficientInstanceCapacity",
    "InsufficientVolumeCapacity",
    "ReservationCapacityExceeded",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
    "Unsupported",
}
_BAD_CREDENTIALS = {
    "AuthFailure",
    "ExpiredToken",
    "InvalidClientTokenId",
    "RequestExpired",
    "SignatureDoesNotMatch",
}
_DENIED = {"UnauthorizedOperation", "AccessDenied"}
_ACCOUNT = {"Blocked", "OptInRequired", "AuthFailure.ServiceLinkedRoleCreationNotPermitted"}
_PASSING = {
    "IdempotentInstanceTerminated",
    "IdempotentParameterMismatch",
    "IncorrectInstanceState",
    "IncorrectState",
    "InvalidGroup.NotFound",
    "InvalidInstanceID.NotFound",
    "InvalidPlacementGroup.Unknown",
    "RequestLimitExceeded",
    "RequestResourceCountExceeded",
    "Throttling",
    "VolumeInUse",
}
_VCPU_QUOTAS = {
    "VcpuLimitExceeded": "Running On-Demand {} instances",
    "InstanceLimitExceeded": "Running On-Demand {} instances",
    "MaxSpotInstanceCountExceeded": "All {} Spot Instance Requests",
}
_QUOTA_FAMILIES = {
    "dl": "DL",
    "f": "F",
    "g": "G and VT",
    "gr": "G and VT",
    "hpc": "HPC",
    "inf": "Inf",
    "p": "P",
    "trn": "Trn",
    "vt": "G and VT",
    "x": "X",
}
_SEE_CREDS = 'Check "creds" in the server\'s config.yml'


class Ec2Error(CloudFault):
    """An answer from EC2 that is not a success."""

    code = ""


class Ec2Refusal(Ec2Error, CloudRefusal):
    pass


def from_answer(
    region: str, action: str, status: int, code: str, text: str, instance_type: str = ""
) -> Ec2Error:
    """What AWS says of credentials and permissions is left out: it may quote the request."""
    said = f"{code}: {text.rstrip('.')}"
    error: Ec2Error
    if code in NO_CAPACITY:
        what = f"{instance_type} " if instance_type else ""
        error = Ec2Refusal(f"AWS has no {what}capacity in {region} ({said}).", Scope.ZONE)
    elif code in _BAD_CREDENTIALS:
        error = Ec2Refusal(
            f"AWS rejected the credentials in {region} ({code}). {_SEE_CREDS}, the server's clock,"
            " and that the account has enabled the region."
        )
    elif code in _DENIED:
        named = re.search(r"to perform: (\w+:\w+)", text)
        error = Ec2Refusal(
            f"The AWS credentials lack the permission {named[1] if named else f'ec2:{action}'}"
            f" in {region}. Grant it: deploy/aws/policy.json has all that is needed."
        )
    elif code in _PASSING or status >= 500 or status in (408, 429):
        error = Ec2Error(f"{action} failed in {region} ({said}).")
    elif code in _VCPU_QUOTAS or code.endswith("LimitExceeded"):
        quota = f"a quota ({said})"
        if code in _VCPU_QUOTAS:
            family = _QUOTA_FAMILIES.get(
                re.split(r"[^a-z]", instance_type)[0], "Standard (A, C, D, H, I, M, R, T, Z)"
            )
            quota = f'the quota "{_VCPU_QUOTAS[code].format(family)}", which counts vCPUs ({code})'
        error = Ec2Refusal(
            f"In {region}, {instance_type or action} would exceed {quota}."
            " Ask for more under Service Quotas in the AWS console.",
            Scope.OFFER,
        )
    else:
        scope = Scope.CLOUD if code in _ACCOUNT else Scope.OFFER
        error = Ec2Refusal(f"AWS refused {action} in {region} ({said}).", scope)
    error.code = code
    return error


def from_library(region: str, action: str, error: Exception) -> CloudFault:
    """Only the kind of error is told, since the text may quote a file or a credential helper."""
    from botocore import exceptions as boto

    kind = type(error).__name__
    if isinstance(error, boto.NoCredentialsError):
        return CloudRefusal(
            "The server has no AWS credentials. Put them in ~/.aws/credentials or its environment,"
            ' or set "creds" in its config.yml.'
        )
    if re.search("Credential|Token|SSO|Profile|Config|Login", kind):
        return CloudRefusal(
            f"The AWS credentials could not be loaded ({kind}). {_SEE_CREDS}, and that"
            ' "aws sts get-caller-identity" works for the server\'s user.'
        )
    if isinstance(error, boto.ConnectionError | boto.HTTPClientError):
        return CloudFault(f"EC2 in {region} did not answer {action} ({kind}).")
    return CloudFault(f"{action} failed in {region} ({kind}).")
