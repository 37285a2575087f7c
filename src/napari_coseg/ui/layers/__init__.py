"""From napari's layers to groups of images, and from results to layers."""
