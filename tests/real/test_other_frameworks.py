"""Real PyTorch and JAX. `python -m maintenance verify` does the like for every entry."""

import pytest
from support import faults

pytestmark = pytest.mark.real


@pytest.fixture
def account(on_cuda_12):
    return on_cuda_12


def test_jax_for_the_cpu_trains(account):
    account.envkit("create", "jax-cpu", "--name", "plain")
    findings = account.findings("plain")
    assert (faults(findings), findings["training.cpu"]["status"]) == ({}, "pass")


@pytest.mark.full
@pytest.mark.parametrize(
    ("short", "steps", "cache"),
    [
        ("torch", "LSTM, Keras", "TORCH_HOME"),
        ("jax", "LSTM, XLA, Keras", "JAX_COMPILATION_CACHE_DIR"),
    ],
)
def test_it_trains(account, build_with_keras, source, short, steps, cache):
    build_with_keras(short)
    findings = account.findings(short)
    assert faults(findings) == {}
    assert f"convolution, {steps} fit" in findings["training.cpu"]["summary"]
    run = ("run", short, "--", "python", "-B")
    starter = source / f"envkit/exports/cells/{short}/training.txt"
    assert "Trained on the CPU" in account.envkit(*run, starter).stdout
    guards = (source / "tests/probes/framework_guards.py", source / "envkit/probes")
    assert (
        account.envkit(*run, *guards, f"{short}_probe", JAX_PLATFORMS="cpu").stdout == "guarded\n"
    )
    where = account.envkit("run", short, "--", "printenv", cache, "HF_HOME").stdout.split()
    assert [each.startswith(str(account.scratch)) for each in where] == [True, True]


@pytest.mark.full
@pytest.mark.parametrize("short", ["torch", "jax"])
def test_a_hidden_library_is_caught(account, build_with_keras, short):
    path = build_with_keras(short)
    [cudnn] = path.glob("lib/*/site-packages/nvidia/cudnn/lib/libcudnn.so.9")
    hidden = cudnn.rename(cudnn.with_name("hidden"))
    try:
        for subject in ([short], ["--python", path]):
            findings = account.findings(*subject, "--quick", status=1)
            assert faults(findings) == {"library.libcudnn.so.9": "fail"}
    finally:
        hidden.rename(cudnn)


@pytest.mark.full
def test_each_framework_of_a_foreign_environment_is_examined(account, build_with_keras):
    [jax] = build_with_keras("jax").glob("lib/*/site-packages")
    [torch] = build_with_keras("torch").glob("lib/*/site-packages")
    (torch / "jax.pth").write_text(f"{jax}\n")
    try:
        subject = ("--python", account.environment("torch"))
        told = account.json("doctor", *subject, "--quick", "--gpu", "p100", status=1)
    finally:
        (torch / "jax.pth").unlink()
    findings = {each["id"]: each for each in told["findings"]}
    replacements = [command.split()[2] for command in told["replacement"].split(" && ")]
    assert replacements == ["torch-2.7-gpu", "jax-0.12-gpu"]
    assert findings["environment"]["summary"].startswith("PyTorch 2.10.0 (built for CUDA 12.8")
    assert findings["environment@jax"]["summary"].startswith("JAX 0.12.1 (built for CUDA 12")
    assert findings["library.libcudnn.so.9@jax"]["status"] == "pass"
    assert faults(findings) == {"verdict": "fail"}
    assert findings["verdict"]["fix"].startswith("envkit create torch-2.7-gpu")


def test_a_second_frameworks_pin_is_not_loosened_past_a_clash_of_cuda(account):
    (account.home / "needs").write_text("jax[cuda12]\ntorch==2.10.0\n")
    told = account.json("create", "jax-0.12-gpu", "--file", "needs", "--strict", status=1)
    assert told["error"].endswith("torch==2.10.0 and JAX 0.12.1 cannot share CUDA libraries.")


@pytest.mark.full
def test_a_second_framework_that_cannot_share_cuda_is_taken_for_the_cpu(account):
    (account.home / "needs").write_text("jax[cuda12]\ntorch==2.10.0\n")
    made = account.json("create", "jax-gpu", "--file", "needs", "--name", "both")
    assert made["conda"] == ["pytorch-cpu 2.10.*"]
    assert account.prints("both", "import jax, torch; print(torch.version.cuda)") == "None"
    mapped = "print(*{x.split()[-1] for x in open('/proc/self/maps') if 'libstdc++' in x})"
    assert account.prints("both", mapped).startswith(str(account.scratch))
    account.envkit("remove", "both", "--yes")


@pytest.mark.full
def test_the_entry_for_another_gpu_keeps_the_users_packages(account, build_with_keras):
    build_with_keras("torch")
    fix = account.findings("torch", "--quick", "--gpu", "p100", status=1)["verdict"]["fix"]
    assert fix == f"envkit create torch-2.7-gpu --prefix {account.scratch} --with keras"
