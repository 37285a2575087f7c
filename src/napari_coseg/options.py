"""What a setting is: a dataclass field that knows its label, help text and allowed values."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

from napari_coseg.errors import CosegError
from napari_coseg.models.catalog import is_path

_T = TypeVar("_T")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Option:
    """The description from which controls, command options and the reference derive."""

    default: Any
    label: str
    help: str
    limits: tuple[float, float] = (0, 1)
    choices: tuple[str, ...] = ()
    logarithmic: bool = False
    or_file: bool = False
    """Whether any other name, or a file, may stand in place of the choices."""

    @property
    def allowed(self) -> str:
        """The allowed values, in words."""
        if self.or_file:
            return f"{', '.join(self.choices)}, or a trained model's name or file"
        if self.choices:
            many = isinstance(self.default, tuple)
            return f"{'one or more' if many else 'one'} of {', '.join(self.choices)}"
        if isinstance(self.default, bool):
            return "true or false"
        kind = "a whole number" if isinstance(self.default, int) else "a number"
        return f"{kind} from {self.limits[0]:g} to {self.limits[1]:g}"

    def accept(self, value: object) -> Any:
        """Return a value or its text as this option's type. Raise ValueError if not allowed."""
        if isinstance(self.default, bool):
            if (text := str(value).strip().lower()) in _TRUTH:
                return _TRUTH[text]
        elif isinstance(self.default, tuple):
            items = value.replace(",", " ").split() if isinstance(value, str) else value
            if isinstance(items, list | tuple | set):
                chosen = {str(item).lower() for item in items}
                if chosen and chosen <= set(self.choices):
                    return tuple(choice for choice in self.choices if choice in chosen)
        elif self.choices:
            if (text := str(value).strip().lower()) in self.choices:
                return text
            if self.or_file and isinstance(value, str | os.PathLike) and text:
                text = str(value).strip()
                return str(Path(text).expanduser().absolute()) if is_path(text) else text
        elif isinstance(value, str | Real) and not isinstance(value, bool):
            number = float(value)
            if self.limits[0] <= number <= self.limits[1] and type(self.default)(number) == number:
                return type(self.default)(number)
        raise ValueError(value)


def option(default: _T, label: str, help: str, **details: Any) -> _T:
    """Declare a field of a `Section`."""
    return field(default=default, metadata={"option": Option(default, label, help, **details)})


@dataclass(frozen=True)
class Section:
    """The settings of one stage. Values are checked and converted on construction."""

    @classmethod
    def options(cls) -> Iterator[tuple[str, Option]]:
        """Yield each field's name and description."""
        return ((f.name, f.metadata["option"]) for f in fields(cls))

    def __post_init__(self) -> None:
        for name, described in self.options():
            value = getattr(self, name)
            try:
                object.__setattr__(self, name, described.accept(value))
            except (ValueError, OverflowError):
                stage = type(self).__name__.lower()
                given = "but none is chosen" if value in ((), [], "") else f"not {value!r}"
                raise CosegError(
                    f"{described.label} ({stage}.{name}) must be {described.allowed}, {given}."
                ) from None
