"""Asks the kernel at which addresses other machines may reach this one."""

from __future__ import annotations

import contextlib
import re
import socket
import struct
import sys
from typing import Iterator

_INNER_INTERFACE = re.compile(
    r"lo|docker.*|br-[0-9a-f]{12}|podman\d+|cni.*|virbr\d+|lx[cd]br\d+|veth.*"
    r"|flannel.*|cilium_.*|.*\.calico|tunl0|kube-.*|nodelocaldns"
)

# From linux/netlink.h, rtnetlink.h and if_addr.h.
_MESSAGE = struct.Struct("IHHII")
_ADDRESS = struct.Struct("BBBBI")
_ATTRIBUTE = struct.Struct("HH")
_RTM_NEWADDR, _RTM_GETADDR = 20, 22
_DUMP_REQUEST = 0x301
_IFA_ADDRESS, _IFA_LOCAL = 1, 2
_IFA_F_TEMPORARY = 1
_RT_SCOPE_LINK = 253


def list_addresses() -> list[str]:
    addresses = []
    with contextlib.suppress(OSError):  # A sandbox may forbid the question.
        names = dict(socket.if_nameindex())
        for message in _dump_addresses():
            family, _, flags, scope, index = _ADDRESS.unpack_from(message)
            is_temporary = family == socket.AF_INET6 and flags & _IFA_F_TEMPORARY
            is_inner = _INNER_INTERFACE.fullmatch(names.get(index, "lo"))
            is_ip = family in (socket.AF_INET, socket.AF_INET6)
            if is_ip and scope < _RT_SCOPE_LINK and not is_temporary and not is_inner:
                attributes = dict(_split(message[_ADDRESS.size :], _ATTRIBUTE))
                # On a point-to-point link the second is the far end's.
                packed = attributes.get(_IFA_LOCAL) or attributes[_IFA_ADDRESS]
                addresses.append(socket.inet_ntop(family, packed))
    return addresses


def _dump_addresses() -> Iterator[bytes]:
    if sys.platform != "linux":
        return
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        header = _MESSAGE.pack(_MESSAGE.size + _ADDRESS.size, _RTM_GETADDR, _DUMP_REQUEST, 1, 0)
        kernel.send(header + bytes(_ADDRESS.size))
        while True:
            for kind, message in _split(kernel.recv(65536), _MESSAGE):
                if kind != _RTM_NEWADDR:
                    return
                yield message


def _split(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes alike start with a length and a kind, and are padded to 4 bytes."""
    while len(data) >= header.size:
        length, kind = header.unpack_from(data)[:2]
        yield kind, data[header.size : length]
        data = data[(length + 3) & ~3 :]
