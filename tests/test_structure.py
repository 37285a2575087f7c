import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from npe2 import PluginManifest

import napari_coseg
from napari_coseg import cosegment, registry

PACKAGE = Path(napari_coseg.__file__).parent
TIERS = [
    {"errors", "progress", "arrays", "files", "registry"},
    {"models", "images"},
    {"options", "settings", "cutout_options", "samples"},
    {"document"},
    {"stages"},
    {"io"},
    {"pipeline"},
    {"batch"},
    {"api", "result", "evaluation"},
    {"training"},
    {"ui"},
    {"cli"},
    {"__main__", "__init__"},
]
TIER = {name: tier for tier, names in enumerate(TIERS) for name in names}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_by(path):
    """Yield each dotted name that a module imports, late or for typing too, and each lazy stage."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (f"{prefix}{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "stages":
            yield f"napari_coseg.stages.{node.attr}"


def own_imports(path):
    names = (n.removeprefix("napari_coseg.") for n in imported_by(path) if "napari_coseg." in n)
    return {name if name in MODULES else name.rpartition(".")[0] for name in names}


GRAPH = {module: own_imports(path) for module, path in MODULES.items()}


def test_no_module_imports_itself_by_any_route():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(MODULES) > 100


def test_imports_point_one_way():
    def tier(module):
        return TIER[module.split(".")[0]]

    assert [(m, used) for m in GRAPH for used in GRAPH[m] if tier(used) > tier(m)] == []


def test_only_the_ui_imports_napari_or_qt():
    gui = {"napari", "magicgui", "qtpy", "superqt"}
    users = {m for m, path in MODULES.items() if gui & {n.split(".")[0] for n in imported_by(path)}}
    assert {module.split(".")[0] for module in users} == {"ui"}


def test_every_row_names_a_function():
    tables = registry.PRIORS, registry.VIEWS, registry.REFINERS, registry.READERS, registry.RECIPES
    rows = [row for table in tables for row in table.values()]
    rows += registry.IMPORTS.values()
    rows += [row.function for row in registry.EXPORTS.values()]
    assert all(callable(registry.resolve(row)) for row in rows)


def test_napari_offers_our_reader_for_every_suffix():
    (reader,) = PluginManifest.from_file(PACKAGE / "napari.yaml").contributions.readers
    assert set(reader.filename_patterns) == {
        "*.coseg",
        *(f"*{s}" for row in registry.READERS for s in row),
    }


def test_an_export_is_one_function_and_one_row(discs, tmp_path, monkeypatch):
    def areas(labelled, destination):
        destination.write(
            str([int((classes > 0).sum()) for _, classes in labelled.each()]).encode()
        )

    monkeypatch.setattr("napari_coseg.io.exports.areas", areas, raising=False)
    row = registry.ExportFormat("io.exports:areas", "Areas", "areas.txt")
    monkeypatch.setitem(registry.EXPORTS, "areas", row)
    result = cosegment(discs[0][:1])
    result.export(tmp_path / "areas.txt", "areas")
    assert (tmp_path / "areas.txt").read_text() == f"[{result.masks[0].sum()}]"


def loaded_by(*arguments):
    """Return the packages that a new Python process imports."""
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    return {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    "arguments",
    [["-c", "from napari_coseg import cosegment"], ["-m", "napari_coseg", "run", "--help"]],
)
def test_import_and_help_load_neither_torch_nor_qt(arguments):
    loaded = loaded_by(*arguments)
    assert "napari_coseg" in loaded
    assert not loaded & {"torch", "napari", "qtpy", "PyQt6", "PySide6"}


def test_a_run_on_a_photo_loads_no_library_for_other_formats_or_for_a_terminal(folder, tmp_path):
    command = "-m", "napari_coseg", "run", folder / "a1.png", "-o", tmp_path / "out"
    unwanted = {"av", "dask", "distributed", "pint", "rich", "roifile", "tifffile", "yaml", "zarr"}
    assert not loaded_by(*command, "--set=saliency.prior=classical", "--refine=none") & unwanted
