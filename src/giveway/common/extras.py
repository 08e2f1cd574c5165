"""Libraries that only some users install."""

from importlib.util import find_spec

from giveway.common.errors import GivewayError


def require(module: str, extra: str, user: str) -> None:
    """Does not import it. `user` is the call or the command that needs it."""
    try:
        is_there = find_spec(module) is not None
    except ModuleNotFoundError:  # nor is the package above it
        is_there = False
    if not is_there:
        raise GivewayError(
            f"{user} needs the extra `{extra}`. In giveway's folder, run: pip install '.[{extra}]'"
        )
