"""Verdicts, and the spellings of GPUs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from envkit.activation.gpu_guard import failing_architectures
from envkit.compat.gpus import Gpu, parse_gpu
from envkit.compat.matrix import load_matrix
from envkit.compat.nvidia import nvidia
from envkit.compat.selection import alternatives, describe_alternatives, gpu_counterpart
from envkit.compat.verdict import Level, Target, judge
from envkit.compat.versions import numbers

MATRIX = load_matrix()


def verdict(entry_name, gpus, driver=None, glibc=None):
    [entry] = MATRIX.candidates(entry_name)
    return judge(entry, Target(tuple(map(parse_gpu, gpus.split())), driver, glibc))


@pytest.mark.parametrize(
    ("entry_name", "gpus", "driver", "level", "reason"),
    [
        ("tf-2.4-gpu", "k80", "470", "works", "native code"),
        ("tf-2.15-gpu", "k80", "470", "fails", "no code for K80"),
        ("tf-2.14-gpu", "k80", "470.82.01", "caveat", "minor-version"),
        ("tf-2.14-gpu", "k80", None, "caveat", "minor-version"),
        ("tf-2.4-gpu", "k80", "535", "fails", "last branch is 470"),
        ("tf-2.4-gpu", "3.0", "470", "fails", "no code"),
        ("tf-1.15-gpu", "a100", "535", "fails", "cuDNN 7.6.5 predate"),
        ("tf-2.3-gpu", "a100", "535", "fails", "cuDNN 7.6.5 predate"),
        ("tf-2.3-gpu", "t4", "418.67", "works", "native code"),
        ("tf-2.3-gpu", "t4", "440.33", "works", "XLA, which is off"),
        ("tf-2.22-gpu", "v100", "580", "works", "cuDNN 9.10.2 has native code"),
        ("tf-2.22-gpu", "p100", "535.54", "caveat", "minor-version"),
        ("tf-2.22-gpu", "v100", "590", "fails", "last branch is 580"),
        ("tf-2.22-gpu", "a100", "520.61.05", "fails", "525.60.13"),
        ("tf-2.15-gpu", "rtx5090", "580", "caveat", "ptxas 12.2"),
        ("tf-2.16-gpu", "rtx5090", "580", "fails", "sm_90a"),
        ("tf-2.18-gpu", "rtx5090", "580", "fails", "sm_90a"),
        ("tf-2.20-gpu", "b200", "580", "fails", "sm_90a"),
        ("tf-2.20-gpu", "h200", "580", "works", "has code for H200"),
        ("tf-2.21-gpu", "b200", "580", "caveat", "PTX"),
        ("tf-2.21-gpu", "b300", "580", "fails", "ptxas does not know"),
        ("tf-2.22-gpu", "b200", "580", "fails", "XLA aborts"),
        ("tf-2.22-gpu", "rtx5090", "580", "caveat", "PTX"),
        ("torch-2.10-gpu", "rtx5090", "580", "works", "native code"),
        ("torch-2.10-gpu", "gh200", "580", "fails", "Arm"),
        ("torch-2.10-gpu", "grace_hopper", "580", "fails", "Arm"),
        ("torch-2.10-gpu", "nvidia_gb200", "580", "fails", "Arm"),
        ("torch-2.10-gpu", "gb300", "580", "fails", "Arm"),
        ("torch-2.10-gpu", "12.1", "580", "fails", "Arm"),
        ("torch-2.10-gpu", "9.0", "580", "works", "native code"),
        ("tf-2.22-cpu", "gh200", None, "fails", "Arm"),
        ("tf-2.17-gpu", "m40", "550", "fails", "no code"),
        ("tf-2.4-gpu", "v100", "418", "fails", "too old"),
        ("tf-2.4-gpu", "", "418.87.01", "fails", "too old"),
        ("tf-2.4-gpu", "h100", "535", "caveat", "PTX"),
        ("tf-2.4-gpu", "h100", "470", "fails", "predates H100"),
        ("tf-2.4-gpu", "rtx3090", "470", "works", "native code"),
        ("tf-2.15-gpu", "v100", "535.54", "works", "535.54.03"),
        ("tf-2.15-gpu", "v100 k80", None, "fails", "K80"),
        ("tf-1.8-gpu", "p100", "390.46", "works", "native code"),
        ("tf-1.4-gpu", "v100", "418", "fails", "predate"),
        ("tf-2.4-gpu", "nonesuch", "535", "unknown", "not known"),
        ("tf-2.4-gpu", "nonesuch", "418", "fails", "too old"),
        ("tf-2.22-gpu", "19.0", "999", "unknown", "table of GPUs"),
        ("tf-2.4-gpu", "", None, "unknown", "--gpu"),
        ("tf-2.4-cpu", "v100", "418", "caveat", "never uses a GPU"),
    ],
)
def test_verdicts(entry_name, gpus, driver, level, reason):
    result = verdict(entry_name, gpus, driver)
    assert str(result.level) == level
    assert reason in " ".join(result.deciding)


@pytest.mark.parametrize(
    ("entry_name", "level"),
    [("tf-2.20-gpu", "works"), ("tf-2.21-gpu", "fails"), ("tf-2.22-cpu", "fails")],
)
def test_glibc_of_centos_7(entry_name, level):
    assert str(verdict(entry_name, "", "575", "2.17").level) == level


def test_the_locked_cudnn_decides_as_much_as_the_wheel():
    [entry] = MATRIX.candidates("tf-2.22-gpu")
    later = entry.with_cuda(replace(entry.stack, cudnn="9.29.0", cudnn_native=(75, 80, 90)))
    assert judge(later, Target((parse_gpu("v100"),))).deciding == [
        "cuDNN 9.29.0 has no code for V100 (7.0): it starts at 7.5."
    ]


def test_a_known_fault_spares_a_wheel_with_native_code_or_a_newer_ptxas():
    [old], [new] = MATRIX.candidates("tf-2.18-gpu"), MATRIX.candidates("tf-2.21-gpu")
    rebuilt = replace(old, code=replace(old.code, native=(90, 100)))
    newer_ptxas = new.with_cuda(replace(new.stack, ptxas="12.9"))
    for entry in (rebuilt, newer_ptxas):
        assert judge(entry, Target((parse_gpu("b300"),), "580")).level == Level.CAVEAT


def test_the_advice_and_the_guard_follow_a_known_fault():
    [entry] = MATRIX.candidates("tf-2.18-gpu")
    text = describe_alternatives(MATRIX, entry, Target((parse_gpu("rtx5090"),), "575.57"))
    assert "work: tf-2.21-gpu (with a caveat), tf-2.15-gpu (with a caveat)." in text
    assert text.endswith("no caveat there: torch-2.10-gpu, jax-0.12-gpu.")
    failing = failing_architectures(entry)
    assert {100, 103, 120} <= set(failing)
    assert 90 not in failing


@pytest.mark.parametrize(
    ("entry_name", "gpu", "offered"),
    [
        ("tf-2.4-cpu", "v100", "tf-2.4-gpu"),
        ("tf-1.8-cpu", "v100", "tf-2.22-gpu"),
        ("tf-2.15-cpu", "k80", "tf-2.14-gpu"),
        ("tf-2.4-cpu", "3.0", None),
    ],
)
def test_a_cpu_entrys_counterpart_can_be_created_and_runs(entry_name, gpu, offered):
    found = gpu_counterpart(MATRIX, *MATRIX.candidates(entry_name), Target((parse_gpu(gpu),)))
    assert (found and found.name) == offered


entries = st.sampled_from(MATRIX.entries)
gpus = st.sampled_from([parse_gpu(capability) for capability in nvidia().capability])
drivers = st.one_of(
    st.sampled_from(list(nvidia().first_driver.values())),
    st.builds("{}.{}.{}".format, st.integers(300, 620), st.integers(0, 130), st.integers(0, 15)),
).map(lambda driver: driver if driver.count(".") == 2 else f"{driver}.0")


@given(entries, gpus, drivers, drivers)
def test_a_newer_driver_never_makes_it_worse_short_of_the_last_branch(entry, gpu, one, other):
    older, newer = sorted([one, other], key=numbers)
    before, after = (judge(entry, Target((gpu,), driver)).level for driver in (older, newer))
    if entry.is_gpu and numbers(newer)[0] > int(gpu.facts.last_driver or 999):
        assert after == Level.FAILS
    else:
        assert after <= before


@given(entries, st.lists(gpus, min_size=1, max_size=3), st.none() | drivers)
def test_several_gpus_get_the_worst_of_their_verdicts(entry, several, driver):
    each = [judge(entry, Target((gpu,), driver)).level for gpu in several]
    assert judge(entry, Target(tuple(several), driver)).level == max(each)


@given(entries, gpus, drivers)
def test_what_is_offered_instead_works_and_something_is_offered_if_it_can_be(entry, gpu, driver):
    target = Target((gpu,), driver)
    family = [
        other for other in MATRIX.family(entry.family) if other.is_installable and other != entry
    ]
    working = [other for other in family if judge(other, target).level != Level.FAILS]
    offered = alternatives(MATRIX, entry, target)
    assert all(other in working for other in offered)
    assert bool(offered) == bool(working)


SPELLINGS = {
    "3.5": ["k40m", "Tesla K20Xm", "GeForce GTX TITAN Black"],
    "3.7": ["k80", "Tesla K80", "gpu:k80:8", "kepler"],
    "5.2": ["Tesla M40 24GB", "GeForce GTX TITAN X"],
    "6.0": ["Tesla P100-PCIE-16GB", "p100l", "GPU_SKU:P100_PCIE"],
    "6.1": ["1080ti", "gtx_1080_ti", "NVIDIA TITAN Xp", "TITAN X (Pascal)", "Tesla P40"],
    "7.0": ["Tesla V100-SXM2-32GB", "v100-32g", "v100l", "V100S", "teslav100", "v10032gb", "volta"],
    "7.5": [
        "RTX 2080 Ti",
        "2080ti",
        "rtx2080ti",
        "Tesla T4",
        "Quadro RTX 6000",
        "rtx8000",
        "sm_75",
    ],
    "8.0": ["NVIDIA A100-SXM4-80GB", "gpu:A100.80gb:4(S:0-1)", "NVIDIA A30", "8.0", "GPU_CC:8.0"],
    "8.0 ": ["NVIDIA A100-SXM4-40GB MIG 1g.5gb", "nvidia_a100_3g.39gb", "a100_1g.10gb", "2g.10gb"],
    "8.6": ["NVIDIA RTX A6000", "a6000", "NVIDIA A10", "a40", "NVIDIA GeForce RTX 3090", "86"],
    "8.9": ["NVIDIA RTX 6000 Ada Generation", "rtx_6000_ada", "NVIDIA L40S", "l4", "4090"],
    "9.0": ["NVIDIA H100 80GB HBM3", "nvidia_h100_80gb_hbm3_1g.10gb", "H200 NVL", "GH200 480GB"],
    "10.0": ["NVIDIA B200", "blackwell", "sm_100", "10.0"],
    "12.0": ["NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX 5090", "compute_120", " 12.0\r"],
    "12.0 ": ["rtx_6000_pro", "rtx6000pro", "RTX 6000 Blackwell", "rtx6000_blackwell"],
    "6.1 ": ["gtx titan xp", "GeForce GTX TITAN X (Pascal)"],
    "7.5 ": ["2080super", "NVIDIA GeForce RTX 2080 SUPER"],
    "8.9 ": ["a5000 ada", "NVIDIA RTX 4000 SFF Ada Generation"],
    "": ["k80 a100", "a100 a40", "RTX 8000 Blackwell"],
    None: ["", "gpu", "v1000", "a1", "1g.10gb", "mi250x", "rtx", "x" * 10_000],
}


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        (name, (key or "").strip() or None)
        for key, spellings in SPELLINGS.items()
        for name in spellings
    ],
    ids=lambda value: str(value)[:40],
)
def test_gpu_spellings(name, capability):
    assert parse_gpu(name).capability == capability


@pytest.mark.parametrize("name", ["8.0", "sm_80", "GPU_CC:8.0"])
def test_a_capability_names_no_model(name):
    gpu = parse_gpu(name)
    assert gpu == Gpu.from_capability("8.0")
    assert (gpu.is_capability_only, str(gpu)) == (True, "capability 8.0")


def test_a_named_gpu_is_not_capability_only_whatever_it_is_called():
    named = [*map(parse_gpu, ["a100", "ampere", "nonesuch", ""]), Gpu("capability test card", 80)]
    assert not any(gpu.is_capability_only for gpu in named)


def test_every_model_is_known_by_its_own_name():
    for capability, facts in nvidia().capability.items():
        assert {parse_gpu(f"NVIDIA {model}").capability for model in facts.models} == {capability}
