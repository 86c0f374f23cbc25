"""Keeping count of users' GPU time."""

from moorage.control.transaction import Transaction
from moorage.placement.shares import usage_in


def settle_usage(tx: Transaction, fleet_id: str, user_id: str) -> None:
    """Just before the user comes to hold more GPUs there, or fewer."""
    inventory = tx.state.inventory
    usage = usage_in(inventory, inventory.pool(fleet_id), user_id, tx.clock.now())
    if stored := inventory.usage.get((fleet_id, user_id)):
        tx.replace(stored, usage)
    else:
        tx.add(usage)
