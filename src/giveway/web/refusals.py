"""The ways in which a form is sent back to the person, and the field that a refusal is about."""

import re
from collections.abc import Mapping

from giveway.common.errors import GivewayError, InvalidInput, Refused


class FieldError(InvalidInput):
    """What was typed into one field is wrong. The message is shown beside that field."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class Conflict(Refused):
    """Somebody else has changed these fields. `present` has the texts that they now hold."""

    def __init__(self, present: Mapping[str, str], message: str) -> None:
        super().__init__(message)
        self.present = present


class Unconfirmed(Refused):
    """The person must agree to the message first. `proof` then goes into the field `confirmed`."""

    def __init__(self, question: str, verb: str, proof: str) -> None:
        super().__init__(question)
        self.verb, self.proof = verb, proof


def field_at_fault(error: GivewayError, form: Mapping[str, str]) -> str | None:
    """Return the field that an error is about. A check of values names one as `name: cause`."""
    if isinstance(error, FieldError):
        return error.field
    if isinstance(error, Conflict):
        return next(iter(error.present))
    if not isinstance(error, InvalidInput):
        return None
    named = [f"value.{name}" for name in re.findall(r"[:;] ([^\s.:;]+)\S*(?=: )", str(error))]
    subject = str(error).partition(" ")[0].lower()
    return next((name for name in (*named, "value.", subject) if name in form), None)


def amendments(error: GivewayError) -> dict[str, str]:
    """Return the hidden fields with which the form can be sent again, once the error is read."""
    if isinstance(error, Conflict):
        return {f"was.{name}": text for name, text in error.present.items()}
    return {"confirmed": error.proof} if isinstance(error, Unconfirmed) else {}
