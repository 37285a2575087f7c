"""Co-segmentation: mask what a group of images has in common."""

import os

import lazy_loader

# Otherwise torch's idle threads spin, and a machine that has other work slows to a crawl.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
