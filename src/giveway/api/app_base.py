"""The part of an app that its flows, steps, runs and tasks use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, cast

from giveway.api import caller
from giveway.common import checks
from giveway.common.catalog import Catalog
from giveway.common.commands import Change
from giveway.operations.client import Client
from giveway.operations.context import Context, LoadedFlow
from giveway.operations.temporary_worker import TemporaryWorker
from giveway.workers.runtime.code import Tracer
from giveway.workers.runtime.scope import ExecutionContext


class AppBase(ABC):
    flows: Mapping[str, LoadedFlow]
    spans: Callable[[], Tracer] | None = None

    def __init__(self, project: str, client: Client) -> None:
        self.project = checks.name("project", project)
        self.rate_limits: dict[str, float] = {}  # Each has the seconds between two calls.
        self.use(client)

    @property
    def db(self) -> str:
        return self.client.location

    def use(self, client: Client, *, is_declared: bool = False) -> None:
        """Point the app at another database, as `--db` does."""
        self.client = client
        self._is_declared = is_declared

    def declared_client(self) -> Client:
        """Return the client, once the database knows this app's flows and queues."""
        if not self._is_declared:
            caller.outlasting_outages(self.client, lambda: self.client.declare(self.catalog()))
            self._is_declared = True
        return self.client

    def context(self, label: str | None = None, arguments: object = None) -> Context:
        """Return the context for one operation.

        With a label, the operation takes effect once in a flow. A replay recognises it by the label
        and by `arguments`, or without those by its whole command.
        """
        return _CallContext(self, label, arguments)

    def limit(self, name: str, rate: str) -> None:
        """Declare a rate, such as "10/s", that steps of all workers share through `limit=`.

        A pattern such as "erp-*" gives each name that it matches that rate to itself.
        """
        self.rate_limits[checks.name("A limit's name", name)] = checks.rate(rate)

    @abstractmethod
    def catalog(self) -> Catalog:
        """Return all that the app declares."""

    @abstractmethod
    def start_worker(self, **options: Any) -> TemporaryWorker: ...


class Handle:
    """Stands for a run or a task in an app's database."""

    __slots__ = ("app", "id")

    def __init__(self, app: AppBase, id: int) -> None:
        self.app, self.id = app, id

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and (self.id, self.app.db) == (other.id, other.app.db)

    def __hash__(self) -> int:
        return hash(self.id)

    def _fingerprint(self) -> int:
        return self.id


class _CallContext(Context):
    def __init__(self, app: AppBase, label: str | None, arguments: object) -> None:
        super().__init__(app.client, caller.actor())
        self._app, self._label, self._arguments = app, label, arguments

    def read(self, view: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return caller.read(self._app.declared_client(), view, *args, **kwargs)

    def send(self, command: Change) -> Any:
        client = self._app.declared_client()
        if self._label is None:
            return super().send(command)
        arguments = command if self._arguments is None else self._arguments
        return caller.send(client, self._label, arguments, command)

    def loaded_flow(self, project: str, name: str) -> LoadedFlow | None:
        return self._app.flows.get(name) if project == self._app.project else None


def app_of(execution: ExecutionContext) -> AppBase:
    """Return the app of the run's flow, which the worker knows only as code."""
    return cast(AppBase, execution.code.app)  # type: ignore[attr-defined]
