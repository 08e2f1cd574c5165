"""Start the ERP, queue four syncs and work them off, in a temporary database."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from erp import Erp

import giveway

HERE = Path(__file__).parent
GIVEWAY = [sys.executable, "-m", "giveway"]
STARTS = [
    ["shop=acme", "--jdm", "mappings/trial.json"],
    ["shop=acme"],
    ["shop=birch", "--jdm", "mappings/api.json"],
    ["shop=cobalt"],
]


def start(arguments: list[str]) -> int:
    print("$ giveway start sync", *arguments, flush=True)
    answer = subprocess.check_output([*GIVEWAY, "start", "sync", *arguments, "--json"], cwd=HERE)
    return json.loads(answer)["id"]


def main() -> None:
    erp = Erp(secrets.token_hex(), {"acme": 5, "birch": 3, "cobalt": 4})
    threading.Thread(target=erp.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            GIVEWAY_DB=f"{folder}/giveway.db", ERP_ADDRESS=erp.address, ERP_TOKEN=erp.token
        )
        with subprocess.Popen([*GIVEWAY, "worker"], cwd=HERE) as worker:
            try:
                app = giveway.App()
                runs = [app.run(start(arguments)) for arguments in STARTS]
                print(*giveway.gather(runs, timeout=60), sep="\n")
            finally:
                worker.terminate()
    for shop, orders in erp.booked.items():
        print(f"The ERP has for {shop}:", *orders)
    print(f"Requests refused as too many: {erp.refused}")


if __name__ == "__main__":
    main()
