"""The scheduling rules, as pure functions over the live state.

Nothing here reads a clock or does I/O. A caller sets `State.now`, applies a change, calls
`passes.settle`, and then takes what happened from `State.effects`.
"""
