"""Import TensorFlow and, if asked, run the smoke training on one device.

The strict steps use graph mode, which every release has, and which tells where each op was put.
Weights are fed in and updated in NumPy, so that no optimiser pass can fold an op away or move it.
"""

import ctypes
import json
import os
import sys
import time
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

CPU = "/device:CPU:0"
BATCH, STEPS, FEATURES, UNITS = 32, 6, 8, 16
UPDATES = 20
# Ampere and later multiply in TensorFloat-32, which keeps about three digits.
TOLERANCE = 0.02

tf: Any = None
np: Any = None


class NotInReleaseError(Exception):
    """This release cannot do the step at all."""


class SmokeError(Exception):
    """The step ran, and its result is wrong."""


def report(event: str, **fields: object) -> None:
    print("@envkit " + json.dumps(dict(fields, event=event)), flush=True)


def release() -> Tuple[int, ...]:
    return tuple(int(part) for part in tf.__version__.split(".")[:2])


def graph_api() -> Any:
    return tf.compat.v1 if release() >= (1, 14) else tf


def dense(inputs: Any, weights: Any, on_gpu: bool) -> Any:
    return tf.tanh(tf.matmul(inputs, weights))


def convolution(inputs: Any, weights: Any, on_gpu: bool) -> Any:
    return tf.tanh(tf.nn.conv2d(inputs, weights, [1, 1, 1, 1], "SAME"))


def lstm(inputs: Any, weights: Any, on_gpu: bool) -> Any:
    """cuDNN's LSTM on a GPU. On the CPU, the same sums written out over cuDNN's flat weights."""
    if on_gpu:
        from tensorflow.python.ops import gen_cudnn_rnn_ops

        start = tf.zeros([1, BATCH, UNITS])
        return gen_cudnn_rnn_ops.cudnn_rnn(inputs, start, start, weights, rnn_mode="lstm")[0]
    kernel, recurrent, biases = tf.split(weights, [4 * UNITS * n for n in (FEATURES, UNITS, 2)])
    kernel = tf.reshape(kernel, [4 * UNITS, FEATURES])
    recurrent = tf.reshape(recurrent, [4 * UNITS, UNITS])
    bias = tf.add_n(tf.split(biases, 2))
    hidden = cell = tf.zeros([BATCH, UNITS])
    outputs = []
    for step in tf.unstack(inputs):
        gates = tf.matmul(step, kernel, transpose_b=True) + bias
        gates += tf.matmul(hidden, recurrent, transpose_b=True)
        admit, forget, candidate, emit = tf.split(gates, 4, axis=1)
        cell = tf.sigmoid(forget) * cell + tf.sigmoid(admit) * tf.tanh(candidate)
        hidden = tf.sigmoid(emit) * tf.tanh(cell)
        outputs.append(hidden)
    return tf.stack(outputs)


def transcendental(inputs: Any, weights: Any, on_gpu: bool) -> Any:
    """sin and exp make XLA link libdevice."""
    product = tf.matmul(inputs, weights)
    return tf.sin(product) * tf.exp(-tf.square(tf.tanh(product)))


def compiled(inputs: Any, weights: Any, on_gpu: bool) -> Any:
    if release() < (1, 12):
        raise NotInReleaseError("its wheel was built without XLA")
    if release() >= (2, 2):
        option = "jit_compile" if release() >= (2, 5) else "experimental_compile"
        function = tf.function(transcendental, autograph=False, **{option: True})
        return function(inputs, weights, on_gpu)
    from tensorflow.core.framework.attr_value_pb2 import AttrValue

    marks = {"_XlaCompile": AttrValue(b=True), "_XlaScope": AttrValue(s=b"smoke")}
    with graph_api().get_default_graph()._attr_scope(marks):
        return transcendental(inputs, weights, on_gpu)


Model = Callable[[Any, Any, bool], Any]


class Step:
    """`model` runs on the device under test, `reference` on the CPU. `ops` prove the placement."""

    def __init__(
        self, model: Model, reference: Model, ops: Sequence[str], shapes: Sequence[List[int]]
    ) -> None:
        self.model, self.reference, self.ops, self.shapes = model, reference, ops, shapes


DENSE_SHAPES = [[BATCH, 64], [64, UNITS]]
STRICT_STEPS = {
    "matmul": Step(dense, dense, ["MatMul"], DENSE_SHAPES),
    "convolution": Step(convolution, convolution, ["Conv2D"], [[8, 12, 12, 4], [3, 3, 4, 8]]),
    "lstm": Step(
        lstm,
        lstm,
        ["CudnnRNN", "MatMul"],
        [[STEPS, BATCH, FEATURES], [4 * UNITS * (FEATURES + UNITS + 2)]],
    ),
    "xla": Step(compiled, transcendental, ["XlaRun", "XlaLaunch"], DENSE_SHAPES),
}


class Trainer:
    """One model's loss and gradient on one device, with soft placement off."""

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
        v1 = graph_api()
        # The second CPU device lets tests see that an op on the wrong device is caught.
        config = v1.ConfigProto(allow_soft_placement=False, device_count={"CPU": 2})
        config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = 2
        self.session = v1.Session(graph=self.graph, config=config)
        self.trace = v1.RunMetadata()

    def predict(self, inputs: Any, weights: Any) -> Any:
        return self.session.run(self.outputs, {self.inputs: inputs, self.weights: weights})

    def step(self, inputs: Any, weights: Any, targets: Any) -> Any:
        self.trace.Clear()
        return self.session.run(
            [self.outputs, self.loss, self.gradient],
            {self.inputs: inputs, self.weights: weights, self.targets: targets},
            options=graph_api().RunOptions(output_partition_graphs=True),
            run_metadata=self.trace,
        )

    def placements(self, ops: Sequence[str]) -> List[Tuple[str, str]]:
        nodes = [node for graph in self.trace.partition_graphs for node in graph.node]
        # A call with this attribute is compiled by XLA or fails.
        named = [("XlaLaunch" if must_compile(node) else node.op, node.device) for node in nodes]
        return [(name, device) for name, device in named if any(op in name for op in ops)]


def must_compile(node: Any) -> bool:
    return "Call" in node.op and "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b


def require_placed(placements: Sequence[Tuple[str, str]], device: str) -> None:
    if not placements:
        raise SmokeError("the op under test is not in the graph that ran")
    for op, where in placements:
        if not where.endswith(device):
            raise SmokeError(f"{op} ran on {where}, not on {device}")


def require_close(actual: Any, expected: Any, what: str) -> float:
    difference = float(np.abs(actual - expected).max() / np.abs(expected).max())
    if not difference <= TOLERANCE:
        raise SmokeError(f"{what} differ by {difference:.1%}")
    return difference


def require_falling(losses: Sequence[float]) -> List[float]:
    first, last = float(losses[0]), float(losses[-1])
    if not last < 0.9 * first:
        raise SmokeError(f"the loss did not fall: {first:.4g}, then {last:.4g}")
    return [first, last]


def run_strict(step: Step, device: str) -> Any:
    random = np.random.RandomState(0)
    inputs = random.normal(size=step.shapes[0]).astype("float32")
    weights, teacher = random.normal(scale=0.1, size=[2] + step.shapes[1]).astype("float32")
    trainer = Trainer(step.model, step.shapes, device)
    reference = Trainer(step.reference, step.shapes, CPU)
    trainer.start()
    reference.start()
    targets = reference.predict(inputs, teacher)
    outputs, loss, gradient = trainer.step(inputs, weights, targets)
    placements = trainer.placements(step.ops)
    require_placed(placements, device)
    result: Dict[str, object] = {"op": placements[0][0], "device": placements[0][1]}
    if device != CPU or step.model is not step.reference:
        expected_outputs, _, expected_gradient = reference.step(inputs, weights, targets)
        result["difference"] = max(
            require_close(outputs, expected_outputs, "its results and the CPU's"),
            require_close(gradient, expected_gradient, "its gradients and the CPU's"),
        )
    losses = [loss]
    for _ in range(UPDATES):
        weights = weights - 0.02 * gradient / np.abs(gradient).max()
        _, loss, gradient = trainer.step(inputs, weights, targets)
        losses.append(loss)
    return dict(result, loss=require_falling(losses))


def run_keras(device: str) -> Any:
    """Keras as people use it. Its input pipeline has no GPU kernels, so placement stays soft."""
    keras = tf.keras
    inputs = np.random.RandomState(0).normal(size=[4 * BATCH, STEPS, FEATURES]).astype("float32")
    targets = 1 + inputs[:, -1, :1]
    sequence = keras.layers.Input(shape=(STEPS, FEATURES))
    features = keras.layers.LSTM(UNITS)(keras.layers.Conv1D(UNITS, 2)(sequence))
    model = keras.models.Model(sequence, keras.layers.Dense(1)(features))
    model.compile(optimizer=keras.optimizers.Adam(0.02), loss="mse")
    losses = model.fit(inputs, targets, batch_size=BATCH, epochs=6, verbose=0).history["loss"]
    weight = model.weights[0]
    # Keras 3 wraps the variable. TensorFlow 1 does not tell where it is.
    where = getattr(weight, "_value", weight).device if release() >= (2, 0) else ""
    if where:
        require_placed([("Keras", where)], device)
    model.save("smoke.h5")
    loaded = keras.models.load_model("smoke.h5", compile=False)
    before, after = (each.predict(inputs, verbose=0) for each in (model, loaded))
    require_close(after, before, "the predictions before saving and after loading")
    return {"device": where, "loss": require_falling(losses)}


def run_step(name: str, device: str) -> None:
    started = time.time()
    try:
        result = run_keras(device) if name == "keras" else run_strict(STRICT_STEPS[name], device)
    except NotInReleaseError as reason:
        report("step", name=name, lacks=str(reason))
    except Exception as error:
        report("step", name=name, error=f"{type(error).__name__}: {error}")
    else:
        report("step", name=name, seconds=time.time() - started, **result)


def import_tensorflow(driver_stub: Optional[str]) -> Any:
    """Some builds link to the driver, and so do not import on a node without one."""
    if driver_stub:
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            ctypes.CDLL(driver_stub)
            report("stub", path=driver_stub)
    import tensorflow

    return tensorflow


def fetch(names: Sequence[str]) -> None:
    loaders = {name: getattr(tf.keras.datasets, name) for name in dir(tf.keras.datasets)}
    known = sorted(name for name, loader in loaders.items() if hasattr(loader, "load_data"))
    report("datasets", known=known)
    for name in names if set(names) <= set(known) else ():
        try:
            loaders[name].load_data()
            getattr(loaders[name], "get_word_index", list)()
        except Exception as error:
            report("fetched", name=name, error=str(error))
        else:
            report("fetched", name=name)


def listed_gpus() -> List[str]:
    if release() >= (1, 14):
        return [device.name for device in tf.config.experimental.list_physical_devices("GPU")]
    from tensorflow.python.client import device_lib

    return [each.name for each in device_lib.list_local_devices() if each.device_type == "GPU"]


def main() -> None:
    global np, tf
    request = json.loads(sys.argv[1])
    import numpy

    np, tf = numpy, import_tensorflow(request.get("driver_stub"))
    report("imported", version=tf.__version__, path=os.path.dirname(tf.__file__))
    if "datasets" in request:
        fetch(request["datasets"])
    device = request.get("device")
    if device == "GPU":
        report("listed", gpus=listed_gpus())
    if device == "CPU" or (device == "GPU" and listed_gpus()):
        for name in request["steps"]:
            run_step(name, f"/device:{device}:0")
    # Unloading TensorFlow takes a second, and proves nothing.
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
