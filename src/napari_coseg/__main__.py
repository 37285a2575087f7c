"""python -m napari_coseg is the coseg command."""

from napari_coseg.cli import main

main()
