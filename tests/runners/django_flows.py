import json
import os

import django
from django.conf import settings
from django.db import models
from noting import hold, note

import giveway

settings.configure(DATABASES={"default": json.loads(os.environ["SHOP_DATABASE"])})
django.setup()

app = giveway.App()


class Order(models.Model):
    class Meta:
        app_label = "shop"


@app.step
def order(gate: str) -> int:
    made = Order.objects.create()
    note("ordered")
    hold(gate)
    return made.id


@app.step
async def find(order_id: int) -> bool:
    return await Order.objects.filter(id=order_id).aexists()


@app.step
def wait_at(gate: str) -> None:
    note("waiting")
    hold(gate)


@app.flow(slots=3)
def shop(gate: str = ".") -> bool:
    return order(gate) < order(".")


@app.flow(slots=3)
async def async_shop(gate: str = ".") -> bool:
    return await find(await order.acall(gate)) and await find(await order.acall("."))


@app.flow
async def order_and_wait() -> None:
    await find(await order.acall("."))
    await wait_at.acall("never")
