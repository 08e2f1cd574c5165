"""A small ERP on loopback. It answers 429 past five requests a second.

An order is offered until it has been booked, so two syncs of one shop at once would book it twice.
"""

import csv
import json
import time
from collections import deque
from http.server import BaseHTTPRequestHandler, HTTPServer

PER_SECOND = 5


class Erp(HTTPServer):
    def __init__(self, token: str, orders: dict[str, int]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.token = token
        self.orders = {shop: [f"{shop}-{n + 1}" for n in range(orders[shop])] for shop in orders}
        self.booked: dict[str, list[str]] = {shop: [] for shop in orders}
        self.refused = 0
        self._recent: deque[float] = deque(maxlen=PER_SECOND)

    def admits(self) -> bool:
        now = time.monotonic()
        if len(self._recent) == PER_SECOND and now - self._recent[0] < 1:
            self.refused += 1
            return False
        self._recent.append(now)
        return True


class Handler(BaseHTTPRequestHandler):
    server: Erp

    def do_GET(self) -> None:
        if shop := self._admitted_shop():
            booked = self.server.booked[shop]
            self._answer(200, [order for order in self.server.orders[shop] if order not in booked])

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if shop := self._admitted_shop():
            is_csv = self.headers.get_content_type() == "text/csv"
            rows = [row[0] for row in csv.reader(body.splitlines())] if is_csv else json.loads(body)
            self.server.booked[shop] += rows
            self._answer(200, {"booked": len(rows), "format": "csv" if is_csv else "json"})

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _admitted_shop(self) -> str | None:
        shop = self.path.removeprefix("/orders/")
        if self.headers["Authorization"] != f"Bearer {self.server.token}":
            self._answer(401, "wrong token")
        elif shop not in self.server.orders:
            self._answer(404, "no such shop")
        elif not self.server.admits():
            self._answer(429, "too many requests")
        else:
            return shop
        return None

    def _answer(self, status: int, body: object) -> None:
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
