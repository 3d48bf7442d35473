"""A mirror that misbehaves."""

import pytest
from support import in_full_run

CREATE = ("create", "tiny-1.0-gpu", "--kind", "venv")
FILES = ["tiny-1.0.0-py3", "tinycuda-1.0"]
UNREACHABLE = "The registry cannot be reached. Use a node with a network"
RERUN = "Run the same command again; finished downloads are kept."
BUSY = "The registry is busy or down. Try again later"
ADVICE = {
    "drop": UNREACHABLE,
    "stall": RERUN,
    "truncate": RERUN,
    "corrupt": RERUN,
    404: "The registry does not have that file. If it is a site's mirror, tell whoever runs it.",
    429: BUSY,
    503: BUSY,
}
# Only for stalls: it would also end an installer's pause between retries, and hide the fault.
IMPATIENT = {"UV_HTTP_TIMEOUT": "1"}


@pytest.fixture
def patient(member):
    member.variables["UV_HTTP_RETRIES"] = "1"
    return member


def fetches(registry, file):
    return sum(file in path for path in registry.requests)


@pytest.mark.parametrize("file", [FILES[0], *in_full_run(FILES[1])])
def test_each_lasting_fault_gets_its_advice_and_a_rerun_succeeds(patient, registry, file):
    for fault, advice in ADVICE.items():
        registry.requests.clear()
        registry.faults[file] = [fault] * 100
        told = patient.json(*CREATE, status=1, **(IMPATIENT if fault == "stall" else {}))
        assert told["hint"].startswith(advice), (fault, told)
        assert file.split("-")[0] in told["detail"], fault
        assert 1 <= fetches(registry, file) <= 8, fault
        assert list(patient.scratch.glob("envkit/builds/*")) == [], fault
    registry.faults.clear()
    assert patient.json(*CREATE)["created"]


@pytest.mark.parametrize("fault", ["drop", "truncate", 503])
def test_a_passing_fault_is_retried(patient, registry, fault):
    registry.faults = {file: [fault] for file in FILES}
    patient.envkit(*CREATE)
    assert [fetches(registry, file) for file in FILES] == [2, 2]


@pytest.mark.parametrize(("slow", "finished"), [FILES, FILES[::-1]])
def test_finished_downloads_are_kept(patient, registry, slow, finished):
    registry.faults[slow] = ["stall"] * 100
    patient.envkit(*CREATE, status=1, **IMPATIENT)
    registry.faults.clear()
    registry.requests.clear()
    patient.envkit(*CREATE)
    assert (fetches(registry, slow), fetches(registry, finished)) == (1, 0)
