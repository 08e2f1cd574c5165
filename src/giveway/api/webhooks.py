"""Starting a flow from a signed request."""

import hashlib
import hmac
import json
import os
from collections.abc import Mapping
from typing import Any

from giveway.api.flow import Flow
from giveway.common import checks
from giveway.common.commands import Actor
from giveway.common.errors import BadSignature, InvalidInput, NotFound
from giveway.operations import starting

# Each holds "sha256=" and the hex HMAC of the body. The second is what GitHub and Gitea send.
SIGNATURE_HEADERS = ("x-giveway-signature", "x-hub-signature-256")
DELIVERY_HEADERS = ("idempotency-key", "x-github-delivery")


def receive(flow: Flow[..., Any], body: bytes, headers: Mapping[str, str]) -> int:
    """Answers the id of the run. A delivery that is sent again answers the same run."""
    if flow.webhook is None:
        raise NotFound(f"Flow {flow.name!r} has no webhook.")
    given = {name.lower(): value for name, value in headers.items()}
    _verify(flow.webhook, body, next(filter(None, map(given.get, SIGNATURE_HEADERS)), ""))
    delivery = next(filter(None, map(given.get, DELIVERY_HEADERS)), None)
    options: starting.StartOptions = {"idempotency_key": delivery and f"webhook {delivery}"}
    command = starting.start_command(flow.spec, [_params(flow, body)], Actor("webhook"), options)
    return int(flow.app.declared_client().send(command)[0])


def _verify(variable: str, body: bytes, signature: str) -> None:
    secret = os.environb.get(variable.encode())
    if not secret:
        raise BadSignature(f"The webhook is off: the server has no ${variable} to check it with.")
    expected = "sha256=" + hmac.new(secret, body, hashlib.sha256).hexdigest()
    if not (signature.isascii() and hmac.compare_digest(expected, signature.strip().lower())):
        raise BadSignature(
            "The signature does not match. Send X-Giveway-Signature: sha256=<the hex HMAC-SHA256 "
            "of the body>."
        )


def _params(flow: Flow[..., Any], body: bytes) -> str:
    """The body goes to the first parameter: as it is to `str` or `bytes`, else read as JSON."""
    parameters = flow.parameters
    name = next(iter(parameters.declared), None)
    if name is None:
        return "{}"
    hint = parameters.hint(name)
    try:
        if hint in (bytes, str):
            return parameters.from_call((body if hint is bytes else body.decode(),), {})
        # Given bytes, it would also read UTF-16, in which values can hide from the count.
        value = json.loads(checks.uncrowded(body).decode("utf-8-sig"))
    except InvalidInput:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The body cannot be read as parameter {name!r}: {error}.") from None
    return parameters.from_json({name: value})
