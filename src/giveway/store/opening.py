"""From a path or a URL to its database."""

from pathlib import Path

from giveway.common.errors import GivewayError
from giveway.store.database import Database
from giveway.store.rendezvous import Rendezvous


def is_postgres(location: str) -> bool:
    return location.startswith("postgresql://")


def open_database(location: str, *, create: bool) -> tuple[Database, Rendezvous]:
    if not is_postgres(location):
        from giveway.store.sqlite.database import Sqlite
        from giveway.store.sqlite.rendezvous import SqliteRendezvous

        file = Sqlite(Path(location), create=create)
        return file, SqliteRendezvous(file)
    try:
        from giveway.store.postgres.database import Postgres
        from giveway.store.postgres.rendezvous import PostgresRendezvous
    except ImportError:
        raise GivewayError(
            "PostgreSQL needs psycopg. Install giveway with its `postgres` extra, or run "
            "`pip install 'psycopg[binary]'`."
        ) from None
    server = Postgres(location, create=create)
    return server, PostgresRendezvous(server)
