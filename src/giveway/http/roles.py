"""The least role of each route. The API and the pages give an action the same name."""

from collections.abc import Collection

from giveway.common.status import Role

_EXCEPTIONS = {
    "create_project": Role.ADMIN,
    "change_project": Role.ADMIN,
    "set_slots": Role.ADMIN,
    "forget_mapping": Role.ADMIN,
    "drop_subscriber": Role.ADMIN,
    "answer_run": Role.VIEWER,  # The operation then checks the role that the question names.
    "sign_out": Role.VIEWER,
}


def least_role(name: str, methods: Collection[str]) -> Role:
    """Return a route's role. By default only reading is open to viewers."""
    return _EXCEPTIONS.get(name, Role.VIEWER if set(methods) == {"GET"} else Role.OPERATOR)
