"""The templates' filters, which format values for people to read."""

import hashlib
import json
import re
import time
from collections.abc import Callable

from markupsafe import Markup, escape

from giveway.common import step_paths
from giveway.common.wording import compact, counted, megabytes
from giveway.operations.views.shapes import Excerpt, iso_time
from giveway.operations.views.timeline import seconds

_WORDS = {"running_and_queued": "queued and running"}
_MENTION = re.compile(
    r"\b(?P<noun>[Rr]un|[Tt]ask) (?P<id>[0-9]{1,18})\b"
    r"|`(?P<command>[^`\n]+)`"
    r"|(?P<day>[0-9]{4}-[0-9]{2}-[0-9]{2}) (?P<clock>[0-9:]{8}) UTC"
)
_CALL = re.compile(r"#(?P<count>[0-9]+)(~[0-9]+)?$")
_STORED_CALL = re.compile(r"(?<=\w)#[0-9]+~[0-9]+")
_OWN_STEPS = {
    step_paths.DEFINITION: "Read its file",
    step_paths.FINALLY: "Noted the final steps",
    step_paths.STATUS: "Began the final steps",
}
_ROLES = {"continued": "failure passed over", "rounds": "no round left"}
_NUMBERED = re.compile(r"\[[0-9]{1,9}(:[^\[\]]*)?\](/|$)")
_STEP_IN_REASON = re.compile(r"(?<=backs off from step ).+(?= until )|(?<= (of|in) step ).+#[0-9]+")
_API_WORDS = {"keep_jdm": "Keeping a mapping", "jdm": "mapping"}
_API_WORD = re.compile(r"(?<![\w'\"-])(keep_)?jdm(?![\w'\"])")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def words(name: str) -> str:
    return _WORDS.get(name) or name.replace("_", " ")


def number(count: float, most: int | None = None) -> str:
    """Format a count. If counting stopped at `most`, show it as a lower bound."""
    if most is not None and count >= most:
        return f"{most - 1:,}+"
    return f"{count:,}" if isinstance(count, int) else f"{count:,.10g}"


def duration(length: float) -> str:
    if length < 0.9995:
        return f"{max(length, 0) * 1000:.0f} ms"
    if length < 9.95:
        return f"{length:.1f} s".replace(".0 ", " ")
    whole = round(length)
    for large, size, small, part in (("d", 86400, "h", 3600), ("h", 3600, "min", 60)):
        if whole >= size:
            return f"{whole // size} {large} {whole % size // part} {small}".split(" 0 ")[0]
    return f"{whole // 60} min {whole % 60} s".split(" 0 ")[0] if whole >= 60 else f"{whole} s"


def took(start: str, end: str | None = None) -> str:
    """Format the time from `start` to `end`, or until now."""
    return duration((seconds(end) if end else time.time()) - seconds(start))


def when(moment: str, form: str = "near") -> Markup:
    """Return a `<time>` in UTC, which site.js localises in the form "near", "clock" or "full"."""
    text = moment[11:19] if form == "clock" else f"{moment[:10]} {moment[11:19]} UTC"
    return Markup('<time datetime="{}" data-form="{}">{}</time>').format(moment, form, text)


def linked(sentence: str, root: str) -> Markup:
    """Escape a message, and mark up the runs, tasks, commands and times that it mentions."""

    def mark_up(found: re.Match[str]) -> str:
        if found["noun"]:
            address = f"{root}/{found['noun'].lower()}s/{found['id']}"
            return Markup('<a href="{}">{}</a>').format(address, found[0])
        if found["command"]:
            return f"<code>{found['command']}</code>"
        return when(f"{found['day']}T{found['clock']}Z", "full")

    sentence = _STEP_IN_REASON.sub(lambda step: step_name(step[0]), sentence)
    return Markup(_MENTION.sub(mark_up, str(escape(sentence))))


def pretty(stored: Excerpt) -> str:
    if not stored.whole:
        return f"{stored.value}…"
    if len(line := compact(stored.value)) <= 60:
        return line
    return json.dumps(stored.value, ensure_ascii=False, indent=2)


def arguments(params: Excerpt) -> str:
    if not params.whole:
        return clip(params.value, 100)
    return clip(" ".join(f"{name}={compact(value)}" for name, value in params.value.items()), 100)


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def headline(text: str) -> str:
    return clip(text.partition("\n")[0], 160)


def plain(text: str) -> str:
    """Remove the colour codes that programs print for a terminal."""
    return _TERMINAL_CODE.sub("", text)


def step_name(name: str) -> str:
    """Return a call's stored name in plain words, with the count of a repeated call."""
    call = _CALL.search(name)
    label = name[: call.start()] if call else name
    count = f" (call {call['count']})" if call and call["count"] != "1" else ""
    if label in _OWN_STEPS:
        return _OWN_STEPS[label]
    path, role = step_paths.split(label)
    if _NUMBERED.search(path):
        path = _path_in_words(step_paths.segments(path))
    return f"{path} ({_ROLES.get(role, role)}){count}" if role else path + count


def _path_in_words(segments: list[step_paths.Segment]) -> str:
    """Name the step first, since a narrow column cuts off the rest."""
    *groups, (step, number, item) = segments
    parts = [f"{step}: {item}" if item else f"{step}, number {number}" if number else step]
    for group, number, item in reversed(groups):
        if item:
            parts.append(f"for {item} in {group}")
        else:
            parts.append(f"round {number} of {group}" if number else f"in {group}")
    return ", ".join(parts)


def answer(value: object) -> str:
    """Return an answer as it was given: yes or no, a choice with its comment, or else its JSON."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict) and value.keys() - {"comment"} == {"choice"}:
        return ": ".join(str(value[it]) for it in ("choice", "comment") if value.get(it))
    return compact(value)


def readable(message: str) -> str:
    """Replace the names in a message that only the API and the store use."""
    message = _STORED_CALL.sub(lambda call: step_name(call[0]), message)
    return _API_WORD.sub(lambda word: _API_WORDS[word[0]], message).replace("Value error, ", "")


def unmarked(message: str) -> str:
    """Put quotes in place of the backticks around code, for a message shown as plain text."""
    return re.sub(r"`([^`\n]+)`", r"“\1”", message)


def fingerprint(*shown: object) -> str:
    """Return a short text for an element's id, which changes with what the element shows."""
    return hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:12]


FILTERS: dict[str, Callable[..., object]] = {
    function.__name__: function
    for function in (
        *(words, number, counted, megabytes, duration, took, iso_time, when, linked),
        *(compact, pretty, arguments, clip, headline, plain, step_name, readable, fingerprint),
        answer,
    )
}
