"""Derive the ONNX graphs in models/graphs from the steps in models/steps.py.

Usage: python scripts/graphs.py [STEP...]

Run it after changing a step or the layers of its network. New weights need no new graph.
"""

import os
import sys

os.environ["COSEG_DEVICE"] = "cpu"

import onnx
import onnxscript.optimizer
import torch
from torch import nn

from napari_coseg.models import runtime, steps
from napari_coseg.models.saliency_head import WIDTH
from napari_coseg.models.sizes import COARSE_CHANGES, FINE_CHANGES, KEY

LEVELS = 63
"""Of a weight's sign. With more, the sums of products overflow on CPUs that have only AVX2."""
LEAST_PEAK = 0.17
"""No output of a GELU lies further below 0."""


def pixels(*shape):
    return torch.zeros(shape, dtype=torch.uint8)


# Example inputs of each step, each with the axes whose length may vary.
FEATURES = torch.rand(1, 5, 7, 4, 384).half(), [1, 2]
SALIENCY, DESCRIPTORS = (torch.rand(1, 35), [1]), (torch.rand(1, 35, 411), [1])
USABLE = torch.ones(1, 9), [1]
FIELD = [(torch.rand(1, 96, 160, 4), [1, 2]), (torch.ones(1), [])]
INPUTS = {
    "features": [(pixels(2, 70, 98, 3), [0, 1, 2])],
    "route": [(torch.rand(2, 7, 7, 4, 384).half(), [0])],
    "encode": [FEATURES, (pixels(1, 15, 21, 3), [1, 2]), (pixels(1, 20, 28, 3), [1, 2])],
    "summarise": [DESCRIPTORS, SALIENCY],
    "compare": [
        SALIENCY,
        (torch.rand(1, 3, 20, 28), [2, 3]),
        (torch.rand(1, 5, 7, KEY), [1, 2]),
        (torch.rand(1, 9, 3, 20, 28), [1, 3, 4]),
        (torch.rand(1, 9, 5, 7, KEY), [1, 2, 3]),
        USABLE,
    ],
    "decide": [
        (torch.rand(1, WIDTH, 5, 7), [2, 3]),
        SALIENCY,
        DESCRIPTORS,
        (torch.rand(1, FINE_CHANGES, 20, 28), [2, 3]),
        (torch.rand(1, COARSE_CHANGES, 5, 7), [2, 3]),
        (torch.rand(1, 9, 24, 411), [1]),
        (torch.rand(1, 9, 24), [1]),
        (torch.rand(1, 9, 24), [1]),
        USABLE,
    ],
    "edges": [(pixels(1, 100, 150, 3), [1, 2]), (torch.rand(1, 100, 150), [1, 2])],
    "field": FIELD,
    "field_layers": FIELD,
}


class Step(nn.Module):
    """A step as the module that the exporter needs."""

    def __init__(self, name):
        super().__init__()
        self.function, self.network = getattr(steps, name), steps.network(runtime.NETWORK_OF[name])

    def forward(self, *inputs):
        return self.function(self.network, *inputs)


class InIntegers(nn.Module):
    """A linear layer that computes in 8 bits. ONNX Runtime rounds its weights once, as it loads.

    A few tokens have far larger activations after the GELU than the rest. `by_token` scales each
    token by its own peak, so that the rest are not rounded away.
    """

    def __init__(self, layer, by_token):
        super().__init__()
        self.weight, self.bias, self.by_token = layer.weight, layer.bias, by_token

    def forward(self, x):
        scale = self.weight.abs().amax(1) / LEVELS + 1e-12
        rounded = (self.weight / scale[:, None]).round().to(torch.int8).T
        if not self.by_token:
            return self._product(x, rounded, scale, None, self.bias)
        peaks = x.amax(-1, keepdim=True).clamp(min=LEAST_PEAK)
        return self._product(x * peaks.reciprocal(), rounded, scale) * peaks + self.bias

    def _product(self, x, *weights):
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul",
            (x, *weights),
            dtype=torch.float32,
            shape=(*x.shape[:-1], len(self.weight)),
            version=1,
        )


def export(name):
    step = Step(name).eval()
    if name == "features":
        step.network.network.float()
        for block in step.network.network.blocks:
            for layers in (block.attn, block.mlp):
                for key, layer in layers.items():
                    layers[key] = InIntegers(layer, by_token=key == "fc2")
    examples = tuple(example.clone() for example, _ in INPUTS[name])
    varying = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for _, axes in INPUTS[name])
    program = torch.onnx.export(
        step,
        examples,
        dynamic_shapes=(varying,),
        opset_version=OPSET,
        optimize=False,
        verbose=False,
    )
    onnxscript.optimizer.remove_unused_nodes(program.model)
    stored = step.state_dict().keys()
    weights = [one for one in program.model.graph.initializers.values() if one.name in stored]
    for one in weights:
        one.name = one.name.replace("network.", "")
    names = [one.name for one in weights]
    onnx.save(without_weights(program.model_proto, names), runtime.GRAPHS / f"{name}.onnx")
    if names:
        (runtime.GRAPHS / f"{name}.txt").write_text("\n".join(names) + "\n")


def without_weights(model, names):
    """Leave only the weights' names and shapes, and drop the notes on where the code lay."""
    graph = model.graph
    for tensor in graph.initializer:
        if tensor.name in names:
            tensor.ClearField("raw_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="weights")
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    return model


OPSET = int(os.environ.get("OPSET", 20))
if __name__ == "__main__":
    for name in sys.argv[1:] or runtime.NETWORK_OF:
        export(name)
