"""Starting a flow from a signed request."""

import hashlib
import hmac
import json
import os
from collections.abc import Mapping
from inspect import Parameter, Signature
from typing import Any

from msgspec.structs import replace

from giveway.api.signatures import Parameters
from giveway.common import checks
from giveway.common.catalog import FlowSpec
from giveway.common.commands import Actor, Start
from giveway.common.errors import BadSignature, InvalidInput, Unavailable
from giveway.operations import starting

# Each holds "sha256=" and the hex HMAC of the body. The second is what GitHub and Gitea send.
SIGNATURE_HEADERS = ("x-giveway-signature", "x-hub-signature-256")
DELIVERY_HEADERS = ("idempotency-key", "x-github-delivery")


class Ping(Exception):
    """The delivery is GitHub's check of a new webhook, which starts nothing."""


def described(spec: FlowSpec, variable: str, parameters: Parameters) -> FlowSpec:
    """The spec, with what it takes to accept a delivery without the flow's code."""
    name = next(iter(parameters.declared), None)
    try:
        hint = None if name is None else parameters.hint(name)
    except InvalidInput:  # it names a type that is defined further down
        return replace(spec, webhook=variable)
    body = "bytes" if hint is bytes else "text" if hint is str else "json" if name else "unused"
    return replace(spec, webhook=variable, webhook_parameter=name, webhook_body=body)


def start_of(
    spec: FlowSpec, parameters: Parameters | None, body: bytes, headers: Mapping[str, str]
) -> Start:
    """The command for a delivery. One that is sent again answers the same run.

    Without the flow's `parameters`, the body is checked when the run executes.
    """
    if spec.webhook is None or not (parameters or spec.webhook_body):
        raise Unavailable("The flow's file does not load. Send the request again later.")
    given = {name.lower(): value for name, value in headers.items()}
    _verify(spec.webhook, body, next(filter(None, map(given.get, SIGNATURE_HEADERS)), ""))
    if given.get("x-github-event") == "ping":
        raise Ping
    delivery = next(filter(None, map(given.get, DELIVERY_HEADERS)), None)
    options: starting.StartOptions = {"idempotency_key": delivery and f"webhook {delivery}"}
    params = _params(parameters or _stored_parameters(spec), body)
    return starting.start_command(spec, [params], Actor("webhook"), options)


def _stored_parameters(spec: FlowSpec) -> Parameters:
    names = [spec.webhook_parameter] if spec.webhook_parameter else []
    signature = Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names])
    hint = {"bytes": bytes, "text": str}.get(spec.webhook_body or "", Any)
    return Parameters(spec.name, signature, lambda name: hint)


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


def _params(parameters: Parameters, body: bytes) -> str:
    """The body goes to the first parameter: as it is to `str` or `bytes`, else read as JSON."""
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
    except RecursionError:
        raise InvalidInput("The body is nested too deeply.") from None
    except ValueError as error:
        raise InvalidInput(f"The body cannot be read as parameter {name!r}: {error}.") from None
    return parameters.from_json({name: value})
