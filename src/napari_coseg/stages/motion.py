"""In a video whose camera follows a subject, tell the subject from things in the scenery.

A parked scooter is as salient and as common as the one that drives past it, but it moves as the
background does. Each frame is compared with the most similar other one, so no order is needed.
Frames in which the two lie apart give examples of each, which then serve for every frame.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from napari_coseg.arrays import Array, Bools, Bytes, Floats, Shape, resize, shape_of, shrunk

_PIXELS = 30_000
_SAME_SCENE = 0.18
"""The least peak of two frames' phase correlation."""
_FEW = 4
"""More things than this are a herd or a field of cells, which has no one subject."""
_STILL = 1.2
"""Pixels, at that size, by which the background may stray from one homography."""


class MotionExamples(NamedTuple):
    """(N, channels) descriptors of patches."""

    subject: Floats
    scenery: Floats


def learn(
    frames: Sequence[Bytes], describe: Callable[[int], tuple[Floats, Floats]]
) -> MotionExamples | None:
    """Return what moves and what does not, if the images are such a video and hold both.

    `describe` gives a frame's (Y, X) probability and its (y, x, channels) descriptors of length 1.
    """
    greys = [_thumbnail(frame) for frame in frames]
    pairs = {n: other for n in range(len(greys)) if (other := _nearest(greys, n)) is not None}
    enough = max(2, len(frames) / 4)
    subject, scenery, followed = [], [], []
    for number, other in pairs.items() if len(pairs) >= len(frames) / 2 else ():
        probability, descriptors = describe(number)
        small = resize(probability, shape_of(greys[number]))
        if (measured := _measure(greys[number], other, small > 0.5)) is not None:
            own, still = measured[0], _still_things(small, measured[0])
            moving, rest = (
                resize(small * part, shape_of(descriptors)) for part in (own > 2 * _STILL, still)
            )
            subject.append(descriptors[(moving > 0.4) & (rest < 0.1)])
            scenery.append(descriptors[rest > 0.5])
            followed.append(measured[1])
    if len(followed) < enough or np.mean(followed) < 0.4:
        return None
    examples = MotionExamples(np.concatenate(subject), np.concatenate(scenery))
    return examples if all(map(len, examples)) else None


def gate(descriptors: Floats, examples: MotionExamples, shape: Shape) -> Floats:
    """Return a map that is 0 where patches are much like the scenery, and less like the subject."""
    patches = descriptors.reshape(-1, descriptors.shape[2])
    subject, scenery = ((patches @ known.T).max(1) for known in examples)
    margin = (np.maximum(subject, 0.6) - scenery).reshape(shape_of(descriptors))
    return 0.5 + 0.5 * np.tanh(15 * resize(margin, shape))


def _thumbnail(image: Bytes) -> Bytes:
    grey = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)
    return resize(grey, shrunk(shape_of(image), _PIXELS))


def _nearest(greys: Sequence[Bytes], number: int) -> Bytes | None:
    """Return the frame that a shift of the camera brings closest to one of them, if any does."""
    frame = greys[number]
    others = [other for other in greys if other is not frame and other.shape == frame.shape]
    if not others or min(frame.shape) < 48:
        return None
    closest = sorted(others, key=lambda other: cv2.norm(frame, other, cv2.NORM_L1))[:2]
    peak, other = max(((_shift(frame, other)[1], other) for other in closest), key=lambda x: x[0])
    return other if peak > _SAME_SCENE else None


def _shift(frame: Bytes, other: Bytes) -> tuple[Sequence[float], float]:
    window = cv2.createHanningWindow(frame.shape[::-1], cv2.CV_32F)
    return cv2.phaseCorrelate(frame.astype(np.float32), other.astype(np.float32), window)


def _measure(frame: Bytes, other: Bytes, inside: Bools) -> tuple[Floats, bool] | None:
    """Return how far each pixel moves against the background, and whether the camera follows.

    None if the two do not show one background.
    """
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(0)
    flow = finder.calc(
        frame, other, np.full((*frame.shape, 2), _shift(frame, other)[0], np.float32)
    )
    places = np.ascontiguousarray(np.indices(frame.shape, np.float32)[::-1].transpose(1, 2, 0))
    reached = places + flow
    detail, theirs = _detail(frame), _detail(cv2.remap(other, reached, None, cv2.INTER_LINEAR))  # type: ignore[call-overload]
    textured = (cv2.blur(np.abs(detail), (5, 5)) > 3) & ~inside
    start, end = places[textured][::11], reached[textured][::11]
    if len(start) < 50 or _correlation(detail[textured], theirs[textured]) < 0.6:
        return None
    homography, fits = cv2.findHomography(start, end, cv2.RANSAC, _STILL, maxIters=200)
    if homography is None or fits.mean() < 0.5:
        return None
    camera = cv2.perspectiveTransform(places, homography) - places
    own = np.linalg.norm(flow - camera, axis=2)
    moving = inside & (own > 2 * _STILL)
    in_frame, of_camera = (np.linalg.norm(x[moving], axis=1).sum() for x in (flow, camera))
    pans = of_camera > 2 * np.count_nonzero(moving)
    _, _, things, _ = cv2.connectedComponentsWithStats(inside.view(np.uint8))
    is_crowd = np.count_nonzero(things[1:, cv2.CC_STAT_AREA] > 10) > _FEW
    return own, bool(in_frame < of_camera and pans and not is_crowd)


def _still_things(probability: Floats, own: Floats) -> Bools:
    """Return where things stand still beside one that moves as a whole, unlike a waving arm."""
    sure = cv2.morphologyEx(
        (probability > 0.9).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)
    )
    count, things = cv2.connectedComponents(sure)
    areas = np.bincount(things.ravel(), minlength=count)
    moves = np.bincount(things.ravel(), (own > 1.5 * _STILL).ravel(), count) / areas.clip(1)
    moves[0] = 0
    if not ((moves > 0.6) & (areas > 40)).any():
        return np.zeros(own.shape, bool)
    kept = moves[things] > 0.3
    away = _distance_to(kept)
    return _distance_to((things > 0) & ~kept | (own < _STILL) & (away > 8)) <= away


def _distance_to(seeds: Bools) -> Array:
    return cv2.distanceTransform((~seeds).view(np.uint8), cv2.DIST_L2, 3)


def _detail(grey: Array) -> Floats:
    values = grey.astype(np.float32)
    return values - cv2.blur(values, (7, 7))


def _correlation(a: Floats, b: Floats) -> float:
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-6))
