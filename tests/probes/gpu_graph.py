"""Without a GPU, check that the smoke training's GPU graphs could be placed on one.

Soft placement is off there, so one op without a GPU kernel would fail a healthy node.
Run with an environment's Python. The argument is the folder of envkit's probes.
"""

import sys

import tensorflow
from tensorflow.python.framework import kernels

sys.path.insert(0, sys.argv[1])
import tensorflow_probe as smoke

smoke.tf = tensorflow
GPU = "/device:GPU:0"


def has_gpu_kernel(node):
    return any(
        kernel.device_type in ("GPU", "DEFAULT")
        and all(
            node.attr[rule.name].type in rule.allowed_values.list.type for rule in kernel.constraint
        )
        for kernel in kernels.get_registered_kernels_for_op(node.op).kernel
    )


checked = set()
for name, step in smoke.STRICT_STEPS.items():
    graph = smoke.Trainer(step.model, step.shapes, GPU).graph.as_graph_def()
    nodes = [node for node in graph.node if node.device == GPU]
    lacking = {node.op for node in nodes if not has_gpu_kernel(node)}
    assert nodes and not lacking, (name, lacking)
    checked.update(node.op for node in nodes)
assert {"MatMul", "Conv2DBackpropFilter", "CudnnRNN", "CudnnRNNBackprop"} <= checked, checked
print(len(checked))
