"""Small pieces of wording that several commands share."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from giveway import operations
from giveway.cli.output import one_line
from giveway.common.wording import compact
from giveway.operations import views
from giveway.operations.context import Context

NAMED = 10  # ids in one list


def some(ids: Iterable[object], separator: str = ", ") -> str:
    names = [str(one) for one in ids]
    rest = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return separator.join(names[:NAMED]) + rest


def status(name: str) -> str:
    return name.replace("_", " ")


def tally(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {status(name)}" for name, count in counts.items() if count)


def params(values: Mapping[str, object] | None, width: int | None = None) -> str:
    if values is None:
        return "(large)"
    return one_line(" ".join(f"{name}={compact(data)}" for name, data in values.items()), width)


def local_time(moment: str | None, form: str = "%Y-%m-%d %H:%M:%S") -> str | None:
    return moment and datetime.fromisoformat(moment).astimezone().strftime(form)


def took(began: str | None, ended: str | None) -> str | None:
    """Return the time between the two, or so far if there is no end."""
    if began is None:
        return None
    end = datetime.fromisoformat(ended) if ended else datetime.now(UTC)
    seconds = max((end - datetime.fromisoformat(began)).total_seconds(), 0)
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def is_late(run: Mapping[str, Any]) -> bool:
    """Return whether the run is late, also if no scheduler is alive to have marked it."""
    if run["late"] or run["deadline"] is None or run["ended_at"] or run["not_before"]:
        return bool(run["late"])
    return datetime.fromisoformat(run["deadline"]) <= datetime.now(UTC)


def deadline(run: Mapping[str, Any]) -> str | None:
    at = local_time(run["deadline"])
    return f"{at} (late)" if is_late(run) else at


def progress(counts: Mapping[str, Any] | None) -> str | None:
    if counts is None:
        return None
    done, total = counts["done"], counts["total"]
    return str(done) if total is None else f"{done}/{total}"


def cause(run: Mapping[str, Any]) -> str:
    """Return why the run failed or was stopped, in one line."""
    text: str = run["error"] or run["stop_reason"] or ""
    return text.partition("\n")[0]


def run_note(run: Mapping[str, Any]) -> str:
    """Return what is worth showing beside a run's status."""
    late = "late" if is_late(run) else None
    if run["ended_at"] is not None:
        return "; ".join(filter(None, [late, one_line(cause(run), 100)]))
    notes = [
        late,
        run["question"] and f"asks: {one_line(run['question']['question'], 80)}",
        run["behind"] and f"number {run['behind']:,} in line",
        run["not_before"] and f"not before {local_time(run['not_before'])}",
        run["status"] == "blocked" and run["waits"] and _wait(run["waits"][0]),
        run["waits_on"] and f"waits on task {some(run['waits_on'])}",
        run["step"] and f"in {one_line(run['step'], 60)}",
        progress(run["progress"]),
        run["lent_by"] and f"on the slot of run {run['lent_by']}",
    ]
    return "; ".join(filter(None, notes))


def _wait(wait: Mapping[str, Any]) -> str:
    return one_line(
        f"waits for signal {wait['signal']}" if wait["signal"] else f"at {wait['name']}"
    )


def question_in(context: Context, why: Mapping[str, Any]) -> str | None:
    """Return what is asked, if the cause of a wait is a question."""
    if why["cause"] != "person" or not (asking := why["chain"][-1]["run_id"]):
        return None
    question = context.read(views.runs.get, asking)["question"]
    if not question:
        return None
    offered = some(operations.choices.offered(question["schema"]))
    return f"It asks: {question['question']}" + (f" Choices: {offered}." if offered else "")


def run_is(run: Mapping[str, Any]) -> str:
    words = {"needs_you": "needs you", "failed": "has failed"}.get(run["status"])
    return f"Run {run['id']} ({run['flow']}) {words or 'is ' + run['status']}"
