"""A group's objects: split, joined across Z and T, edited by the user, filtered and measured."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from napari_coseg import stages
from napari_coseg.arrays import Ints, Packed, resize
from napari_coseg.document.annotations import Maps
from napari_coseg.document.objects import Objects
from napari_coseg.errors import CosegError
from napari_coseg.images.group import Frames, ImageGroup, in_channels, sequences
from napari_coseg.pipeline import keys, measuring, mending, results, splitting
from napari_coseg.pipeline.context import Context, group_step
from napari_coseg.settings import Settings


def find(context: Context, masks: Maps, split: Maps | None = None) -> Objects:
    """Return the objects of these images' masks, which are at the images' own sizes.

    `split` holds the `splitting.split` of any masks for which that is at hand.
    """
    parts = []
    everything = sequences(context.group, masks)
    for done, frames in enumerate(everything):
        if len(everything) > 1:
            context.progress("Measuring the objects", done, len(everything))
        parts.append(_remembered(context, frames, masks, split or {}))
    return Objects.joined(parts)


def labels_of(context: Context, masks: Maps) -> dict[int, Packed]:
    """Return only the label images of `find`."""
    labels: dict[int, Packed] = {}
    for frames in sequences(context.group, masks):
        labels |= _filtered(context, frames, _unfiltered(context, frames, masks, {}))
    return labels


def _remembered(context: Context, frames: Frames, masks: Maps, split: Maps) -> Objects:
    def compute() -> Objects:
        unfiltered = _unfiltered(context, frames, masks, split)
        labels = _filtered(context, frames, unfiltered)
        return replace(measuring.measure(context, frames, masks, labels), unfiltered=unfiltered)

    indices = list(_indices(frames))
    first = context.group[indices[0]]
    key = keys.hashed(
        [(i, masks[i], context.annotations_of(i).objects) for i in indices],
        [context.image_key("refine", index) for index in indices],
        context.settings.objects,
        context.class_names,
        first.name,
        first.volume and (first.volume.axes, first.volume.steps, first.volume.unit),
    )
    # The images' keys do not cover the channels that are only measured, or that give the seeds.
    other_channels = first.volume if first.volume and first.volume.channels else None
    return context.memo.get((key, other_channels), compute)


def _unfiltered(context: Context, frames: Frames, masks: Maps, split: Maps) -> dict[int, Packed]:
    """Return the labels of one sequence. Objects that the user has made keep their numbers."""
    own = {index: _own_objects(context, index) for index in _indices(frames)}
    given = {index: labels for index, labels in own.items() if labels}
    if not given:
        return _automatic(context, frames, masks, split)
    labels, highest, is_covered = {}, 0, len(given) == len(own)
    for index, packed in given.items():
        edited, inside = packed.unpack(), masks[index].unpack() > 0
        highest = max(highest, int(edited.max()))
        is_covered = is_covered and bool(edited[inside].all())
        labels[index] = Packed.of((edited * inside).astype(np.uint32))
    if is_covered:
        return labels
    names: dict[int, int] = {}
    for index, packed in _automatic(context, frames, masks, split).items():
        new = packed.unpack()
        kept = np.zeros_like(new)
        if index in given:
            kept, new = stages.object_edits.reconcile(given[index].unpack(), new)
        for label in stages.instances.areas(new):
            names.setdefault(label, highest + len(names) + 1)
        labels[index] = Packed.of(kept + stages.instances.relabel(new, names))
    return labels


def _own_objects(context: Context, index: int) -> Packed | None:
    """Return the objects that the user has edited or imported, or else those in their boxes."""
    one = context.annotations_of(index)
    if one.objects or not (one.boxes and one.imported):
        return one.objects
    boxed = mending.boxed_objects(context, index, one.boxes)
    return Packed.of(resize(boxed, context.group[index].shape, labels=True))


def _automatic(context: Context, frames: Frames, masks: Maps, split: Maps) -> dict[int, Packed]:
    if context.settings.objects.seed_channel >= 0:
        return _seeded(context, frames, masks)
    voxel = measuring.scale_of(context, next(_indices(frames))).steps
    joined = []
    for layers in frames.values():
        planes = {
            z: split.get(i) or splitting.split(context, i, masks[i]) for z, i in layers.items()
        }
        joined.append(stages.linking.in_three_dimensions(planes, voxel))
    followed = zip(frames.values(), stages.linking.through_time(joined), strict=True)
    return {layers[z]: packed for layers, planes in followed for z, packed in planes.items()}


def _seeded(context: Context, frames: Frames, masks: Maps) -> dict[int, Packed]:
    """Return an object for each object of the seeds' channel, under the same number."""
    other = _in_channel(context, context.settings.objects.seed_channel)
    seed_masks = {i: results.result(other, i, results.Wanted()).mask for i in _indices(frames)}
    return {
        index: Packed.of(stages.object_edits.seeded(masks[index].unpack() > 0, seeds.unpack()))
        for index, seeds in _automatic(other, frames, seed_masks, {}).items()
    }


@group_step("features")
def _channel_group(context: Context, channel: int) -> ImageGroup:
    if not all(member.volume for member in context.group):
        raise CosegError(
            f"To seed objects from channel {channel}, also name the channel to mask, as in "
            "--channels 1."
        )
    return in_channels(context.group, (channel,))


def _in_channel(context: Context, channel: int) -> Context:
    """Return the context in which another channel of the same files is masked, with no input."""
    group = _channel_group(context, channel)
    settings = replace(Settings(), objects=replace(context.settings.objects, seed_channel=-1))
    return Context(
        group, settings, cache=context.cache, progress=context.progress, memo=context.memo
    )


def _filtered(context: Context, frames: Frames, labels: Maps) -> dict[int, Packed]:
    """Drop the objects that the settings rule out, frame by frame, and fill holes."""
    wanted = context.settings.objects
    if not (wanted.smallest or wanted.largest or wanted.drop_border or wanted.fill_holes):
        return dict(labels)
    unit_size = np.prod(measuring.scale_of(context, next(_indices(frames))).steps)
    prepare: Callable[[Ints], Ints] = (
        stages.object_edits.fill_holes if wanted.fill_holes else np.asarray
    )
    filtered = {}
    for layers in frames.values():
        sizes: Counter[int] = Counter()
        dropped: set[int] = set()
        for index in layers.values():
            plane = prepare(labels[index].unpack())
            sizes.update(stages.instances.areas(plane))
            if wanted.drop_border:
                dropped.update(
                    np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]]).tolist()
                )
            filtered[index] = Packed.of(plane)
        largest = wanted.largest or np.inf
        dropped |= {
            n for n, size in sizes.items() if not wanted.smallest <= size * unit_size <= largest
        }
        for index in layers.values():
            plane = filtered[index].unpack()
            filtered[index] = Packed.of(plane * ~np.isin(plane, list(dropped)))
    return filtered


def _indices(frames: Frames) -> Iterator[int]:
    return (index for layers in frames.values() for index in layers.values())
