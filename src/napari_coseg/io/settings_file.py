"""Settings as a JSON file, and the checks that every JSON file of ours gets."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from napari_coseg.errors import CosegError, cause
from napari_coseg.settings import Settings

KIND, VERSION = "napari-coseg settings", 4
_AS_IN_VERSION_1: dict[str, object] = {
    "saliency.rounds": 1,
    "saliency.use_motion": False,
    "masks.empty_strangers": False,
}


def encode_document(kind: str, version: int, content: dict[str, Any]) -> bytes:
    """Return JSON that names its own format and version."""
    return (json.dumps({"format": kind, "version": version, **content}, indent=2) + "\n").encode()


def read_bytes(path: Path) -> bytes:
    """Return a file's content."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise CosegError(f"Cannot read {path}: {cause(error)}.") from error


def parse_document(text: bytes, path: Path, kind: str, version: int) -> dict[str, Any]:
    """Return a document's content and "version". One typed by hand may leave out both."""
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise CosegError(f"{path} is damaged or is not JSON: {cause(error)}.") from error
    if not isinstance(content, dict) or content.pop("format", kind) != kind:
        raise CosegError(f"{path} is not a {kind} file.")
    found = content.pop("version", version)
    if not str(found).removesuffix(".0").isdecimal():
        raise CosegError(f"{path} is damaged: its version is {found!r}, not a number.")
    if float(found) > version:
        raise CosegError(f"{path} has format version {found}, from a newer napari-coseg: upgrade.")
    return content | {"version": int(float(found))}


def encode_settings(settings: Settings) -> bytes:
    """Return the file that reproduces `settings`."""
    return encode_document(KIND, VERSION, asdict(settings))


def settings_from(content: dict[str, Any], base: Settings, version: int) -> Settings:
    """Return `base` changed by {"stage": {"field": value}} or {"stage.field": value}."""
    values: dict[str, object] = {}
    for stage, section in content.items():
        if isinstance(section, dict):
            values |= {f"{stage}.{name}": value for name, value in section.items()}
        else:
            values[stage] = section
    if version < 3:  # Up to then, the clustering could have a share in the default method.
        values.pop("masks.share", None)
    if version < 4:  # Up to then, two heads could be averaged.
        values.pop("saliency.two_heads", None)
    settings = base.changed(values)
    if version == 1:
        uses_network = "network" in (settings.masks.method, settings.saliency.prior)
        model = {"saliency.model": "fusion-vgg"} if uses_network else {}
        return base.changed(_AS_IN_VERSION_1 | model | values)
    return settings


def read_settings(path: Path, base: Settings) -> Settings:
    """Return `base` with whatever a settings file holds."""
    content = parse_document(read_bytes(path), path, KIND, VERSION)
    version = content.pop("version")
    try:
        return settings_from(content, base, version)
    except CosegError as error:
        raise CosegError(f"{path}: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content and content[key] != value:
            raise ValueError(f"{key!r} is given twice, with different values")
        content[key] = value
    return content
