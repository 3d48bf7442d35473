"""A mirror that misbehaves."""

import pytest

CREATE = ("create", "tiny-1.0-gpu", "--kind", "venv")
FILES = ["tiny-1.0.0-py3", "tinycuda-1.0"]


@pytest.fixture
def patient(member):
    member.variables |= {"UV_HTTP_RETRIES": "1", "UV_HTTP_TIMEOUT": "1"}
    return member


def fetches(registry, file):
    return sum(file in path for path in registry.requests)


@pytest.mark.parametrize("fault", ["drop", "stall", "truncate", "corrupt", 404, 429, 503])
@pytest.mark.parametrize("file", FILES)
def test_a_lasting_fault_ends_with_advice_and_a_rerun_succeeds(patient, registry, file, fault):
    registry.faults[file] = [fault] * 100
    told = patient.json(*CREATE, status=1)
    assert file.split("-")[0] in told["detail"]
    assert told["hint"]
    assert 1 <= fetches(registry, file) <= 8
    assert list(patient.scratch.glob("envkit/builds/*")) == []
    registry.faults.clear()
    patient.envkit(*CREATE)


@pytest.mark.parametrize("fault", ["drop", "truncate", 503])
def test_a_passing_fault_is_retried(patient, registry, fault):
    registry.faults = {file: [fault] for file in FILES}
    patient.envkit(*CREATE)
    assert [fetches(registry, file) for file in FILES] == [2, 2]


@pytest.mark.parametrize(("slow", "finished"), [FILES, FILES[::-1]])
def test_finished_downloads_are_kept(patient, registry, slow, finished):
    registry.faults[slow] = ["stall"] * 100
    patient.envkit(*CREATE, status=1)
    registry.faults.clear()
    patient.envkit(*CREATE)
    assert fetches(registry, finished) == 1
