"""Works out whom `user` means in an image, as its engine will."""

from __future__ import annotations

import re

from ..failures import SetupFailed
from .filesystem import Account

_COLUMNS_OF_USERS, _COLUMNS_OF_GROUPS = 7, 4


def is_root(user: str) -> bool:
    return all(part in ("", "0", "root") for part in user.split(":"))


def find_account(user: str, passwd: bytes, groups: bytes) -> Account:
    """`user` is `USER[:GROUP]`, by name or number, and the others are the image's two tables."""
    name, _, group = user.partition(":")
    row = _find_row(passwd, name or "0", _COLUMNS_OF_USERS)
    if row:
        account = Account(int(row[2]), int(row[3]), row[0], row[5] or "/")
    elif _is_id(name) or not name:
        account = Account(int(name or 0), 0, None, "/")
    else:
        raise SetupFailed(f'user: the image has no user "{name}".')
    if not group:
        return account
    row = _find_row(groups, group, _COLUMNS_OF_GROUPS)
    if not row and not _is_id(group):
        raise SetupFailed(f'user: the image has no group "{group}".')
    return account._replace(gid=int(row[2] if row else group))


def _is_id(text: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,10}", text)) and int(text) < 2**32


def _find_row(table: bytes, name_or_number: str, columns: int) -> list[str] | None:
    ids = slice(2, 4 if columns == _COLUMNS_OF_USERS else 3)
    rows = (line.split(":") for line in table.decode(errors="replace").splitlines())
    whole = (row for row in rows if len(row) == columns and all(map(_is_id, row[ids])))
    return next((row for row in whole if name_or_number in (row[0], row[2])), None)
