"""Run the networks of the automatic path, from arrays to arrays.

Each step is defined once, in torch, in `steps.py`. A CPU runs it in ONNX Runtime, from a graph
that `scripts/graphs.py` derives from that definition. That is faster, and torch need not load.
The graphs hold no weights: each lists those that it reads from the same file as torch does.
"""

from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open

from napari_coseg.arrays import Array
from napari_coseg.models import catalog, hardware

if TYPE_CHECKING:
    from torch import nn

GRAPHS = Path(__file__).parent / "graphs"
NETWORK_OF = {
    "features": catalog.DEFAULT_BACKBONE,
    "route": "router",
    "encode": "saliency-head",
    "summarise": None,
    "compare": None,
    "decide": "saliency-head",
    "edges": "edge-net",
    "field": "field-net",
    "field_layers": "field-net",
}
"""The network whose weights each step uses."""
_loading = Lock()


def run(step: str, *inputs: Array, network: "nn.Module | None" = None) -> list[Array]:
    """Run a function of `steps.py` with its shipped network, or with another `network` in torch."""
    if network is not None or uses_cuda():
        from napari_coseg.models import torch_runtime

        return torch_runtime.run(step, inputs, network, NETWORK_OF[step])
    with _loading:
        session, _ = _session(step)
    names = (one.name for one in session.get_inputs())
    return session.run(None, dict(zip(names, map(np.ascontiguousarray, inputs), strict=True)))


@cache
def uses_cuda() -> bool:
    """Say whether the steps run on an NVIDIA card."""
    if not hardware.may_use_cuda():
        return False
    from napari_coseg.models.loading import device

    return device().type == "cuda"


@cache
def _session(step: str) -> tuple[Any, object]:
    """Return a step's session, and the weights, which must live as long as it does."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = hardware.cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # It would keep a plan for every shape of image.
    options.log_severity_level = 3
    weights = _weights(step)
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(one) for one in weights.values()]
    options.add_external_initializers(list(weights), values)
    graph = (GRAPHS / f"{step}.onnx").read_bytes()
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"]), values


def _weights(step: str) -> dict[str, Array]:
    """Return the tensors that a step's graph needs, in float32."""
    network = NETWORK_OF[step]
    if network is None:
        return {}
    path, names = catalog.weights_file(network), (GRAPHS / f"{step}.txt").read_text().split()
    try:
        with safe_open(path, "numpy") as file:
            return {name: np.asarray(file.get_tensor(name), np.float32) for name in names}
    except (SafetensorError, OSError) as error:
        raise catalog.damaged(path, error) from error
