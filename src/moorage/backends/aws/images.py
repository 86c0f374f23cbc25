"""The image that a machine boots."""

from moorage.backends.aws.api import Ec2, Json
from moorage.backends.aws.settings import AwsSettings, Image
from moorage.backends.provider import CloudRefusal, Scope
from moorage.model.cloud import MachineSize
from moorage.spec.resources import Arch

_CANONICAL = "099720109477"


def image_for(settings: AwsSettings, size: MachineSize) -> Image:
    is_arm = size.arch == "arm"
    if any(gpu.vendor == "nvidia" for gpu in size.gpus):
        name = f"Deep Learning {'ARM64 ' * is_arm}Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) *"
        return settings.nvidia_image or Image(name, "amazon", "ubuntu")
    name = f"ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{'arm64' if is_arm else 'amd64'}-server-*"
    return settings.cpu_image or Image(name, _CANONICAL, "ubuntu")


async def newest(ec2: Ec2, region: str, image: Image, arch: Arch) -> Json:
    architecture = "arm64" if arch == "arm" else "x86_64"
    filters = {"name": image.name, "architecture": architecture, "state": "available"}
    # Anyone can publish an image under any name, so the owner is what makes it trustworthy.
    found = await ec2.find(region, "DescribeImages", filters, Owners=[image.owner])
    if not found:
        raise CloudRefusal(
            f'{region} has no {architecture} image named "{image.name}" of the owner {image.owner}.'
            ' Name one in "os_images".',
            Scope.OFFER,
        )
    return max(found, key=lambda each: (each["CreationDate"], each["ImageId"]))
