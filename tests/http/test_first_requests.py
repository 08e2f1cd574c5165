"""What is answered before a server, or a webhook, is in use."""

import hmac

from support.server import Api, Server, cause
from support.waiting import until


def test_githubs_ping_starts_nothing(site):
    site.env["HOOK"] = "sesame"
    site.write("flows/deploy.yaml", "webhook: HOOK\nsteps: [{run: 'true'}]")
    server, body = Server(site), b'{"zen": "Keep it logically awesome."}'

    def deliver(event, secret=b"sesame"):
        signature = "sha256=" + hmac.new(secret, body, "sha256").hexdigest()
        headers = {"X-GitHub-Event": event, "X-Hub-Signature-256": signature}
        return api.post("/hooks/default/deploy", content=body, headers=headers)

    with server.api as api:
        assert "signature" in cause(deliver("ping", b"wrong"), 401)
        assert deliver("ping").status_code == 204
        assert site.app.runs() == []
        assert deliver("push").json()["id"] == 1


def test_no_request_is_answered_before_a_new_token_is_in_force(site):
    old = Server(site, token="the-token-of-yesterday")
    old.api.close()
    old.process.terminate()
    old.process.wait()
    # The process that answers requests imports the flows first, and so can see what is in force.
    site.write(
        "flows.py",
        """
        import hashlib, os, sys
        from giveway.operations.client import Client
        from giveway.store import users

        if "http_child" in sys.argv[0]:
            with Client(os.environ["GIVEWAY_DB"]).reading() as sql:
                digest = hashlib.sha256(b"the-token-of-today").hexdigest()
                print("in force:", users.was_issued(sql, digest))
        """,
    )
    server = Server(site, token="the-token-of-today")
    until(lambda: "in force:" in server.log)
    assert "in force: True" in server.log
    with server.api as api, Api(server.url, "the-token-of-yesterday") as stale:
        assert api.ok("GET", "/me")["name"] == "admin"
        assert stale.get("/api/me").status_code == 401
