"""Undo and redo over immutable states."""

from collections import deque
from typing import Generic, NamedTuple, TypeVar

MOST_STEPS = 500
_State = TypeVar("_State")


class Action(NamedTuple):
    """What the user did."""

    name: str
    image: int | None = None
    """The index of the image that it concerned, if it concerned one."""
    merges: bool = False
    """Whether repeats count as one step, as the moves of a slider do."""


class History(Generic[_State]):
    """The current state, with those before and after it."""

    def __init__(self, state: _State) -> None:
        self.state = state
        self._past: deque[tuple[Action, _State]] = deque(maxlen=MOST_STEPS)
        self._future: list[tuple[Action, _State]] = []

    def record(self, action: Action, state: _State) -> None:
        """Go to a new state. What was undone can then no longer be redone."""
        is_repeat = bool(self._past) and self._past[-1][0] == action and not self._future
        if not (action.merges and is_repeat):
            self._past.append((action, self.state))
        self._future.clear()
        self.state = state

    def undo(self) -> Action | None:
        """Take back the last action and return it, if there is one."""
        if not self._past:
            return None
        action, earlier = self._past.pop()
        self._future.append((action, self.state))
        self.state = earlier
        return action

    def redo(self) -> Action | None:
        """Repeat the action that was last undone and return it, if there is one."""
        if not self._future:
            return None
        action, later = self._future.pop()
        self._past.append((action, self.state))
        self.state = later
        return action
