"""Errors whose message is one line meant for the user."""

import inspect
import traceback
import warnings
from collections.abc import Sequence


class CosegError(Exception):
    """Something that the user can put right: bad input, a missing model, a full disk."""


class UnreadableImageError(CosegError):
    """One image cannot be used. The rest of its group is not affected."""


class ClusterGoneError(CosegError):
    """The scheduler no longer answers, so no group can go on."""


class CosegWarning(UserWarning):
    """Something that the user should know, though the work goes on."""


def warn_caller(message: str) -> None:
    """Give a `CosegWarning` at the user's line that called this package, from any depth."""
    frames = traceback.walk_stack(inspect.currentframe())
    modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
    ours = [depth for depth, name in enumerate(modules) if name.split(".")[0] == __package__]
    warnings.warn(message, CosegWarning, stacklevel=ours[-1] + 2)


def cause(error: BaseException) -> str:
    """Return the gist of another library's exception, as one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0]


def listed(names: Sequence[str], most: int = 3) -> str:
    """Return the first few names, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, as in "1 mask" and "2 masks"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
