"""Show that each guard of the smoke training can fail, and that its LSTM is cuDNN's.

Run with TensorFlow 2.4's Python. The argument is the folder of envkit's probes.
"""

import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.keras.layers import recurrent_v2

sys.path.insert(0, sys.argv[1])
import smoke_rules as rules
import tensorflow_probe as smoke

smoke.tf = tf
OTHER = "/device:CPU:1"


def error_of(model, device=OTHER, ops=("MatMul",)):
    try:
        smoke.run_strict(smoke.Step(model, smoke.dense, ops, rules.SHAPES["matmul"]), device)
    except (rules.WrongNumbersError, rules.PlacementError, tf.errors.OpError) as error:
        return str(error)
    return "passed"


def falls_back(*arguments):
    with tf.device(smoke.CPU):
        return smoke.dense(*arguments)


def wrong_gradient(*arguments):
    outputs = smoke.dense(*arguments)
    return 2 * tf.stop_gradient(outputs) - outputs


assert error_of(smoke.dense) == "passed"
assert "not on /device:CPU:1" in error_of(falls_back)
assert "Cannot assign a device" in error_of(smoke.dense, "/device:GPU:0")
assert "not in the graph" in error_of(smoke.dense, ops=smoke.STRICT_STEPS["xla"].ops)
assert "results and the CPU's differ" in error_of(lambda *each: 1.05 * smoke.dense(*each))
assert "results and the CPU's differ" in error_of(lambda *each: np.nan * smoke.dense(*each))
assert "gradients and the CPU's differ" in error_of(wrong_gradient)
rules.UPDATES = 0
assert "did not fall" in error_of(smoke.dense)


def kind_of(step):
    try:
        step()
    except Exception as error:
        return rules.kind_of(error)


assert kind_of(lambda: rules.require_falling([1, 1])) == "numbers"
assert kind_of(lambda: rules.require_placed([], OTHER)) == "placement"
assert kind_of(lambda: smoke.dense(np.ones([1, 2]), np.ones([3, 4]), False)) == "exception"
assert kind_of(lambda: smoke.place_of(None)) == "api"

# Keras packs its weights for the CudnnRNN op like this, so the two must agree.
inputs = np.random.normal(size=[rules.STEPS, smoke.BATCH, smoke.FEATURES]).astype("float32")
layer = tf.keras.layers.LSTM(smoke.UNITS, return_sequences=True, time_major=True)
expected = layer(inputs)
kernel, recurrent, bias = layer.weights
packed = recurrent_v2._canonical_to_params(
    weights=tf.split(kernel, 4, axis=1) + tf.split(recurrent, 4, axis=1),
    biases=tf.split(tf.concat([tf.zeros_like(bias), bias], 0), 8),
    shape=tf.constant([-1]),
    transpose_weights=True,
)
np.testing.assert_allclose(smoke.lstm(inputs, packed, False), expected, atol=1e-5)
print("guarded")
