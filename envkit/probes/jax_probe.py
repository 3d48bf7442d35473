"""Import JAX and, if asked, run the smoke training on one device."""

import json
import os
import sys
from functools import partial
from typing import Any, Callable, Dict, List, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import smoke_rules as smoke

Model = Callable[[Any, Any], Any]


def dense(inputs: Any, weights: Any) -> Any:
    """Apply a dense layer."""
    return jnp.tanh(inputs @ weights)


def convolution(inputs: Any, weights: Any) -> Any:
    """Apply a 2D convolution."""
    layout = ("NHWC", "HWIO", "NHWC")
    images = jax.lax.conv_general_dilated(inputs, weights, (1, 1), "SAME", None, None, layout)
    return jnp.tanh(images)


def lstm(inputs: Any, weights: Any) -> Any:
    """Run an LSTM as Flax and Keras do, in a loop that XLA compiles."""

    def advance(state: Any, step: Any) -> Any:
        state = smoke.lstm_cell(jnp.tanh, smoke.lstm_parts(weights), state, step)
        return state, state[0]

    return jax.lax.scan(advance, (jnp.zeros([smoke.BATCH, smoke.UNITS]),) * 2, inputs)[1]


def lstm_written_out(inputs: Any, weights: Any) -> Any:
    """Run the LSTM unrolled, as the reference."""
    return jnp.stack(smoke.lstm_outputs(jnp.tanh, jnp.zeros, inputs, weights))


def transcendental(inputs: Any, weights: Any) -> Any:
    """Apply sin and exp, which make XLA link libdevice."""
    product = inputs @ weights
    return jnp.sin(product) * jnp.exp(-(jnp.tanh(product) ** 2))


MODELS = {
    "matmul": (dense, dense),
    "convolution": (convolution, convolution),
    "lstm": (lstm, lstm_written_out),
    "xla": (transcendental, transcendental),
}


def place_of(array: Any) -> str:
    """Name the device that holds an array."""
    # Before 0.4, an array has one device and no set of them.
    [device] = array.devices() if hasattr(array, "devices") else [array.device()]
    return smoke.device_name(device.platform, device.id)


def evaluation(model: Model, device: str) -> smoke.Evaluation:
    """Compile a function that computes a model's outputs, loss and gradient on a device."""
    jax_device = jax.devices("cpu" if device == smoke.CPU else "gpu")[0]

    def loss_of(weights: Any, inputs: Any, targets: Any) -> Any:
        outputs = model(inputs, weights)
        return jnp.mean((outputs - targets) ** 2), outputs

    compiled = jax.jit(jax.value_and_grad(loss_of, has_aux=True))

    def evaluate(inputs: Any, weights: Any, targets: Any) -> Sequence[Any]:
        arguments = jax.device_put(
            (weights, inputs, 0.0 if targets is None else targets), jax_device
        )
        (loss, outputs), gradient = compiled(*arguments)
        smoke.require_placed([(model.__name__, place_of(outputs))], device)
        return [np.asarray(each) for each in (outputs, loss, gradient)]

    return evaluate


def run_step(name: str, device: str) -> Dict[str, object]:
    """Run one step of the smoke training on a device."""
    if name == "keras":
        return smoke.run_keras(smoke.keras_on("jax"), place_of, device)
    return smoke.train_model(name, MODELS[name], evaluation, device)


def listed_gpus() -> List[str]:
    """List the GPUs that the framework sees."""
    try:
        return [str(device) for device in jax.devices("gpu")]
    except RuntimeError as error:
        print(f"RuntimeError: {error}", flush=True)
        return []


def platforms_for(device: object, configured: str) -> str:
    """Choose JAX's platforms. A user's JAX_PLATFORMS=cuda would leave no CPU to compare with."""
    if device != "GPU":
        return "cpu"
    return f"{configured},cpu" if configured and "cpu" not in configured else configured


if __name__ == "__main__":
    # The card may be shared, and JAX would take most of its memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    requested = json.loads(sys.argv[1]).get("device")
    platforms = platforms_for(requested, os.environ.get("JAX_PLATFORMS", ""))
    if platforms:
        jax.config.update("jax_platforms", platforms)
    # A compilation that came from the cache would not show that ptxas works.
    if "jax_enable_compilation_cache" in jax.config.values:
        jax.config.update("jax_enable_compilation_cache", False)
    smoke.serve(jax, partial(smoke.keras_on, "jax"), listed_gpus, run_step)
