"""The flows that have gone from the workers' code. Their runs and settings stay."""

import msgspec

from giveway.store import meta
from giveway.store.database import Sql

Names = set[tuple[str, str]]  # Each is a project and a flow.


def every(sql: Sql) -> Names:
    return msgspec.json.decode(meta.get(sql, "retired_flows") or "[]", type=Names)


def save(sql: Sql, names: Names) -> None:
    meta.put(sql, "retired_flows", msgspec.json.encode(sorted(names)).decode() if names else None)
