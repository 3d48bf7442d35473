"""A user's Keras training: `train.py BATCH_SIZE`. The nodes' GPU is simulated, so it is hidden."""

import json
import os
import socket
import sys


def has_network():
    return [name for _, name in socket.if_nameindex()] != ["lo"]


def train(batch_size):
    granted = os.environ.get("CUDA_VISIBLE_DEVICES")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    import tensorflow as tf

    keras = tf.keras
    (images, labels), _ = keras.datasets.fashion_mnist.load_data()
    layers = [keras.layers.Flatten(input_shape=(28, 28)), keras.layers.Dense(10, "softmax")]
    model = keras.Sequential(layers)
    model.compile("adam", "sparse_categorical_crossentropy")
    losses = model.fit(images / 255.0, labels, batch_size, epochs=4, verbose=0).history["loss"]
    with open("/proc/self/maps") as maps:
        cudart = next((line.split()[-1] for line in maps if "libcudart" in line), None)
    return {
        "batch_size": batch_size,
        "learned": bool(losses[-1] < losses[0]),
        "network": has_network(),
        "granted": granted,
        "cudart": cudart,
    }


if __name__ == "__main__":
    print(json.dumps(train(int(sys.argv[1]))))
