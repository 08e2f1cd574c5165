"""Closing Django's broken and expired connections around users' code, as around a request."""

import sys


def is_in_use() -> bool:
    return "django.db" in sys.modules and sys.modules["django.conf"].settings.configured


def close_old() -> None:
    """Of this thread. One that is in a transaction stays, since a flow may have steps in one."""
    if is_in_use():
        for connection in sys.modules["django.db"].connections.all(initialized_only=True):
            if not connection.in_atomic_block:
                connection.close_if_unusable_or_obsolete()


async def aclose_old() -> None:
    """Of the thread on which Django's async calls make their queries."""
    await sys.modules["asgiref.sync"].sync_to_async(close_old)()
