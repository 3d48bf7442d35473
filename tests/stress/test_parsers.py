"""Any text gives each parser a result or a message, and each renderer's text comes back."""

import shlex
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from labs import MINIMAL
from support import CHECKOUT, need

from envkit.activation.shells import TCL
from envkit.compat.gpus import parse_gpu
from envkit.compat.matrix import load_matrix
from envkit.compat.versions import parse_driver
from envkit.envs.record import read_record
from envkit.errors import EnvkitError
from envkit.jobs.arrays import tasks_of
from envkit.locks.lock import read_lock
from envkit.locks.requests import parse_python
from envkit.onboarding.lab_file import read_lab
from envkit.projects.normalize import clean
from envkit.projects.project import Project
from envkit.projects.readers.detect import add_typed_dependencies, read_file
from envkit.registries.credentials import strip_url_credentials, without_credentials
from envkit.sites.loading import load_site
from envkit.sites.module_names import cuda_candidates, cudnn_candidates
from envkit.sites.quota import read_quota
from envkit.sites.units import clock_text, memory_text, parse_memory, parse_time

MATRIX = load_matrix()
TESTS = CHECKOUT / "tests"
PIECES = [*"019.-:,/=<;@[]{}'\"#\\$*²٣é \n\0", "=="]
PIECES += ["9" * 5000, "G", "h", "cuda", "v100", "tf", "git+https://", "-e ", "-r ", "1e999"]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
WORDS = {
    "time": parse_time,
    "memory": parse_memory,
    "gpu": parse_gpu,
    "driver": parse_driver,
    "python": parse_python,
    "entry": MATRIX.candidates,
    "package": lambda text: add_typed_dependencies([text.replace("\0", "")], Project()),
    "array": lambda text: tasks_of((), text.replace("\0", "")),
    "each": lambda text: tasks_of([text], None),
    "quota": read_quota,
    "modules": lambda text: (
        cuda_candidates([f"cuda/{text[:250]}"], "11.0"),
        cudnn_candidates([f"cudnn/{text[:250]}"], "8.0.4", "11.0"),
    ),
}
PYPROJECT = '[tool.poetry.dependencies]\npython = "^3.8"\na = {version = "~1.2", python = "<4"}\n'


def read_project(path):
    project = read_file(path)
    if isinstance(project, Project):
        clean(project, MATRIX)


FILES = {
    **{p.name: (read_project, p.read_bytes()) for p in TESTS.glob("samples/[0-9]*")},
    "pyproject.toml": (read_project, PYPROJECT.encode()),
    "envkit.toml": (read_lab, MINIMAL.encode()),
    "lock.toml": (read_lock, (TESTS / "stored/v2/lock.toml").read_bytes()),
    "site.toml": (lambda p: load_site(str(p)), (TESTS / "stored/v1/site.toml").read_bytes()),
    "record.json": (
        lambda p: read_record(p.parent),
        (TESTS / "stored/v1/record.json").read_bytes(),
    ),
}


@pytest.mark.parametrize("name", WORDS)
@given(text=texts)
def test_a_word_is_read_or_refused(name, text):
    try:
        WORDS[name](text)
    except EnvkitError as error:
        assert error.hint


@pytest.mark.parametrize("name", sorted(FILES))
@reusing_fixtures
@given(place=st.integers(0, 10_000), cut=st.integers(0, 12), text=texts)
def test_a_file_with_any_slip_is_read_or_refused(tmp_path, name, place, cut, text):
    read, content = FILES[name]
    place %= len(content)
    (tmp_path / name).write_bytes(content[:place] + text.encode() + content[place + cut :])
    try:
        read(tmp_path / name)
    except EnvkitError as error:
        assert error.hint


@given(st.integers(1, 300 * 24 * 60), st.integers(1, 4_000_000))
def test_times_and_sizes_come_back_as_they_were_written(minutes, mebibytes):
    assert parse_time(clock_text(minutes * 60)) == minutes * 60
    assert parse_memory(memory_text(mebibytes << 20)) == mebibytes << 20


@given(st.text("abc%!$+:", min_size=1).map("s3cret".__add__))
def test_no_password_survives(password):
    address = f"see https://me:{password}@a.test/simple?token=s3cret&x=1"
    assert "s3cret" not in strip_url_credentials(address) + without_credentials(address)


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_a_tasks_words_come_back(words):
    assert tasks_of([shlex.join(words)], None) == [words]


@settings(max_examples=30)
@given(st.lists(st.text(" \t\n\\\"'$[]{};#%aé"), max_size=10))
def test_text_in_a_modulefile_stays_text(words):
    script = "".join(f"puts -nonewline {TCL.quote(word + '|')}\n" for word in words)
    shown = subprocess.run(
        need("tclsh"), input=script.encode(), capture_output=True, env={"LANG": "C.UTF-8"}
    )
    assert shown.stdout.decode().split("|")[:-1] == words
