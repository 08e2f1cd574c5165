"""Comparing a file with the board, and making the command that brings the board up to date.

Each imported task keeps a baseline: what the file said of it last time. A field follows the file
only while it still has its baseline's value, so what has been changed here since is not undone.
"""

from typing import Any, cast

import msgspec

from giveway.common.commands import (
    Actor,
    CancelTask,
    CommentTask,
    ImportTasks,
    NewTask,
    Relate,
    TaskChanges,
    UpdateTask,
)
from giveway.common.status import Relation
from giveway.common.values import digest
from giveway.operations.task_import.board import Baseline, Board, KeyedTask
from giveway.operations.task_import.entries import LABEL, Edge, Entry, Graph

_EMPTY: dict[str, object] = {"description": "", "priority": 0, "params": "{}", "status": "open"}
# These may have come from an option, which a later import need not repeat.
_FROM_OPTIONS = ("flow", "params", "queue")
_MAX_IN_BASELINE = 40  # A longer text is kept as its digest.


class Merge:
    """The command for one import, and a sentence for each thing that it changes or keeps."""

    def __init__(self, graph: Graph, board: Board, by: Actor, *, overwrite: bool) -> None:
        self._graph, self._board, self._by, self._overwrite = graph, board, by, overwrite
        self.command = ImportTasks(board.project, by=by)
        self.changes: dict[str, list[str]] = {}  # These say what changes, by a task's key.
        self.kept: list[str] = []
        self.warnings: list[str] = []
        self.new = [entry for key, entry in graph.entries.items() if key not in board.tasks]
        self._ids = {key: task.id for key, task in board.tasks.items()}
        self._ids |= {entry.key: -number for number, entry in enumerate(self.new, 1)}
        self.command.tasks = [self._new_task(entry) for entry in self.new]
        for key, entry in graph.entries.items():
            if key in board.tasks:
                self._merge_task(entry, board.tasks[key])
        self._merge_relations()
        # That work has gone on here is the usual difference, and must not hide the others.
        self.kept.sort(key=lambda line: line.endswith("done here, and open in the file."))

    def subject(self, key: str) -> str:
        return f"Task {self._ids[key]} ({self._graph.names.get(key, key):.80})"

    def _new_task(self, entry: Entry) -> NewTask:
        plain = {name: it for name, it in entry.fields.items() if not name.startswith(LABEL)}
        task = NewTask(**self._stored(plain), comments=entry.comments)
        task.labels = _labels(entry.fields)
        if entry.fields["status"] == "cancelled":
            self.command.after.append(CancelTask(self._ids[entry.key], self._by))
        if entry.has_key:
            task.key, task.baseline = entry.key, _baseline(entry).encoded()
        return task

    def _stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Return the fields as a command has them."""
        stored = dict(fields)
        if stored.get("parent") is not None:
            stored["parent"] = self._ids[stored["parent"]]
        if (status := stored.pop("status", None)) is not None:
            stored["done"] = status == "done"
        return stored

    def _merge_relations(self) -> None:
        entries, board = self._graph.entries, self._board
        stated = {edge: key for key, entry in entries.items() for edge in entry.edges}
        earlier = {
            edge: key
            for key, entry in entries.items()
            if key in board.tasks and not entry.is_deleted
            for edge in board.tasks[key].baseline.edges
        }
        for edge, key in earlier.items():
            if edge not in stated and edge in board.edges:
                self.command.before.append(self._relate(edge, remove=True))
                self.changes.setdefault(key, []).append(self._wording(edge, "no longer waits"))
        for edge, key in stated.items():
            if edge in board.edges:
                continue
            if edge in earlier and not self._overwrite:
                self.kept.append(
                    f"{self.subject(key)}: {self._wording(edge)} in the file, and no longer here."
                )
                continue
            if key in board.tasks:
                self.changes.setdefault(key, []).append(self._wording(edge))
            waiter, needed, blocks = (
                self._ids[edge[0]],
                self._ids[edge[1]],
                edge[2] is Relation.BLOCKS,
            )
            if waiter < 0:
                task = self.command.tasks[-waiter - 1]
                (task.blocked_by if blocks else task.follows).append(needed)
            elif needed < 0:
                task = self.command.tasks[-needed - 1]
                (task.blocks if blocks else task.followed_by).append(waiter)
            else:
                self.command.after.append(self._relate(edge, remove=False))

    def _relate(self, edge: Edge, *, remove: bool) -> Relate:
        waiter, needed, kind = self._ids[edge[0]], self._ids[edge[1]], edge[2]
        first, second = (needed, waiter) if kind is Relation.BLOCKS else (waiter, needed)
        return Relate(first, kind, second, remove)

    def _wording(self, edge: Edge, verb: str = "waits") -> str:
        waiter, needed = (self._graph.names.get(key, key.lstrip("\0")) for key in edge[:2])
        return f"{waiter:.80} {verb} on {needed:.80}"

    def _merge_task(self, entry: Entry, task: KeyedTask) -> None:
        old, baseline = task.baseline, _baseline(entry)
        if entry.is_deleted:
            baseline = Baseline(old.fields | baseline.fields, old.edges, old.comments)
        taken = {}
        for name in entry.fields | old.fields:
            theirs, ours = (it.get(name, _EMPTY.get(name)) for it in (entry.fields, task.fields))
            before = old.fields.get(name, _EMPTY.get(name))
            if name not in entry.fields and (entry.is_deleted or name in _FROM_OPTIONS):
                baseline.fields[name] = before
            elif theirs == ours or (entry.is_deleted and ours == "done"):
                continue
            elif cause := self._cause_to_keep(task, name, theirs, ours, before):
                baseline.fields[name] = before
                self.kept.append(f"{self.subject(entry.key)}: {cause}.")
            else:
                taken[name] = theirs
                self._note_change(entry.key, task, name, theirs, is_ours=_mark(ours) != before)
        if taken:
            self._update(task, taken)
        if comments := [it for it in entry.comments if it.key not in old.comments]:
            self.command.after += [CommentTask(task.id, it, self._by) for it in comments]
            self.changes.setdefault(entry.key, []).append("comments")
        if baseline != old:
            self.command.baselines.append((task.id, baseline.encoded()))

    def _cause_to_keep(
        self, task: KeyedTask, name: str, theirs: object, ours: object, before: object
    ) -> str | None:
        if self._overwrite:
            return None
        if name == "status" and theirs == "cancelled" and task.live_run_id:
            return f"cancelling it would stop run {task.live_run_id}"
        if _mark(ours) == before:
            return None
        if name == "status":
            return f"it is {ours} here, and {theirs} in the file"
        what = "parameters were" if name == "params" else f"{name} was"
        return f"its {what} changed here{'' if _mark(theirs) == before else ' and in the file'}"

    def _note_change(
        self, key: str, task: KeyedTask, name: str, theirs: object, *, is_ours: bool
    ) -> None:
        self.changes.setdefault(key, []).append(f"now {theirs}" if name == "status" else name)
        subject, run_id = self.subject(key), task.live_run_id
        if name == "status" and task.fields["status"] == "done":
            self.warnings.append(f"{subject} was done, and is now {theirs}.")
        elif name == "status" and run_id and theirs != "open":
            self.warnings.append(f"{subject} is now {theirs}, though run {run_id} had not ended.")
        elif is_ours:
            self.warnings.append(f"{subject}: the {name} that it was given here is overwritten.")

    def _update(self, task: KeyedTask, taken: dict[str, Any]) -> None:
        """Add the changes, with those first that could otherwise be taken for part of a loop."""
        changes = self._stored(
            {name: it for name, it in taken.items() if not name.startswith(LABEL)}
        )
        expected = {name: task.stored[name] for name in changes}
        first: TaskChanges = {}
        if changes.get("done"):
            first["done"] = changes.pop("done")
        if "parent" in changes and task.stored["parent"] is not None:
            first["parent"] = None
        for name, value in _labels(taken).items():
            if value is None:
                changes.setdefault("remove_labels", []).append(name)
            else:
                changes.setdefault("add_labels", {})[name] = value
        guard = cast(TaskChanges, expected)
        if first:
            self.command.before.append(UpdateTask(task.id, first, self._by, expected=guard))
            guard = {}
        if changes:
            later = msgspec.convert(changes, TaskChanges)
            self.command.after.append(UpdateTask(task.id, later, self._by, expected=guard))
        if taken.get("status") == "cancelled":
            self.command.after.append(CancelTask(task.id, self._by))


def _labels(fields: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(LABEL): it for name, it in fields.items() if name.startswith(LABEL)}


def _baseline(entry: Entry) -> Baseline:
    fields = {name: _mark(value) for name, value in entry.fields.items()}
    return Baseline(fields, entry.edges, [str(comment.key) for comment in entry.comments])


def _mark(value: object) -> object:
    is_long = isinstance(value, str) and len(value) > _MAX_IN_BASELINE
    return [digest(value)] if is_long else value
