"""What real frames suffer: uneven light, field stops, debris, lettering, blur and noise."""

import string

import cv2
import numpy as np

from napari_coseg.arrays import Floats, Ints, resize
from napari_coseg.images.intensity import grey_of
from napari_coseg.training.data.field_targets import typical_width
from napari_coseg.training.data.textures import SIDE, Rng, blur, clouds, log_uniform

Scene = tuple[Floats, Ints]
"""A (SIDE, SIDE, 3) image of about 0..1, and its objects' labels."""
_Y, _X = np.mgrid[:SIDE, :SIDE].astype(np.float32) / SIDE
_LETTERS = list(string.ascii_letters + 3 * string.digits + 10 * " " + ".:=_")


def blemish(rng: Rng, image: Floats, labels: Ints, *, is_real: bool) -> Scene:
    """Return a scene with some blemishes. A real one has its own noise, so it gets less."""
    signal = _signal(image, labels)
    if rng.random() < (0.15 if is_real else 0.55):
        image = _mottle(rng, image, signal)
    if rng.random() < 0.3:
        image = _dust(rng, image, signal)
    if rng.random() < 0.15:
        image = _debris(rng, image, labels)
    if rng.random() < 0.5:
        image = _uneven_light(rng, image)
    if rng.random() < 0.2:
        image, labels = _field_stop(rng, image, labels)
    if rng.random() < 0.15:
        image = blur(image, rng.uniform(0.6, 1.6))
    if rng.random() < (0.4 if is_real else 0.9):
        image = _noise(rng, image, signal)
    if rng.random() < 0.1:
        image, labels = _lettering(rng, image, labels)
    if rng.random() < 0.18:
        image = _compressed(rng, image)
    return image.astype(np.float32), labels


def _signal(image: Floats, labels: Ints) -> float:
    """Return by how much the objects stand out."""
    if not labels.any():
        return 0.03
    grey = grey_of(image)
    return float(np.abs(grey - blur(grey, 20))[labels > 0].mean()) + 1e-4


def _mottle(rng: Rng, image: Floats, signal: float) -> Floats:
    """Add the faint clouds of a medium, a coverslip or a camera, at several sizes."""
    pattern = sum(rng.random() * clouds(rng, log_uniform(rng, 2, 60)) for _ in range(3))
    return image + (signal * log_uniform(rng, 0.015, 0.25) * np.asarray(pattern))[..., None]


def _dust(rng: Rng, image: Floats, signal: float) -> Floats:
    """Add specks much smaller than any object, some with diffraction rings."""
    count = int(log_uniform(rng, 2, 60))
    specks = np.zeros((SIDE, SIDE), np.float32)
    specks[tuple(rng.integers(SIDE, size=(2, count)))] = rng.random(count) ** 2
    size = rng.uniform(0.5, 1.3)
    specks = blur(specks, size) - rng.choice([0, 1]) * blur(specks, 2 * size)
    sign = -1 if np.median(image[::4, ::4]) > 0.3 else 1
    return image + (sign * 25 * size**2 * signal * specks)[..., None]


def _debris(rng: Rng, image: Floats, labels: Ints) -> Floats:
    """Add a few smears out of focus, far brighter than any object, or dark."""
    size = log_uniform(rng, 3, 22)
    smears = np.zeros((SIDE, SIDE), np.float32)
    for x, y in rng.integers(SIDE, size=(rng.integers(1, 4), 2)).tolist():
        if not labels[y, x]:
            axes = [round(size * rng.uniform(0.6, 1.4)) for _ in "xy"]
            cv2.ellipse(smears, (x, y), axes, rng.uniform(0, 180), 0, 360, 1, -1)
    smears = blur(smears, size * rng.uniform(0.3, 0.8))[..., None]
    if rng.random() < 0.25:
        return image * (1 - rng.uniform(0.2, 0.8) * smears)
    span = float(np.ptp(np.quantile(image[::4, ::4], [0.01, 0.99])))
    return image + log_uniform(rng, 1.5, 12) * span * smears


def _uneven_light(rng: Rng, image: Floats) -> Floats:
    down, across = rng.uniform(-0.3, 1.3, 2).tolist()
    fall = 1.2 * rng.random() ** 2 * ((_Y - down) ** 2 + (_X - across) ** 2)
    return image * np.exp(0.1 * rng.random() ** 2 * clouds(rng, 60) - fall)[..., None]


def _field_stop(rng: Rng, image: Floats, labels: Ints) -> Scene:
    """Black out all but a round or squarish opening: a diaphragm, a well or a dish."""
    least_reach = min(0.35, max(0.12, 3 * typical_width(labels) / SIDE)) if labels.any() else 0.35
    reach, power = log_uniform(rng, least_reach, 1.3), rng.choice([2, 2, 3, 5]).item()
    turn, shift = 7 * rng.random(), max(0, reach - 0.5) + rng.uniform(0, 0.25)
    down, across = 0.5 + shift * float(np.sin(turn)), 0.5 + shift * float(np.cos(turn))
    radius = (np.abs(_Y - down) ** power + np.abs(_X - across) ** power) ** (1 / power) / reach
    opening = blur(radius < 1, log_uniform(rng, 0.6, 5))
    light = opening * np.exp(-1.5 * rng.random() * radius**2) + rng.uniform(0, 0.06)
    if rng.random() < 0.2:  # The glint of a dish's wall.
        light += rng.uniform(-0.5, 1) * np.exp(-(((radius - 1) * reach * 60) ** 2))
    return image * light[..., None], labels * (opening > 0.55)


def _noise(rng: Rng, image: Floats, signal: float) -> Floats:
    channels = 3 if rng.random() < 0.2 and image.std(2).max() > 0.01 else 1
    grain = rng.standard_normal((SIDE, SIDE, channels), np.float32)
    if rng.random() < 0.4:  # Magnified, smoothed by the camera, or the grain of a medium.
        size = log_uniform(rng, 0.5, 2.5)
        grain = 0.3 * grain + 2.2 * size**0.7 * blur(grain, size).reshape(grain.shape)
    relative = image.clip(0) / max(float(np.abs(image).mean()), 1e-3)
    shot_share = 0.7 * rng.random()
    deviation = np.sqrt(1 - shot_share + shot_share * relative.clip(0, 8))
    return image + signal * log_uniform(rng, 0.02, 0.9) * deviation * grain


def _lettering(rng: Rng, image: Floats, labels: Ints) -> Scene:
    """Write a caption and a scale bar, on a strip along an edge or on the image itself."""
    height = int(log_uniform(rng, 10, 70))
    top = SIDE - height
    ink, paper = (float(image.max()), 0.0) if rng.random() < 0.75 else (0.0, float(image.max()))
    marks = np.zeros((SIDE, SIDE), np.uint8)
    size = height / rng.uniform(35, 75)
    corner = int(rng.integers(-30, 90)), top + height * 2 // 3
    text, font = "".join(rng.choice(_LETTERS, rng.integers(4, 30))), int(rng.integers(5))
    cv2.putText(marks, text, corner, font, size, 255, int(rng.integers(1, 3) + size), cv2.LINE_AA)
    left = int(rng.integers(SIDE))
    marks[top + 2 : top + 3 + height // 10, left : left + int(rng.integers(90))] = 255
    image, labels = image.copy(), labels * (marks < 128)
    if rng.random() < 0.7:
        image[top:], labels[top:] = paper, 0
    return image + (ink - image) * (marks / np.float32(255))[..., None], labels


def _compressed(rng: Rng, image: Floats) -> Floats:
    """Save as an 8-bit JPEG, with the brightest parts clipped, and perhaps magnify that."""
    if rng.random() < 0.3:
        image = resize(image.astype(np.float32), (SIDE * 2 // 3,) * 2)
    peak = max(float(np.quantile(image[::2, ::2], rng.uniform(0.97, 1))), 1e-3)
    stored = (image * (255 / peak / rng.uniform(1, 2))).clip(0, 255).round().astype(np.uint8)
    _, encoded = cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98))])
    decoded = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.float32)
    return resize(decoded / 255, (SIDE, SIDE))
