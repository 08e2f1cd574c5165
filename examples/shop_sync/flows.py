"""The dispatchers that flows/sync.yaml and the mappings can name."""

import csv
import io
import json
import os
from contextlib import closing
from http.client import HTTPConnection
from typing import Any
from urllib.parse import quote

import giveway

app = giveway.App()
app.limit("erp", rate="4/s")  # shared by all shops and all workers


@app.step(limit="erp", retries=5)
def open_orders(shop: str) -> list[str]:
    return _request("GET", shop)


@app.step(limit="erp", retries=5)
def csv_import(shop: str, orders: list[str]) -> dict[str, Any]:
    table = io.StringIO()
    csv.writer(table).writerows([order] for order in orders)
    return _request("POST", shop, table.getvalue(), "text/csv")


@app.step(limit="erp", retries=5)
def api_import(shop: str, orders: list[str], at_most: int = 100) -> dict[str, Any]:
    return _request("POST", shop, json.dumps(orders[:at_most]))


def _request(method: str, shop: str, body: str = "", kind: str = "application/json") -> Any:
    headers = {"Authorization": f"Bearer {giveway.secret('ERP_TOKEN')}", "Content-Type": kind}
    with closing(HTTPConnection(os.environ["ERP_ADDRESS"], timeout=10)) as erp:
        erp.request(method, f"/orders/{quote(shop, safe='')}", body.encode(), headers)
        response = erp.getresponse()
        answer = json.load(response)
    if response.status == 429:
        raise giveway.Retry("the ERP is busy", after=float(response.headers["Retry-After"]))
    if response.status != 200:
        raise giveway.Fail(f"the ERP answered {response.status}: {answer}")
    return answer
