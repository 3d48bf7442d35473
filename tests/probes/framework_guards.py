"""Show that the smoke training's guards can fail for PyTorch or JAX.

The arguments are the folder of envkit's probes, and the probe's name.
"""

import importlib
import sys

sys.path.insert(0, sys.argv[1])
import smoke_rules as rules

probe = importlib.import_module(sys.argv[2])


def error_of(model):
    probe.MODELS["matmul"] = (model, probe.dense)
    try:
        probe.run_step("matmul", rules.CPU)
    except (rules.WrongNumbersError, rules.PlacementError) as error:
        return str(error)
    return "passed"


assert error_of(lambda *each: probe.dense(*each)) == "passed"
assert "results and the CPU's differ" in error_of(lambda *each: 1.05 * probe.dense(*each))
rules.UPDATES = 0
assert "did not fall" in error_of(probe.dense)
probe.place_of = lambda array: "/device:GPU:0"
assert "not on /device:CPU:0" in error_of(probe.dense)
assert {rules.device_name(kind, 0) for kind in ("cuda", "gpu")} == {"/device:GPU:0"}
if sys.argv[2] == "jax_probe":
    chosen = [probe.platforms_for("GPU", each) for each in ("", "cuda", "cpu")]
    assert chosen == ["", "cuda,cpu", "cpu"]
print("guarded")
