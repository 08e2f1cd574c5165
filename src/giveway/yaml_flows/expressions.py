"""Reading an expression's words, which tells what it refers to without loading the evaluator.

Each literal and each reference becomes a variable, so the evaluator sees none of the user's text.
"""

import json
import re
from functools import lru_cache
from typing import Any, NamedTuple

from giveway.common.errors import InvalidInput, unknown
from giveway.yaml_flows import github, grammar
from giveway.yaml_flows.grammar import FUNCTIONS

MAX_LENGTH = 1000  # characters
MAX_WORDS = 150
MAX_DEPTH = 10  # of brackets

ROOTS = ("params", "steps", "failed", "errors", "previous", "item", "round", "task", "run")

QUOTED = r"""'(?:[^']|'')*+'|"(?:[^"\\]|\\.)*+\""""
_PART = re.compile(rf"\.([\w-]+)|\[\s*(?:({QUOTED})|(-?[0-9]{{1,9}}))\s*\]")
_WORD = re.compile(
    rf"""\s*(?:
        (?P<text>{QUOTED})
      | (?P<number>-?(?:0|[1-9][0-9]{{0,17}})(?:\.[0-9]{{1,17}})?)(?![\w.])
      | (?P<constant>(?i:true|false|null|none))(?![\w.-])
      | (?P<operator>[=!<>]=|[<>!()\[\],]|&&|\|\||(?:and|or|not|in|if|else)\b)
      | (?P<function>[^\W\d]\w*)(?=\s*\()
      | (?P<reference>[^\W\d][\w-]*)(?P<parts>(?:{_PART.pattern})*)
      | \.(?P<key>[\w-]+)
      | (?P<other>\S)
    )""",
    re.VERBOSE,
)
_SPELLINGS = {"&&": "and", "||": "or", "!": "not"}
_ADVICE = {
    "=": "Compare with ==.",
    **dict.fromkeys("'\"", "A quote is not closed."),
    **dict.fromkeys("+-*/%", "There is no arithmetic: work the value out in a step."),
    "~": "To join texts, write them side by side: ${{ params.a }}-${{ params.b }}.",
    "|": "There are no filters. For a default, write `a or 'default'`.",
    "&": "Write `and`, or &&.",
    "?": "Write `a if condition else b`.",
    "$": "Write one expression, with no ${{ }} or $NAME inside it.",
}


class FlowMistake(InvalidInput):
    """A value of the file that a run cannot use. `continue_on_error` does not pass over it."""


class Reference(NamedTuple):
    root: str
    path: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join([self.root, *self.path])


class Expression(NamedTuple):
    text: str
    code: str  # It has operators, functions and the variables below.
    literals: dict[str, Any]
    references: dict[str, Reference]
    words: dict[str, str]  # These are the variables as they were written.

    @property
    def sole_reference(self) -> Reference | None:
        return self.references.get(self.code.removesuffix("()"))

    def mistake(self, problem: object) -> FlowMistake:
        return _mistake(self.text, problem)


@lru_cache(4096)
def read(text: str) -> Expression:
    """Split an expression into its words, and refuse any that is not allowed or out of place."""
    text = text.strip()
    if not 0 < len(text) <= MAX_LENGTH:
        raise FlowMistake(f"An expression has from 1 to {MAX_LENGTH} characters, not {len(text)}.")
    found, depth = Expression(text, "", {}, {}, {}), 0
    code: list[str] = []
    for word in _WORD.finditer(text):
        code.append(_translate(word, f"v{len(code)}", found))
        depth += (code[-1] in ("(", "[")) - (code[-1] in (")", "]"))
        if depth > MAX_DEPTH or len(code) > MAX_WORDS:
            raise _mistake(
                text, f"An expression has at most {MAX_WORDS} words, and {MAX_DEPTH} levels."
            )
    found = found._replace(code=" ".join(code))
    if problem := grammar.problem_with(found.code, found.words, found.references):
        raise found.mistake(problem)
    return found


def _translate(word: re.Match[str], variable: str, found: Expression) -> str:
    text = found.text
    if operator := word["operator"]:
        return _SPELLINGS.get(operator, operator)
    if name := word["function"]:
        for known in FUNCTIONS:
            if known.casefold() == name.casefold():
                return known
        advice = github.FUNCTIONS.get(name.casefold())
        problem = f"There is no {name}() here. {advice}"
        raise _mistake(text, problem if advice else unknown("function", name, FUNCTIONS))
    if other := word["other"]:
        advice = _ADVICE.get(other, "Put text in quotes.")
        raise _mistake(text, f"{other!r} has no meaning here. {advice}")
    found.words[variable] = word[0].strip()
    if root := word["reference"]:
        if root not in ROOTS:
            advice = github.NAMES.get(root) or (
                f"Expected such as params.NAME or steps.NAME, or text in quotes. An expression "
                f"reads {', '.join(ROOTS)}."
            )
            raise _mistake(text, f"There is nothing named {root!r}. {advice}")
        parts = _PART.findall(word["parts"])
        path = (key or index or _unquoted(quoted, text) for key, quoted, index in parts)
        found.references[variable] = Reference(root, tuple(path))
        return f"{variable}()"  # It is looked up only if the evaluation comes to it.
    if word["key"]:
        found.literals[variable] = word["key"]
        return f"[{variable}]"
    if word["text"]:
        found.literals[variable] = _unquoted(word["text"], text)
    else:
        spelling = word["number"] or word["constant"].lower().replace("none", "null")
        found.literals[variable] = json.loads(spelling)
    return variable


def _unquoted(quoted: str, text: str) -> str:
    if quoted[0] == "'":
        return quoted[1:-1].replace("''", "'")
    try:
        return str(json.loads(quoted, strict=False))
    except ValueError:
        raise _mistake(text, "Text in double quotes has JSON's escapes. Use single ones.") from None


def _mistake(text: str, problem: object) -> FlowMistake:
    shown = " ".join(text.split())
    return FlowMistake(f"In `{shown[:100]}{'...' * (len(shown) > 100)}`: {problem}")
