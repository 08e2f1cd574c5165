"""Checking the order of an expression's words.

Python's parser does that, so that reading a file need not import Jinja2. The code has only
operators, functions and variables, and Jinja2 reads all that passes here in the same way.
"""

import ast
from collections.abc import Collection

from giveway.common.wording import counted

FUNCTIONS = {"contains": 2, "startsWith": 2, "endsWith": 2, "fromJSON": 1, "length": 1}


def problem_with(code: str, words: dict[str, str], references: Collection[str]) -> str | None:
    """Return what is wrong with the code. `words` has its variables as they were written."""
    try:
        tree = ast.parse(code, mode="eval")
    except SyntaxError as error:
        return _described(error, code, words)
    for node in ast.walk(tree):
        if isinstance(node, ast.Tuple):
            return "Write a list as [a, b]."
        if isinstance(node, ast.Call):
            name = node.func.id if isinstance(node.func, ast.Name) else ""
            count = 0 if name in references else FUNCTIONS.get(name)
            if count is None:
                return "An operator is missing before a bracket."
            if len(node.args) != count:
                return f"{name} takes {counted(count, 'argument')}."
    return None


def _described(error: SyntaxError, code: str, words: dict[str, str]) -> str:
    if "'else'" in error.msg:
        return "Expected `a if condition else b`."
    if "comma" in error.msg:
        return "An operator or a comma is missing between two values."
    if "never closed" in error.msg or not 0 < (error.offset or 0) <= len(code):
        return "Something is missing at its end."
    word = code[(error.offset or 0) - 1 :].split()[0].removesuffix("()")
    return f"{words.get(word.strip('[]'), word)} is out of place."
