"""Keep torch from crashing a process that draws with Mesa's OpenGL, as napari may on Linux."""

import ctypes
import os
from importlib.util import find_spec
from pathlib import Path


def isolate_triton() -> None:
    """Load Triton's library, if there is one, bound to its own copy of LLVM.

    timm and the optimisers import Triton. Mesa has by then put another LLVM among the global
    symbols, and Triton's calls into that one end in a segmentation fault.
    """
    spec = find_spec("triton")
    if spec and spec.origin and hasattr(os, "RTLD_DEEPBIND"):
        for library in Path(spec.origin).parent.glob("_C/libtriton*.so"):
            ctypes.CDLL(str(library), os.RTLD_DEEPBIND)
