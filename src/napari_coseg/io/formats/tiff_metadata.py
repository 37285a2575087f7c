"""Pixel sizes, times and channel names, from the metadata that tifffile has parsed."""

from typing import Any

import tifffile
from tifffile import RESUNIT

from napari_coseg.images.units import calibrate

Sizes = dict[str, tuple[float | None, str]]
"""Each axis's step, with its unit."""
_MICROMETRES = {RESUNIT.INCH: 25_400, RESUNIT.CENTIMETER: 10_000, RESUNIT.MILLIMETER: 1000}
_COARSEST = 19.0
"""In micrometres. A resolution tag that is coarser, such as 300 dpi, is meant for a printer."""


def describe(file: Any, series: Any) -> dict[str, Any]:
    """Return a series' `steps`, `unit` and `channel_names`, as keywords for a volume."""
    sizes: Sizes = {}
    names: list[str] = []
    if file.is_ome and series.kind == "ome":
        sizes, names = _ome(file, file.series.index(series))
    elif file.is_imagej:
        sizes, names = _imagej(file, series)
    elif file.is_stk:
        sizes = _metamorph(file.stk_metadata)
    elif file.is_metaseries:
        plane = file.metaseries_metadata["PlaneInfo"]
        unit = (
            plane.get("spatial-calibration-units") if plane.get("spatial-calibration-state") else ""
        )
        sizes = {a: (plane.get(f"spatial-calibration-{a.lower()}"), unit or "") for a in "YX"}
        names = [str(plane.get("_IllumSetting_", ""))]
    elif file.is_lsm:
        about = file.lsm_metadata
        sizes = {axis: (about[f"VoxelSize{axis}"], "m") for axis in "ZYX"}
        sizes["T"] = about.get("TimeIntervall"), "s"
        names = (about.get("ChannelColors") or {}).get("ColorNames", [])
    elif file.is_svs:
        about = tifffile.tifffile.svs_description_metadata(series.keyframe.description)
        sizes = dict.fromkeys("YX", (about.get("MPP"), "µm"))
    elif file.is_fei:
        sizes = dict.fromkeys("YX", (file.fei_metadata.get("Scan", {}).get("PixelWidth"), "m"))
    steps, unit = calibrate(sizes)
    if not unit:
        steps, unit = calibrate(sizes | _resolution(series.keyframe))
    return {"steps": steps, "unit": unit, "channel_names": tuple(names) if any(names) else ()}


def _ome(file: Any, number: int) -> tuple[Sizes, list[str]]:
    pixels = _listed(tifffile.xml2dict(file.ome_metadata)["OME"]["Image"])[number]["Pixels"]
    sizes: Sizes = {
        axis: (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    }
    sizes["T"] = pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")
    return sizes, [str((one or {}).get("Name", "")) for one in _listed(pixels.get("Channel", []))]


def _imagej(file: Any, series: Any) -> tuple[Sizes, list[str]]:
    about, (across, down) = file.imagej_metadata or {}, series.keyframe.resolution
    unit = str(about.get("unit", ""))
    sizes: Sizes = {
        "T": (about.get("finterval"), str(about.get("tunit", "s"))),
        "Z": (about.get("spacing", 1), str(about.get("zunit", unit))),  # ImageJ omits a 1.
        "Y": (down and 1 / down, str(about.get("yunit", unit))),
        "X": (across and 1 / across, unit),
    }
    return sizes, list(map(str, _listed(about.get("Labels", []))[: about.get("channels", 0)]))


def _metamorph(about: dict[str, Any]) -> Sizes:
    unit = about.get("CalibrationUnits", "") if about.get("SpatialCalibration") else ""
    sizes: Sizes = {axis: (about.get(f"{axis}Calibration"), unit) for axis in "YX"}
    distances, times = about.get("ZDistance", ()), about.get("TimeCreated", ())
    sizes["Z"] = (float(distances[0]) if len(distances) else None), "µm"
    if len(times) > 1:
        sizes["T"] = (int(times[-1]) - int(times[0])) / (len(times) - 1), "ms"
    return sizes


def _resolution(page: Any) -> Sizes:
    length = _MICROMETRES.get(page.resolutionunit, 0)
    across, down = (length / count if count else 0 for count in page.resolution)
    return {"X": (across, "µm"), "Y": (down, "µm")} if 0 < across < _COARSEST else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
