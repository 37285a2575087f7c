"""Video, through PyAV: every frame once, in order, upright, and with its own time."""

from bisect import bisect_right
from pathlib import Path
from typing import Any

import av
import numpy as np
from cachetools import LRUCache

from napari_coseg.arrays import Array
from napari_coseg.images.volume import Volume
from napari_coseg.io.formats.lazy import Handle, by_frames

_RECENT_FRAMES = 8
"""Threads ask for neighbouring frames out of turn, and to go back is to decode from a keyframe."""


def open_video(path: Path) -> list[Volume]:
    """Open a video's frames."""
    handle = Handle(_Video, path)
    times, first = handle.use(lambda video: (video.seconds, video.frame(0)))
    data = by_frames(
        [len(times)], first.shape, np.uint8, lambda at: handle.use(lambda v: v.frame(*at))
    )
    interval = times[-1] / (len(times) - 1) if len(times) > 1 else 0
    steps = {"T": interval} if interval else {}
    return [Volume(data, "TYXS", path.name, path, steps=steps, times=times)]


class _Video:
    """Decodes forward from the last frame, or from the keyframe before the one asked for."""

    def __init__(self, path: Path) -> None:
        self._file = av.open(str(path))
        self._stream = self._file.streams.video[0]
        packets = [
            (packet.dts if packet.pts is None else packet.pts, packet.is_keyframe)
            for packet in self._file.demux(self._stream)
            if packet.size and not packet.is_discard
        ]
        self._ticks = sorted(tick or 0 for tick, _ in packets)
        self._keys = sorted(tick or 0 for tick, is_key in packets if is_key)
        # AVI stores no time for a frame that is shown out of order, so those must be counted.
        self._counts = self._file.format.name == "avi" and self._stream.codec_context.has_b_frames
        self._frames: Any = None
        self._recent: LRUCache[int, Any] = LRUCache(_RECENT_FRAMES)
        self._next = len(self._ticks)
        tick = self._stream.time_base or 0
        self.seconds = tuple(float((one - self._ticks[0]) * tick) for one in self._ticks)

    def frame(self, index: int) -> Array:
        """Return one upright RGB frame."""
        if index not in self._recent:
            self._decode_up_to(index)
        return _upright(self._recent[index])

    def _decode_up_to(self, index: int) -> None:
        wanted = self._ticks[index]
        key = 0 if self._counts else self._keys[max(0, bisect_right(self._keys, wanted) - 1)]
        position, self._next = self._next, len(self._ticks)  # After an error, start afresh.
        if position > index or self._ticks[position] < key:
            self._file.seek(key, stream=self._stream)
            self._frames, position = self._file.decode(self._stream), 0
        for count, frame in enumerate(self._frames, position):
            number = count if self._counts else bisect_right(self._ticks, frame.pts) - 1
            self._recent.setdefault(min(number, index), frame)
            if number >= index:
                self._next = index + 1
                return
        raise EOFError("the video ends before this frame")


def _upright(frame: Any) -> Array:
    """Turn and mirror a frame by the matrix that players apply to it."""
    pixels = frame.to_ndarray(format="rgb24")
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    x_to_x, x_to_y, _, y_to_x, y_to_y = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(x_to_y) > abs(x_to_x):
        pixels, x_to_x, y_to_y = pixels.swapaxes(0, 1), y_to_x, x_to_y
    return pixels[:: -1 if y_to_y < 0 else 1, :: -1 if x_to_x < 0 else 1]
