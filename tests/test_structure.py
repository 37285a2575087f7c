import ast
import subprocess
import sys
from pathlib import Path

import pytest

import napari_coseg

PACKAGE = Path(napari_coseg.__file__).parent
TIERS = [
    {"errors", "progress", "arrays", "files", "memo", "units"},
    {"models", "intensity", "volume", "group", "cache"},
    {"options", "settings", "learned"},
    {"stages"},
    {"steps", "priors", "photo_priors", "teaching", "pipeline", "outcomes", "objects", "samples"},
    {"io"},
    {"batch"},
    {"api", "result", "evaluation"},
    {"training"},
    {"ui"},
    {"cli"},
    {"__main__", "__init__"},
]
TIER = {name: tier for tier, names in enumerate(TIERS) for name in names}


def imports():
    """Yield each module's part of the package, with each dotted name that it imports."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((part, f"{prefix}{alias.name}".split(".")) for alias in node.names)


def test_imports_point_one_way():
    own = {(part, name[1]) for part, name in imports() if name[0] == "napari_coseg"}
    assert own
    assert {(part, used) for part, used in own if TIER[used] > TIER[part]} == set()


def test_only_the_ui_imports_napari_or_qt():
    gui = {"napari", "magicgui", "qtpy", "superqt"}
    assert {part for part, name in imports() if name[0] in gui} == {"ui"}


@pytest.mark.parametrize(
    "arguments",
    [["-c", "from napari_coseg import cosegment"], ["-m", "napari_coseg", "run", "--help"]],
)
def test_import_and_help_load_neither_torch_nor_qt(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "napari_coseg" in loaded
    assert not loaded & {"torch", "napari", "qtpy", "PyQt6", "PySide6"}
