"""What the command line needs of the store, which it may not import."""

from moorage.store.backups import back_up, restore
from moorage.store.errors import StoreError

__all__ = ["StoreError", "back_up", "restore"]
