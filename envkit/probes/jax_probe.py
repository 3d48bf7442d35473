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
    return jnp.tanh(inputs @ weights)


def convolution(inputs: Any, weights: Any) -> Any:
    layout = ("NHWC", "HWIO", "NHWC")
    images = jax.lax.conv_general_dilated(inputs, weights, (1, 1), "SAME", None, None, layout)
    return jnp.tanh(images)


def lstm(inputs: Any, weights: Any) -> Any:
    """As Flax and Keras have it: a loop that XLA compiles."""

    def advance(state: Any, step: Any) -> Any:
        state = smoke.lstm_cell(jnp.tanh, smoke.lstm_parts(weights), state, step)
        return state, state[0]

    return jax.lax.scan(advance, (jnp.zeros([smoke.BATCH, smoke.UNITS]),) * 2, inputs)[1]


def lstm_written_out(inputs: Any, weights: Any) -> Any:
    return jnp.stack(smoke.lstm_outputs(jnp.tanh, jnp.zeros, inputs, weights))


def transcendental(inputs: Any, weights: Any) -> Any:
    """sin and exp make XLA link libdevice."""
    product = inputs @ weights
    return jnp.sin(product) * jnp.exp(-(jnp.tanh(product) ** 2))


MODELS = {
    "matmul": (dense, dense),
    "convolution": (convolution, convolution),
    "lstm": (lstm, lstm_written_out),
    "xla": (transcendental, transcendental),
}


def place_of(array: Any) -> str:
    # Before 0.4, an array has one device and no set of them.
    [device] = array.devices() if hasattr(array, "devices") else [array.device()]
    return smoke.device_name(device.platform, device.id)


def evaluation(model: Model, device: str) -> smoke.Evaluation:
    place = jax.devices("cpu" if device == smoke.CPU else "gpu")[0]

    def loss_of(weights: Any, inputs: Any, targets: Any) -> Any:
        outputs = model(inputs, weights)
        return jnp.mean((outputs - targets) ** 2), outputs

    compiled = jax.jit(jax.value_and_grad(loss_of, has_aux=True))

    def evaluate(inputs: Any, weights: Any, targets: Any) -> Sequence[Any]:
        arguments = jax.device_put((weights, inputs, 0.0 if targets is None else targets), place)
        (loss, outputs), gradient = compiled(*arguments)
        smoke.require_placed([(model.__name__, place_of(outputs))], device)
        return [np.asarray(each) for each in (outputs, loss, gradient)]

    return evaluate


def run_step(name: str, device: str) -> Dict[str, object]:
    if name == "keras":
        return smoke.run_keras(smoke.keras_on("jax"), place_of, device)
    return smoke.train_model(name, MODELS[name], evaluation, device)


def listed_gpus() -> List[str]:
    try:
        return [str(device) for device in jax.devices("gpu")]
    except RuntimeError as error:
        print(f"RuntimeError: {error}", flush=True)
        return []


def platforms_for(device: object, chosen: str) -> str:
    """A user's JAX_PLATFORMS=cuda would leave no CPU to compare with."""
    if device != "GPU":
        return "cpu"
    return f"{chosen},cpu" if chosen and "cpu" not in chosen else chosen


if __name__ == "__main__":
    # The card may be shared, and JAX would take most of its memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    asked = json.loads(sys.argv[1]).get("device")
    platforms = platforms_for(asked, os.environ.get("JAX_PLATFORMS", ""))
    if platforms:
        jax.config.update("jax_platforms", platforms)
    # A compilation that came from the cache would not show that ptxas works.
    if "jax_enable_compilation_cache" in jax.config.values:
        jax.config.update("jax_enable_compilation_cache", False)
    smoke.serve(jax, partial(smoke.keras_on, "jax"), listed_gpus, run_step)
