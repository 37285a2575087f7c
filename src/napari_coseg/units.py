"""Lengths and times, under the names that microscopes and their files give them."""

from collections.abc import Mapping

_METRES = {
    1e-10: ("å", "angstrom", r"\u00c5"),
    1e-9: ("nm", "nanometer", "nanometre"),
    1e-6: ("µm", "μm", "um", "micron", "micrometer", "micrometre", r"\u00b5m"),
    1e-3: ("mm", "millimeter", "millimetre"),
    1e-2: ("cm", "centimeter", "centimetre"),
    0.0254: ("in", "inch", "inches"),
    1.0: ("m", "meter", "metre"),
}
_SECONDS = {
    1e-9: ("ns", "nanosecond"),
    1e-6: ("µs", "μs", "us", "usec", "microsecond", r"\u00b5s"),
    1e-3: ("ms", "msec", "millisecond"),
    1.0: ("s", "sec", "second"),
    60.0: ("min", "minute"),
    3600.0: ("h", "hr", "hour"),
    86400.0: ("d", "day"),
}
_REPORTED = {1e-10: 1e-9, 0.0254: 1e-3}
"""Lengths in these units are given in another."""


def calibrate(given: Mapping[str, tuple[float | None, str]]) -> tuple[dict[str, float], str]:
    """Return each axis's step, and the unit of those in space, from {axis: (step, its unit)}.

    Space takes the unit of X, and time is in seconds. A step in an unknown unit is left out.
    """
    base = _size(given.get("X", (0, ""))[1], _METRES)
    base = _REPORTED.get(base, base)
    steps = {}
    for axis, (step, unit) in given.items():
        size = _size(unit, _SECONDS) if axis == "T" else base and _size(unit, _METRES) / base
        if step and size and axis in "TZYX":
            steps[axis] = abs(float(step)) * round(size, 12)
    return steps, _METRES[base][0] if "X" in steps else ""


def _size(unit: str, table: Mapping[float, tuple[str, ...]]) -> float:
    name = unit.strip().lower()
    spellings = {name, name.removesuffix("s") if len(name) > 2 else name}
    return next((size for size, names in table.items() if spellings & set(names)), 0.0)
