"""Type hints in the forms that each version of Python allows."""

import sys

import pytest

import giveway

FUTURE = "from __future__ import annotations\n"
# From Python 3.14, hints are evaluated late without that import too.
HEADS = [FUTURE, ""] if sys.version_info >= (3, 14) else [FUTURE]
GENERIC = (
    "def first[T](items: list[T]) -> T:"
    if sys.version_info >= (3, 12)
    else "T = typing.TypeVar('T')\ndef first(items: list[T]) -> T:"
)


def define(app, source):
    namespace = {"app": app}
    exec(source, namespace)
    return namespace


@pytest.mark.parametrize("head", HEADS)
def test_a_hint_may_be_defined_later_or_only_for_the_checker(app, head):
    source = """
@app.step
def count(client: OnlyForTheChecker) -> Later:
    return "3"
@app.flow
def flow(number: Later) -> Later:
    return count(None) + number
Later = int
"""
    assert define(app, head + source)["flow"]("4") == 7


@pytest.mark.parametrize("head", HEADS)
def test_a_hint_that_is_never_defined_is_named(app, head):
    flow = define(app, f"{head}@app.flow\ndef flow(order: list[Nowhere]): ...")["flow"]
    with pytest.raises(giveway.InvalidInput, match=r"of flow cannot be resolved.*Nowhere"):
        flow.start([])


@pytest.mark.parametrize("head", [FUTURE, ""])
def test_a_function_may_be_generic(app, head):
    first = define(app, f"{head}import typing\n{GENERIC} return items[0]")["first"]
    step = app.step(first)
    assert app.flow(first)([(1, 2)]) == app.flow(name="outer")(lambda: step([(1, 2)]))() == (1, 2)
