"""Whose fault the doctor takes a failed step to be. The tiny probe plays the steps' endings."""

import json
from dataclasses import replace

import pytest

OWN_FAULT = "the doctor's own check may be at fault"
REFUSED = ["exception", "InvalidArgumentError: this op takes no such input"]
FROM_CUDA = ["exception", "RuntimeError: cuDNN error: CUDNN_STATUS_MAPPING_ERROR"]
WRONG = ["numbers", "WrongNumbersError: its results and the CPU's differ by 40.0%"]


@pytest.fixture(scope="module")
def trainer(colleague, simulated_driver):
    account = colleague("trainer")
    account.envkit("create", "tiny-1.0-gpu", "--kind", "venv")
    account.variables["LD_LIBRARY_PATH"] = simulated_driver
    return account


@pytest.mark.parametrize(
    ("steps", "status", "doubts_itself"),
    [
        ({}, "pass", False),
        ({"GPU lstm": REFUSED}, "warn", True),
        ({"GPU lstm": ["api", "AttributeError: no lstm"], "CPU lstm": REFUSED}, "warn", True),
        # The environment may be what is broken.
        ({"GPU lstm": REFUSED, "CPU lstm": REFUSED}, "fail", True),
        ({"GPU convolution": REFUSED, "GPU lstm": REFUSED}, "fail", True),
        ({"GPU convolution": ["crash", "Check failed: rank == 4"]}, "fail", True),
        ({"GPU lstm": FROM_CUDA}, "fail", False),
        ({"GPU convolution": ["crash", "F0 Unexpected CUDA error: launch failure"]}, "fail", False),
        ({"GPU lstm": WRONG}, "fail", False),
        ({"GPU lstm": ["placement", "PlacementError: it ran on the CPU"]}, "fail", False),
        ({"GPU lstm": ["exception", "libdevice not found at ./libdevice.10.bc"]}, "fail", False),
    ],
)
def test_a_failed_step_is_blamed_by_the_evidence_and_the_others_run(
    trainer, steps, status, doubts_itself
):
    findings = trainer.findings(status=int(status == "fail"), TINY_STEPS=json.dumps(steps))
    training = findings["training.gpu.0"]
    assert (training["status"], OWN_FAULT in training["summary"]) == (status, doubts_itself)
    assert "XLA: loss 2 to 1\nKeras fit and HDF5: loss 2 to 1" in training["evidence"]


def test_the_conclusion_does_not_hide_a_step_in_doubt(trainer):
    shown = trainer.envkit("doctor", TINY_STEPS=json.dumps({"GPU lstm": REFUSED})).stdout
    assert "LSTM: InvalidArgumentError: this op takes no such input" in shown
    assert shown.endswith("The model trained on a GPU, but for one step.\n")


def test_the_evidence_is_the_message_and_not_the_stack_around_it(trainer):
    stack = '    File "/a/long/path/to/the/probe.py", line 39, in lstm\n      run(it)\n' * 12
    error = f"InternalError: Graph execution error:\n\nDetected at node 'A' defined at:\n{stack}"
    steps = {"GPU lstm": ["exception", f"{error}Node: 'A'\nFailed to call DoRnnForward"]}
    evidence = trainer.findings(TINY_STEPS=json.dumps(steps))["training.gpu.0"]["evidence"]
    assert "LSTM: InternalError: Graph execution error: Failed to call DoRnnForward\n" in evidence


def test_a_training_that_fails_under_a_cap_names_it(trainer):
    capped = replace(trainer, command=["prlimit", "--as=3000000000", *trainer.command])
    steps = json.dumps({"GPU xla": ["crash", "terminate called"]})
    training = capped.findings(status=1, TINY_STEPS=steps)["training.gpu.0"]
    assert "caps you at 3.0 GB of address space" in training["evidence"]
