import psycopg
import pytest

import giveway


@pytest.mark.on("postgres")
def test_an_old_server_is_named(app, monkeypatch):
    monkeypatch.setattr(psycopg.ConnectionInfo, "server_version", 110022)
    with pytest.raises(giveway.StorageError, match=r"is PostgreSQL 11; giveway needs 12 or later"):
        app.runs()
