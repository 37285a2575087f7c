"""Where a generated field's objects lie: scattered, in colonies, or as a confluent sheet."""

from collections.abc import Callable

import cv2
import numpy as np

from napari_coseg.arrays import Floats, Ints
from napari_coseg.training.data.textures import SIDE, Rng, clouds, log_uniform

Outline = Callable[[Rng, float, float], Floats]
"""Maps a radius, and a style in 0..1 that a field's objects share, to an (N, 2) outline."""
Layout = Callable[[Rng, float], Ints]
"""Maps a radius to (SIDE, SIDE) labels."""
_MOST_OBJECTS = 450
_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_ALONG = -np.cos(np.linspace(0, np.pi, 28))


def _blob(rng: Rng, radius: float, style: float) -> Floats:
    orders = np.arange(2, 7)[:, None]
    phases = orders * _ANGLES + rng.uniform(0, 7, (5, 1))
    waves = (rng.normal(0, 0.25 * style, (5, 1)) / orders * np.cos(phases)).sum(0)
    stretch = 1 + 1.5 * style * rng.random() ** 1.5
    return radius * (1 + waves)[:, None] * _CIRCLE * [stretch, 1]


def _grain(rng: Rng, radius: float, style: float) -> Floats:
    corners = 4 + int(5 * style)
    angles = (np.arange(corners) + rng.normal(0, 0.17, corners)) * 2 * np.pi / corners
    return 1.15 * radius * np.column_stack([rng.uniform(1, 1.6) * np.cos(angles), np.sin(angles)])


def _tube(rng: Rng, half_widths: Floats, length: float, bend: float) -> Floats:
    heading = bend * rng.random() * np.sin(rng.uniform(1, 5) * _ALONG + 7 * rng.random())
    steps = np.column_stack([np.cos(heading), np.sin(heading)])
    middle = np.cumsum(steps * np.diff(_ALONG, prepend=-1)[:, None], 0) * length / 2
    side = steps[:, ::-1] * [-1, 1] * half_widths[:, None]
    return np.vstack([middle + side, (middle - side)[::-1]]) - middle.mean(0)


def _worm(rng: Rng, radius: float, style: float) -> Floats:
    half_widths = radius * (1 - _ALONG**2) ** rng.uniform(0.25, 0.5)
    return _tube(rng, half_widths, radius * rng.uniform(14, 30), 0.4 + 1.6 * style)


def _rod(rng: Rng, radius: float, style: float) -> Floats:
    length = radius * (4 + 6 * style) * rng.uniform(0.7, 1.35)
    into_cap = (np.abs(_ALONG) * length / 2 - (length / 2 - radius)).clip(0, radius)
    return _tube(rng, np.sqrt(np.abs(radius**2 - into_cap**2)), length, 0.3 * style)


def _spread_cell(rng: Rng, radius: float, style: float) -> Floats:
    if rng.random() < 0.12:  # Rounded up to divide.
        return _blob(rng, 0.7 * radius, 0.2)
    if rng.random() < 0.6 * style:
        half_widths = radius * (0.08 + 0.8 * (1 - _ALONG**2) ** rng.uniform(1, 4))
        return _tube(rng, half_widths, radius * rng.uniform(5, 13), 0.5)
    reach = np.full(len(_ANGLES), 0.8)
    for direction in (0, np.pi + rng.normal(0, 0.5), *rng.uniform(0, 7, rng.integers(5))):
        away = np.abs((_ANGLES - direction + np.pi) % (2 * np.pi) - np.pi)
        reach += rng.uniform(0.2, 0.9 + 1.3 * style) * np.exp(-away / rng.uniform(0.08, 0.5))
    reach *= 1 + rng.normal(0, 0.03, len(reach))
    return radius * reach[:, None] * _CIRCLE * [1, 0.85]


def _branched_cell(rng: Rng, radius: float, style: float) -> Floats:
    """A small body with a few long, thin and bent processes, as of a neuron or a fibroblast."""
    count = int(rng.integers(2, int(4 + 3 * style)))
    directions = (np.arange(count) + rng.normal(0, 0.15, count)) * 2 * np.pi / count
    along = np.linspace(0, 1, 12)
    sides = []
    for direction in directions:
        length = radius * rng.uniform(1.5, 5 + 7 * style)
        heading = direction + rng.normal(0, 0.5) * along + 0.15 * np.sin(9 * rng.random() * along)
        steps = np.column_stack([np.cos(heading), np.sin(heading)])
        middle = 0.6 * radius * steps[0] + np.cumsum(steps, 0) * length / len(along)
        tip = max(0.7, radius * rng.uniform(0.05, 0.3))
        half_widths = tip + 0.6 * radius * np.exp(-along * length / radius / rng.uniform(0.4, 2))
        across = steps[:, ::-1] * [-1, 1] * half_widths[:, None]
        sides += [middle - across, (middle + across)[::-1]]
    return np.vstack(sides)


def _place(labels: Ints, outline: Floats, number: int, tolerance: float) -> int:
    """Draw an object behind the others, unless they hide too much of it. Return its new pixels."""
    left, top = np.maximum(outline.min(0).astype(int), 0)
    right, bottom = np.maximum(outline.max(0).astype(int) + 2, 0)
    window = labels[top:bottom, left:right]
    if not window.size:
        return 0
    drawn = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(drawn, [((outline - [left, top]) * 8).astype(np.int32)], 1, shift=3)
    free = drawn.view(bool) & (window == 0)
    added = int(np.count_nonzero(free))
    if added < (1 - tolerance) * np.count_nonzero(drawn):
        return 0
    window[free] = number
    return added


def _turned(outline: Floats, turn: float) -> Floats:
    cosine, sine = np.cos(turn), np.sin(turn)
    return outline @ np.array([[cosine, sine], [-sine, cosine]])


def _scattered(shape: Outline, most_spread: float) -> Layout:
    """Return a layout of objects, some of them in clumps that touch."""

    def layout(rng: Rng, radius: float) -> Ints:
        labels = np.zeros((SIDE, SIDE), np.int32)
        room = SIDE**2 * log_uniform(rng, 0.025, 0.7)
        style, clumping = rng.random(), 0.8 * rng.random()
        spread = rng.uniform(0.05, most_spread)
        place = rng.uniform(0, SIDE, 2)
        for number in range(1, min(_MOST_OBJECTS, 8 + int(SIDE**2 / radius**2 / 2))):
            turn = 7 * rng.random()
            beside = place + 2.1 * radius * np.array([-np.sin(turn), np.cos(turn)])
            place = beside if rng.random() < clumping else rng.uniform(0, SIDE, 2)
            outline = shape(rng, max(1.2, radius * rng.lognormal(-(spread**2), spread)), style)
            room -= _place(labels, _turned(outline, turn) + place, number, 0.25)
            if room < 0:
                break
        return labels

    return layout


def rod_colony(rng: Rng, radius: float) -> Ints:
    """Return rods that lie side by side and end to end, as growing bacteria do."""
    labels = np.zeros((SIDE, SIDE), np.int32)
    headings = rng.uniform(0, 7) + rng.uniform(0.3, 1) * clouds(rng, 14 * radius)
    style = rng.random()
    placed = [rng.uniform(40, SIDE - 40, 2)]
    for number in range(1, int(rng.integers(60, _MOST_OBJECTS))):
        parent = placed[-1 - int(rng.integers(min(len(placed), 25)))]
        turn = headings[tuple(parent.astype(int).clip(0, SIDE - 1))] + rng.normal(0, 0.08)
        sign = rng.choice([-1, 1])
        beside = [rng.normal(0, 2 * radius), 1.95 * radius * sign]
        ahead = [radius * (4 + 6 * style) * sign, rng.normal(0, 0.5 * radius)]
        place = parent + _turned(np.array(beside if rng.random() < 0.7 else ahead), turn)
        if _place(labels, _turned(_rod(rng, radius, style), turn) + place, number, 0.17):
            placed.append(place)
    return labels


def sheet(rng: Rng, radius: float) -> Ints:
    """Return cells that press against each other, in islands or over the whole field."""
    spacing = 2.2 * radius
    stretch = 1 + 1.2 * rng.random() ** 2
    rows, columns = np.mgrid[0 : SIDE : 0.9 * spacing, 0 : SIDE : spacing * stretch]
    columns[::2] += spacing * stretch / 2
    points = np.stack([rows.ravel(), columns.ravel()])
    points += rng.normal(0, rng.uniform(0.1, 0.3) * spacing, points.shape)
    y, x = points.astype(int).clip(0, SIDE - 1)
    seeds = np.ones((SIDE, SIDE), np.uint8)
    seeds[y, x] = 0
    distance, seed_numbers = cv2.distanceTransformWithLabels(
        seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    nearest = seed_numbers.astype(np.int32)
    is_present = np.zeros(nearest.max() + 1, bool)
    is_present[nearest[y, x]] = clouds(rng, 2 * spacing)[y, x] > rng.uniform(-1.5, 0.7)
    reach = radius * stretch * rng.uniform(1.05, 1.9)
    labels = (nearest * (is_present[nearest] & (distance < reach))).astype(np.float32)
    grid = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    bend = rng.uniform(0.03, 0.28) * radius
    down, across = (axis + bend * clouds(rng, 0.9 * radius) for axis in grid)
    bent = cv2.remap(labels, across, down, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return bent.astype(np.int32)


def centred(rng: Rng, radius: float) -> Ints:
    """Return one object near the middle."""
    labels = np.zeros((SIDE, SIDE), np.int32)
    outline = _turned(_blob(rng, radius, 0.35 * rng.random()), 7 * rng.random())
    _place(labels, outline + rng.normal(SIDE / 2, SIDE / 25, 2), 1, 0)
    return labels


nuclei = _scattered(_blob, 0.25)
drops = _scattered(_blob, 0.9)
grains = _scattered(_grain, 0.6)
rods = _scattered(_rod, 0.12)
worms = _scattered(_worm, 0.12)
spread_cells = _scattered(_spread_cell, 0.4)
branched_cells = _scattered(_branched_cell, 0.4)
