"""Lengths and times, under the names that microscopes and their files give them."""

from collections.abc import Mapping

IN_METRES = {"nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0}
"""The units in which lengths are given, in metres."""
_INSTEAD = {1e-10: "nm", 0.0254: "mm"}
"""Ångströms and inches are given in another."""
_SPELLINGS = {"å": "angstrom", r"\u00c5": "angstrom", r"\u00b5": "u"}
"""ImageJ writes what is not ASCII as escapes."""


def calibrate(given: Mapping[str, tuple[float | None, str]]) -> tuple[dict[str, float], str]:
    """Return each axis's step, and the unit of those in space, from {axis: (step, its unit)}.

    Space takes the unit of X, and time is in seconds. A step in an unknown unit is left out.
    """
    across = _size(given.get("X", (None, ""))[1], "metre")
    known = {size: name for name, size in IN_METRES.items()} | _INSTEAD
    unit = known.get(across, "µm")
    if unit == "m":  # Some makers store every length in metres.
        unit = "µm" if (given["X"][0] or 0) < 1e-3 else unit
    steps = {}
    for axis, (step, name) in given.items():
        size = 0.0
        if step and axis == "T":
            size = _size(name, "second")
        elif step and axis in "ZYX" and across:
            size = _size(name, "metre") / IN_METRES[unit]
        if step and size:
            steps[axis] = abs(float(step)) * round(size, 12)
    return steps, unit if "X" in steps else ""


def _size(unit: str, base: str) -> float:
    """Return a unit's size in a base unit, or 0 if it is unknown or measures something else."""
    name = unit.strip().lower()
    for written, meant in _SPELLINGS.items():
        name = name.replace(written, meant)
    if not name.isalpha():  # pint would evaluate it as an expression.
        return 0.0
    import pint  # It takes a third of a second, which files without calibration are spared.

    try:
        size = pint.get_application_registry().Quantity(1, name).m_as(base)
    except (pint.PintError, ValueError):
        return 0.0
    return float(f"{size:.12g}")
