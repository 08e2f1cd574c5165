"""Changing how many slots a queue has. Lowering them stops nobody."""

from giveway.kernel.state import State


def set_queue_slots(state: State, project: str, name: str, slots: int | None) -> None:
    """With None, the queue follows its project."""
    if slots is None:
        state.own_slots.pop((project, name), None)
    else:
        state.own_slots[project, name] = slots
    _apply(state, project, name)


def set_project_slots(state: State, project: str, slots: int) -> None:
    state.project_slots[project] = slots
    for its_project, name in state.queues:
        if its_project == project:
            _apply(state, project, name)


def _apply(state: State, project: str, name: str) -> None:
    queue = state.queues.get((project, name))
    if queue is not None:
        queue.slots = state.slots_of(project, name)
        state.touch(queue)
