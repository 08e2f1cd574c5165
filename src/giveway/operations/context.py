"""What every operation is given: the database, who asks, and the flows' code that is at hand."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar

if TYPE_CHECKING:
    from giveway.common.catalog import FlowSpec
    from giveway.common.commands import Actor, Change
    from giveway.common.files.ambient import FilesIn
    from giveway.common.status import Role
    from giveway.common.values import Codec
    from giveway.common.webhooks import SignalWebhook
    from giveway.operations.client import Client
    from giveway.operations.parameters import Parameters
    from giveway.operations.users import Identity
    from giveway.store.database import Sql

P = ParamSpec("P")
T = TypeVar("T")


class LoadedFlow(Protocol):
    """A flow whose code this process has imported, so that input can be checked against it."""

    spec: FlowSpec
    parameters: Parameters

    @property
    def results(self) -> Codec: ...

    def mappable_steps(self) -> Collection[str]: ...

    def dispatchers(self) -> Collection[str]: ...

    def check_jdm(self, mapping: object) -> str: ...


@dataclass
class Context:
    client: Client
    by: Actor
    flows: Mapping[tuple[str, str], LoadedFlow] = field(default_factory=dict)
    broken_files: Collection[str] = ()  # Their flows are missing from `flows`.
    user: Identity | None = None  # Without one, the caller can write the database anyway.
    webhooks: Collection[SignalWebhook] = ()

    def read(self, view: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self.client.read(view, *args, **kwargs)

    def send(self, command: Change) -> Any:
        from giveway.common import secrets

        secrets.refuse_inherited(command)
        return self.client.send(command)

    def files(self) -> FilesIn:
        """Return a block for storing or restoring users' values, which may hold files."""
        return self.client.files()

    def loaded_flow(self, project: str, name: str) -> LoadedFlow | None:
        return self.flows.get((project, name))

    def require(self, role: Role, action: str) -> None:
        """Check a role that depends on the input. A route checks the one that it always needs."""
        if self.user is not None:
            self.user.require(role, action)


def by_name(flows: Iterable[LoadedFlow]) -> dict[tuple[str, str], LoadedFlow]:
    return {(flow.spec.project, flow.spec.name): flow for flow in flows}
