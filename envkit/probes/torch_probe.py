"""Import PyTorch and, if asked, run the smoke training on one device."""

from functools import partial
from typing import Any, Callable, Dict, List, Sequence

import smoke_rules as smoke
import torch

Model = Callable[[Any, Any], Any]


def dense(inputs: Any, weights: Any) -> Any:
    """Apply a dense layer."""
    return torch.tanh(inputs @ weights)


def convolution(inputs: Any, weights: Any) -> Any:
    """Apply a 2D convolution."""
    images, kernels = inputs.permute(0, 3, 1, 2), weights.permute(3, 2, 0, 1)
    return torch.tanh(torch.nn.functional.conv2d(images, kernels, padding=1))


def lstm(inputs: Any, weights: Any) -> Any:
    """Run the fused LSTM that `nn.LSTM` calls."""
    start = inputs.new_zeros([1, smoke.BATCH, smoke.UNITS])
    has_biases, layers, dropout, is_training = True, 1, 0.0, True
    options = (has_biases, layers, dropout, is_training, False, False)
    return torch.lstm(inputs, (start, start), smoke.lstm_parts(weights), *options)[0]


def lstm_written_out(inputs: Any, weights: Any) -> Any:
    """Run the LSTM unrolled, as the reference."""
    return torch.stack(smoke.lstm_outputs(torch.tanh, inputs.new_zeros, inputs, weights))


MODELS = {
    "matmul": (dense, dense),
    "convolution": (convolution, convolution),
    "lstm": (lstm, lstm_written_out),
}


def place_of(tensor: Any) -> str:
    """Name the device that holds a tensor."""
    return smoke.device_name(tensor.device.type, tensor.device.index or 0)


def evaluate(model: Model, device: str, inputs: Any, weights: Any, targets: Any) -> Sequence[Any]:
    """Compute a model's outputs, loss and gradient on a device."""
    torch_device = "cpu" if device == smoke.CPU else "cuda:0"
    weights = torch.tensor(weights, device=torch_device, requires_grad=True)
    outputs = model(torch.tensor(inputs, device=torch_device), weights)
    smoke.require_placed([(model.__name__, place_of(outputs))], device)
    if torch_device != "cpu" and not torch.backends.cudnn.is_acceptable(outputs):
        raise smoke.PlacementError("PyTorch does not use cuDNN")
    loss = (
        (outputs - torch.tensor(0 if targets is None else targets, device=torch_device)) ** 2
    ).mean()
    loss.backward()
    return [each.detach().cpu().numpy() for each in (outputs, loss, weights.grad)]


def evaluation(model: Model, device: str) -> smoke.Evaluation:
    """Bind `evaluate` to a model and a device."""
    return partial(evaluate, model, device)


def run_step(name: str, device: str) -> Dict[str, object]:
    """Run one step of the smoke training on a device."""
    if name == "keras":
        return smoke.run_keras(smoke.keras_on("torch"), place_of, device)
    return smoke.train_model(name, MODELS[name], evaluation, device)


def listed_gpus() -> List[str]:
    """List the GPUs that the framework sees."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{index}" for index in range(count)]


if __name__ == "__main__":
    smoke.serve(torch, partial(smoke.keras_on, "torch"), listed_gpus, run_step)
