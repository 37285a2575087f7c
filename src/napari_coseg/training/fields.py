"""Make up microscopy: fields of objects of many shapes, under many kinds of contrast and light."""

from collections.abc import Callable

import cv2
import numpy as np

from napari_coseg.arrays import Array, Floats, Ints

SIDE = 288
Rng = np.random.Generator


def generate(rng: Rng) -> tuple[Floats, Ints]:
    """Return a noiseless (SIDE, SIDE, 3) field of about 0..1, and its objects' labels."""
    render, shapes = _KINDS[rng.choice(len(_KINDS), p=_SHARES)]
    radius = float(np.exp(rng.uniform(np.log(2.5), np.log(32))))
    radius = max(radius, 6) if render is _phase_contrast else radius
    labels = _scatter(rng, shapes[rng.integers(len(shapes))], radius)
    image = render(rng, labels, _thickness(rng, labels, radius))
    image = np.dstack([image] * 3) if image.ndim == 2 else image
    return _blur(image, rng.uniform(0.3, 1) * (0.7 + radius / 20)), labels


def photograph(rng: Rng, image: Floats, labels: Ints) -> tuple[Floats, Ints]:
    """Put a field under uneven light, perhaps in a well, and add dirt and a camera's noise."""
    height, width = labels.shape
    y, x = np.mgrid[:height, :width].astype(np.float32) / SIDE
    middle = rng.uniform(-0.1, 1.1, 2).tolist()
    light = np.exp(-(rng.random() ** 2) * 1.5 * ((y - middle[0]) ** 2 + (x - middle[1]) ** 2))
    is_bright = np.median(image[::4, ::4]) > 0.35
    if is_bright and rng.random() < 0.3:
        power, reach = rng.uniform(2, 5), rng.uniform(0.4, 1.0)
        out = (np.abs(y - middle[0]) ** power + np.abs(x - middle[1]) ** power) ** (
            1 / power
        ) / reach
        wall = _blur((out < 1).astype(np.float32), rng.uniform(0.7, 4))
        light = wall * np.exp(-rng.uniform(0, 1.6) * out**2) + rng.uniform(0, 0.06)
        labels = labels * (wall > 0.6)
    dirt = np.zeros((height, width), np.float32)
    count = rng.integers(25) * (rng.random() < 0.4)
    dirt[rng.integers(height, size=count), rng.integers(width, size=count)] = rng.random(count)
    dirt = _blur(dirt, rng.uniform(0.5, 1.2)) * image.std() * (-10 if is_bright else 10)
    image = (image + dirt[..., None]) * light[..., None]
    signal = float(np.abs(image - _blur(image, 4))[labels > 0].mean()) if labels.any() else 0.02
    grain = rng.standard_normal((height, width, 1), np.float32)
    grain = _blur(grain, 0.7)[..., None] * 2 if rng.random() < 0.3 else grain
    noise = signal * np.exp(rng.uniform(np.log(0.03), np.log(1.2))) * (rng.random() > 0.05)
    return (
        image + noise * grain * np.sqrt(rng.uniform(-0.04, 0.5) + 0.045 + image.clip(0, 1))
    ).astype(np.float32), labels


# Shapes: each gives the (N, 2) outline of one object around the origin.


def _blob(rng: Rng, radius: float) -> Floats:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    waves = sum(
        rng.normal(0, 0.12 / k) * np.cos(k * angles + 7 * rng.random()) for k in (2, 3, 4, 5)
    )
    outline = np.column_stack([(1 + 0.8 * rng.random() ** 2) * np.cos(angles), np.sin(angles)])
    return radius * (1 + waves * rng.random())[:, None] * outline  # type: ignore[index]


def _tube(rng: Rng, radius: float, length: float, bend: float, taper: float) -> Floats:
    along = np.linspace(-1, 1, 24)
    heading = bend * rng.random() * np.sin(rng.uniform(1, 5) * along + 7 * rng.random())
    steps = np.column_stack([np.cos(heading), np.sin(heading)])
    middle = np.cumsum(steps, 0) * length * radius / len(along)
    side = steps[:, ::-1] * [-1, 1] * radius * ((1 - along**2) ** taper)[:, None]
    return np.vstack([middle + side, (middle - side)[::-1]]) - middle.mean(0)


def _worm(rng: Rng, radius: float) -> Floats:
    return _tube(rng, 1.5 + radius / 3, rng.uniform(14, 30), 1.8, rng.uniform(0.25, 0.5))


def _rod(rng: Rng, radius: float) -> Floats:
    return _tube(rng, 1.5 + radius / 2.5, rng.uniform(4, 9), 0.3, 0.15)


def _spread_cell(rng: Rng, radius: float) -> Floats:
    if rng.random() < 0.35:
        return _tube(rng, 0.6 * radius, rng.uniform(7, 16), 0.5, rng.uniform(1, 2.5))
    angles = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    reach = np.full(72, 0.7)
    for at in (0, np.pi + rng.normal(0, 0.4), *rng.uniform(0, 7, rng.integers(4))):
        away = np.abs((angles - at + np.pi) % (2 * np.pi) - np.pi)
        reach += rng.uniform(0.3, 2) * np.exp(-away / rng.uniform(0.08, 0.5))
    return radius * reach[:, None] * np.column_stack([np.cos(angles), 0.8 * np.sin(angles)])


def _scatter(rng: Rng, shape: Callable[[Rng, float], Floats], radius: float) -> Ints:
    """Place objects, some in clumps that touch. One field in sixteen is empty."""
    labels, wanted = np.zeros((SIDE, SIDE), np.int32), SIDE**2 * (0.01 + 0.5 * rng.random() ** 2)
    place, clumping = rng.uniform(0, SIDE, 2), rng.random() * 0.7
    for number in range(1, 300 if rng.random() > 1 / 16 else 0):
        turn = 7 * rng.random()
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        beside = place + 2.2 * radius * rotation[1]
        place = beside if rng.random() < clumping else rng.uniform(0, SIDE, 2)
        outline = shape(rng, radius * rng.lognormal(0, 0.18)) @ rotation + place
        drawn = np.zeros((SIDE, SIDE), np.uint8)
        cv2.fillPoly(drawn, [(outline * 8).astype(np.int32)], 1, shift=3)
        under = labels[inside := drawn.view(bool)]
        if np.count_nonzero(under) < 0.25 * len(under):
            labels[inside] = np.where(under, under, number)
            if (wanted := wanted - len(under)) < 0:
                break
    return labels


def interiors(labels: Ints, width: int = 3) -> Array:
    """Return the pixels whose surroundings all belong to the same object."""
    values, around = (
        labels.astype(np.float32),
        cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width,) * 2),
    )
    return (cv2.erode(values, around) == cv2.dilate(values, around)) & (labels > 0)


def _thickness(rng: Rng, labels: Ints, radius: float) -> Floats:
    """Return how much matter lies at each pixel: flat, domed or hollow, with a texture."""
    depth = cv2.distanceTransform(interiors(labels).view(np.uint8), cv2.DIST_L2, 3) + 1
    dome = np.minimum(depth / max(2.0, rng.uniform(0.1, 0.9) * radius), 1)
    rim = rng.uniform(1.2, 2.5) if rng.random() < 0.12 else min(1, rng.uniform(0.35, 1.3))
    each = rng.lognormal(0, rng.uniform(0.05, 0.45), labels.max() + 1).astype(np.float32)
    fine, coarse = rng.uniform(-0.12, 0.3, 2).clip(0)
    texture = np.exp(fine * _clouds(rng, 1.2) + coarse * _clouds(rng, 4))
    return (rim + (1 - rim) * np.sqrt(dome)) * each[labels] * texture * (labels > 0)


def _blur(image: Array, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma), np.float32)


def _clouds(rng: Rng, size: float) -> Floats:
    cells = rng.standard_normal((int(SIDE / size / 1.5) + 2,) * 2, np.float32)
    return np.asarray(cv2.resize(cells, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC), np.float32)


# Kinds of contrast: each turns labels and thickness into an image.


def _fluorescence(rng: Rng, _: Ints, thickness: Floats) -> Floats:
    haze = max(0, rng.uniform(-0.2, 0.5)) * _blur(thickness, rng.uniform(3, 9))
    image = 0.05 + 0.4 * (thickness + haze + 0.1 * rng.random() ** 3 * _clouds(rng, 40))
    return image[..., None] * rng.random(3) if rng.random() < 0.25 else image


def _brightfield(rng: Rng, _: Ints, thickness: Floats) -> Floats:
    return 0.85 * np.exp(-rng.uniform(0.2, 1.8) * thickness)


def _stain(rng: Rng, _: Ints, thickness: Floats) -> Floats:
    tissue = _blur(_clouds(rng, rng.uniform(8, 40)) > rng.normal(), 1.5) * (
        1 + 0.2 * _clouds(rng, 2)
    )
    density = thickness[..., None] * rng.uniform(0.4, 1.6, 3)
    return 0.92 * np.exp(-density - tissue[..., None] * rng.uniform(0, 0.3, 3))


def _pigment(rng: Rng, labels: Ints, thickness: Floats) -> Floats:
    """Opaque things of any colour on a ground of another: colonies, seeds, beads."""
    ground, colours = rng.uniform(0.05, 0.9, 3), rng.random((2, 3))
    if rng.random() < 0.5:
        ground, colours = ground[:1].repeat(3), colours[:1, :1].repeat(3, 1)
    colours = np.where(np.abs(colours - ground).max(1, keepdims=True) > 0.2, colours, ground < 0.5)
    own = colours[rng.integers(len(colours), size=labels.max() + 1)][labels]
    cover = (labels > 0) * thickness ** (rng.random() ** 2)
    rough = 1 + 0.06 * rng.random() ** 2 * _clouds(rng, rng.uniform(1.2, 6))
    return (ground + (own - ground) * cover[..., None]) * rough[..., None]


def _phase_contrast(rng: Rng, labels: Ints, thickness: Floats) -> Floats:
    """Thin cells show only as a dark rim, a halo and a grain; rounded ones shine."""
    body = _blur(thickness, rng.uniform(2, 7)) ** 2
    flat = (rng.uniform(0.1, 0.7) + rng.uniform(0.1, 0.5) * _clouds(rng, 14)).clip(0.05, None)
    grain = rng.uniform(0.05, 0.3) * _clouds(rng, 1.3) * (0.25 + body)
    phase = (thickness * flat + rng.uniform(0.2, 1.2) * body + grain) * (labels > 0)
    relief = _blur(phase, rng.uniform(2, 7)) - phase
    relief += np.maximum(relief, 0) ** 2 * rng.uniform(0, 5) - rng.uniform(0, 0.15) * phase
    shining = (rng.random(labels.max() + 1) < 0.1 * rng.random())[labels] & (labels > 0)
    relief += 1.5 * (_blur(shining, 1) - rng.uniform(0.4, 1) * _blur(shining, 4) ** 3)
    return 0.5 + 0.25 * np.tanh(relief) + 0.004 * _clouds(rng, 25)


def _relief(rng: Rng, _: Ints, thickness: Floats) -> Floats:
    """Differential interference contrast, or transparent objects a little out of focus."""
    smooth, turn = _blur(thickness, rng.uniform(0.8, 2)), 7 * rng.random()
    down, across = np.gradient(smooth)
    if rng.random() < 0.5:
        return 0.55 + 0.6 * (np.cos(turn) * down + np.sin(turn) * across)
    rings = rng.choice([-1, 1]) * (smooth - _blur(smooth, 2))
    return 0.55 + 0.7 * rings - rng.uniform(0, 0.6) * np.hypot(down, across)


_KINDS = [
    (_fluorescence, (_blob, _blob, _rod, _spread_cell, _worm)),
    (_brightfield, (_blob, _rod, _worm, _worm)),
    (_pigment, (_blob, _blob, _blob, _rod)),
    (_stain, (_blob, _blob, _rod)),
    (_phase_contrast, (_spread_cell, _spread_cell, _spread_cell, _spread_cell, _blob, _rod)),
    (_relief, (_blob, _spread_cell, _rod, _worm)),
]
_SHARES = [0.24, 0.2, 0.15, 0.05, 0.27, 0.09]
