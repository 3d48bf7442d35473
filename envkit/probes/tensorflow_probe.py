"""Import TensorFlow and, if asked, run the smoke training on one device.

The strict steps use graph mode, which every release has, and which tells where each op was put.
"""

import ctypes
import json
import sys
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

import smoke_rules as smoke
from smoke_rules import BATCH, CPU, FEATURES, SHAPES, UNITS, NotInReleaseError

tf: Any = None


def release() -> Tuple[int, ...]:
    """Return TensorFlow's major and minor version."""
    return tuple(int(part) for part in tf.__version__.split(".")[:2])


def graph_api() -> Any:
    """Return the module that has TensorFlow 1's graph API."""
    return tf.compat.v1 if release() >= (1, 14) else tf


def dense(inputs: Any, weights: Any, on_gpu: bool) -> Any:
    """Apply a dense layer."""
    return tf.tanh(tf.matmul(inputs, weights))


def convolution(inputs: Any, weights: Any, on_gpu: bool) -> Any:
    """Apply a 2D convolution."""
    return tf.tanh(tf.nn.conv2d(inputs, weights, [1, 1, 1, 1], "SAME"))


def cudnn_lstm(inputs: Any, weights: Any) -> Any:
    """Run cuDNN's LSTM."""
    from tensorflow.python.ops import gen_cudnn_rnn_ops as ops

    start = tf.zeros([1, BATCH, UNITS])
    if release() < (2, 15):
        return ops.cudnn_rnn(inputs, start, start, weights, rnn_mode="lstm")[0]
    # Builds for cuDNN 9 refuse an RNN without sequence lengths, and only this op has them.
    lengths = [smoke.STEPS] * BATCH
    return ops.cudnn_rnnv3(inputs, start, start, weights, lengths, rnn_mode="lstm")[0]


def lstm(inputs: Any, weights: Any, on_gpu: bool) -> Any:
    """Run cuDNN's LSTM on a GPU. On the CPU, compute the same from cuDNN's flat weights."""
    if on_gpu:
        return cudnn_lstm(inputs, weights)
    kernel, recurrent, biases = tf.split(weights, [4 * UNITS * n for n in (FEATURES, UNITS, 2)])
    kernel = tf.reshape(kernel, [4 * UNITS, FEATURES])
    recurrent = tf.reshape(recurrent, [4 * UNITS, UNITS])
    bias = tf.add_n(tf.split(biases, 2))
    hidden = cell = tf.zeros([BATCH, UNITS])
    outputs = []
    for step in tf.unstack(inputs):
        gates = tf.matmul(step, kernel, transpose_b=True) + bias
        gates += tf.matmul(hidden, recurrent, transpose_b=True)
        input_gate, forget, candidate, output_gate = tf.split(gates, 4, axis=1)
        cell = tf.sigmoid(forget) * cell + tf.sigmoid(input_gate) * tf.tanh(candidate)
        hidden = tf.sigmoid(output_gate) * tf.tanh(cell)
        outputs.append(hidden)
    return tf.stack(outputs)


def transcendental(inputs: Any, weights: Any, on_gpu: bool) -> Any:
    """Apply sin and exp, which make XLA link libdevice."""
    product = tf.matmul(inputs, weights)
    return tf.sin(product) * tf.exp(-tf.square(tf.tanh(product)))


def compiled(inputs: Any, weights: Any, on_gpu: bool) -> Any:
    """Run `transcendental` through XLA, in the way that this release offers."""
    if release() < (1, 12):
        raise NotInReleaseError("its wheel was built without XLA")
    if release() >= (2, 2):
        option = "jit_compile" if release() >= (2, 5) else "experimental_compile"
        function = tf.function(transcendental, autograph=False, **{option: True})
        return function(inputs, weights, on_gpu)
    from tensorflow.core.framework.attr_value_pb2 import AttrValue

    attributes = {"_XlaCompile": AttrValue(b=True), "_XlaScope": AttrValue(s=b"smoke")}
    with graph_api().get_default_graph()._attr_scope(attributes):
        return transcendental(inputs, weights, on_gpu)


Model = Callable[[Any, Any, bool], Any]


class Step:
    """Describe one step of the smoke training.

    `model` runs on the device under test, and `reference` on the CPU. `ops` prove the placement.
    """

    def __init__(
        self, model: Model, reference: Model, ops: Sequence[str], shapes: Sequence[List[int]]
    ) -> None:
        self.model, self.reference, self.ops, self.shapes = model, reference, ops, shapes


STRICT_STEPS = {
    "matmul": Step(dense, dense, ["MatMul"], SHAPES["matmul"]),
    "convolution": Step(convolution, convolution, ["Conv2D"], SHAPES["convolution"]),
    "lstm": Step(lstm, lstm, ["CudnnRNN", "MatMul"], SHAPES["lstm"]),
    "xla": Step(compiled, transcendental, ["XlaRun", "XlaLaunch"], SHAPES["xla"]),
}


class Trainer:
    """Compute one model's loss and gradient on one device, with soft placement off."""

    def __init__(self, model: Model, shapes: Sequence[List[int]], device: str) -> None:
        v1 = graph_api()
        self.graph = tf.Graph()
        with self.graph.as_default():
            with tf.device(CPU):
                self.inputs, self.weights = [v1.placeholder(tf.float32, s) for s in shapes]
                self.targets = v1.placeholder(tf.float32)
            with tf.device(device):
                self.outputs = model(self.inputs, self.weights, "GPU" in device)
                # With every shape known, the gradient needs no integer ops, which GPUs may lack.
                self.targets.set_shape(self.outputs.shape)
                self.loss = tf.reduce_mean(tf.square(self.outputs - self.targets))
                self.gradient = tf.gradients(self.loss, [self.weights])[0]

    def start(self) -> None:
        """Open the session."""
        v1 = graph_api()
        # The second CPU device lets tests see that an op on the wrong device is caught.
        config = v1.ConfigProto(allow_soft_placement=False, device_count={"CPU": 2})
        config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = 2
        self.session = v1.Session(graph=self.graph, config=config)
        self.trace = v1.RunMetadata()

    def step(self, inputs: Any, weights: Any, targets: Any) -> Any:
        """Return the outputs, and also the loss and the gradient if there are targets."""
        if targets is None:
            return self.session.run([self.outputs], {self.inputs: inputs, self.weights: weights})
        self.trace.Clear()
        return self.session.run(
            [self.outputs, self.loss, self.gradient],
            {self.inputs: inputs, self.weights: weights, self.targets: targets},
            options=graph_api().RunOptions(output_partition_graphs=True),
            run_metadata=self.trace,
        )

    def placements(self, ops: Sequence[str]) -> List[Tuple[str, str]]:
        """List the last step's ops that match one of `ops`, each with its device."""
        nodes = [node for graph in self.trace.partition_graphs for node in graph.node]
        # A call with this attribute is compiled by XLA or fails.
        placed = [("XlaLaunch" if must_compile(node) else node.op, node.device) for node in nodes]
        return [(name, device) for name, device in placed if any(op in name for op in ops)]


def must_compile(node: Any) -> bool:
    """Tell whether a graph node is a call that XLA must compile."""
    return "Call" in node.op and "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b


def run_strict(step: Step, device: str) -> Dict[str, object]:
    """Train a step's model, and check after each update where its ops ran."""
    trainer = Trainer(step.model, step.shapes, device)
    reference = Trainer(step.reference, step.shapes, CPU)
    trainer.start()
    reference.start()

    def placed_step(inputs: Any, weights: Any, targets: Any) -> Any:
        results = trainer.step(inputs, weights, targets)
        smoke.require_placed(trainer.placements(step.ops), device)
        return results

    is_compared = device != CPU or step.model is not step.reference
    result = smoke.train(step.shapes, placed_step, reference.step, is_compared)
    op, where = trainer.placements(step.ops)[0]
    return dict(result, op=op, device=where)


def place_of(weight: Any) -> str:
    """Name a weight's device. TensorFlow 1 does not expose it."""
    return weight.device if release() >= (2, 0) else ""


def run_step(name: str, device: str) -> Dict[str, object]:
    """Run one step of the smoke training on a device."""
    if name == "keras":
        # Its input pipeline has no GPU kernels, so placement stays soft.
        return smoke.run_keras(tf.keras, place_of, device)
    return run_strict(STRICT_STEPS[name], device)


def import_tensorflow(driver_stub: Optional[str]) -> Any:
    """Import TensorFlow. A wheel that links to the driver gets the stub if there is no driver."""
    if driver_stub:
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            ctypes.CDLL(driver_stub)
            smoke.report("stub", path=driver_stub)
    import tensorflow

    return tensorflow


def listed_gpus() -> List[str]:
    """List the GPUs that the framework sees."""
    if release() >= (1, 14):
        return [device.name for device in tf.config.experimental.list_physical_devices("GPU")]
    from tensorflow.python.client import device_lib

    return [each.name for each in device_lib.list_local_devices() if each.device_type == "GPU"]


if __name__ == "__main__":
    tf = import_tensorflow(json.loads(sys.argv[1]).get("driver_stub"))
    smoke.serve(tf, lambda: tf.keras, listed_gpus, run_step)
