"""Properties of the parsers: what they accept means what it said, and the rest is refused well.

The examples are the same on every run, by the profile in conftest.py.
"""

import contextlib
import json
import re
import shlex
import subprocess
import tomllib

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from labs import MINIMAL
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from poetry.core.constraints.version import Version, parse_constraint
from support import CHECKOUT, need

from envkit.activation.shells import TCL
from envkit.compat.gpus import parse_gpu
from envkit.compat.matrix import load_matrix
from envkit.compat.pythons import parse_python
from envkit.compat.versions import parse_driver
from envkit.envs.record import read_record
from envkit.errors import EnvkitError
from envkit.jobs.arrays import tasks_of
from envkit.locks.lock import parse_lock, read_lock
from envkit.onboarding.lab_file import read_lab
from envkit.projects.fit import fit
from envkit.projects.normalize import normalize
from envkit.projects.origin import FileLine
from envkit.projects.project import Project
from envkit.projects.readers.detect import read_file
from envkit.projects.readers.poetry import to_specifier
from envkit.projects.requested import with_command_line
from envkit.registries.credentials import strip_url_credentials, without_credentials
from envkit.sites.loading import load_site
from envkit.sites.module_names import cuda_candidates, cudnn_candidates
from envkit.sites.quota import read_gpfs_quotas, read_quota
from envkit.sites.units import clock_text, memory_text, parse_memory, parse_time
from envkit.system.documents import as_toml

MATRIX = load_matrix()
TESTS = CHECKOUT / "tests"
PIECES = [*"019.-_:,/=<;@[]{}'\"#\\$*²٣é \n\0", "==", "9" * 5000, "1e999", "3.8", "2.4"]
PIECES += [*"abGh", "ruamel", ".yaml", "cuda", "v100", "tf", "git+https://", "-e ", "-r "]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
NAME_PARTS = ["ruamel", "Zope", "a", "b2", "yaml", "yml", "toml", "txt", "git", "py"]
names = st.builds(
    str.join, st.sampled_from(".-_"), st.lists(st.sampled_from(NAME_PARTS), min_size=1, max_size=3)
)
versions = st.lists(st.sampled_from(["0", "1", "2", "10"]), min_size=1, max_size=3).map(".".join)
specifiers = st.just("") | st.builds(str.__add__, st.sampled_from(["==", ">=", " < "]), versions)
requirements = st.tuples(names, st.sampled_from(["", "[x]", "[x,y]"]), specifiers).map("".join)
quick = settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])


@contextlib.contextmanager
def refused_with_advice():
    """Allow the block to fail, but only with a message and a next step."""
    try:
        yield
    except EnvkitError as error:
        assert error.message and error.hint


def meaning(requirement):
    parsed = Requirement(requirement)
    return canonicalize_name(parsed.name), parsed.extras, parsed.specifier


def check_time(text):
    seconds = parse_time(text)
    assert seconds > 0 and parse_time(clock_text(seconds)) == seconds


def check_memory(text):
    size = parse_memory(text)
    assert size > 0 and parse_memory(memory_text(size)) >= size


def check_gpu(text):
    gpu = parse_gpu(text)
    assert parse_gpu(f" {text.upper()} ").architecture == gpu.architecture
    if gpu.capability:
        assert parse_gpu(gpu.capability).architecture == gpu.architecture


def check_driver(text):
    driver = parse_driver(text)
    assert re.fullmatch(r"[0-9]+(\.[0-9]+)*", driver) and parse_driver(driver) == driver


def check_python(text):
    python = parse_python(text)
    assert re.fullmatch(r"[0-9]+(\.[0-9]+)?", python) and parse_python(python) == python


def check_entry(text):
    entries = MATRIX.candidates(text)
    assert entries and all(entry in MATRIX.entries for entry in entries)


def check_package(text):
    [stored] = with_command_line(Project(), [text.replace("\0", "")]).requirements
    assert with_command_line(Project(), [stored]).requirements == [stored]


def check_array(text):
    tasks = tasks_of((), text.replace("\0", ""))
    assert all(isinstance(word, str) for task in tasks for word in task)


def check_task(text):
    tasks = tasks_of([text], None)
    assert tasks_of([shlex.join(task) for task in tasks], None) == tasks


def check_quota(text):
    assert read_quota(f"{text}\n", "Your quota") == read_quota(text, "Your quota")
    assert read_gpfs_quotas(f"{text}\n", "", None) == read_gpfs_quotas(text, "", None)


def check_modules(text):
    cuda, cudnn = f"cuda/{text[:250]}", f"cudnn/{text[:250]}"
    assert set(cuda_candidates([cuda], "11.0")) <= {cuda}
    assert set(cudnn_candidates([cudnn], "8.0.4", "11.0")) <= {cudnn}


WORD_CHECKS = [check_time, check_memory, check_gpu, check_driver, check_python, check_entry]
WORD_CHECKS += [check_package, check_array, check_task, check_quota, check_modules]


@pytest.mark.parametrize("check", WORD_CHECKS)
@given(text=texts)
@example(text="1:09:00")
@example(text="10G")
@example(text="v100")
@example(text="450.80")
@example(text="3.8")
@example(text="tf-2.4")
def test_a_word_is_read_consistently_or_refused(check, text):
    with refused_with_advice():
        check(text)


@quick
@given(requirement=requirements)
@example(requirement="ruamel.yaml")
def test_any_valid_requirement_is_taken_from_the_command_line(requirement):
    [stored] = with_command_line(Project(), [requirement]).requirements
    assert meaning(stored) == meaning(requirement)


FORMATS = {
    "requirements": ("# Packages\n\n", "{}\n", ""),
    "environment": ("dependencies:\n- pip:\n", "  - {}\n", ""),
    "pyproject": ("[project]\ndependencies = [\n", '  "{}",\n', "]\n"),
}


@pytest.mark.parametrize("name", FORMATS)
@quick
@given(lines=st.lists(requirements, min_size=1, max_size=5, unique_by=lambda r: meaning(r)[0]))
def test_each_format_gives_back_its_requirements_with_their_lines(tmp_path, name, lines):
    head, line, foot = FORMATS[name]
    path = tmp_path / "deps"
    path.write_text(head + "".join(map(line.format, lines)) + foot)
    project = read_file(path)
    assert list(map(meaning, project.requirements)) == list(map(meaning, lines))
    origins = [each.origin for each in project.dependencies]
    assert origins == [FileLine(path, 3 + index) for index in range(len(lines))]
    assert project.changes == []


@given(st.sampled_from(["^", "~", "", "=", ">=", "<", "!="]), versions, versions)
def test_a_poetry_range_allows_what_poetry_allows(operator, version, candidate):
    specifier = SpecifierSet(to_specifier(operator + version, FileLine(CHECKOUT, 1)))
    poetry_allows = parse_constraint(operator + version).allows(Version.parse(candidate))
    assert (candidate in specifier) == poetry_allows


KNOWN = ["numpy", "h5py", "sklearn", "pywin32", "cudnn", "tensorflow-addons", "pandas", "keras"]


@quick
@given(pins=st.dictionaries(st.sampled_from(KNOWN), specifiers))
def test_fitting_reports_each_line_that_it_changes_and_then_changes_no_more(tmp_path, pins):
    [entry] = MATRIX.candidates("tf-2.4-gpu")
    (tmp_path / "deps").write_text("".join(name + pin + "\n" for name, pin in pins.items()))
    read = read_file(tmp_path / "deps")
    fitted = fit(normalize(read, MATRIX), entry, entry.python)
    changed = {
        each.name for each in read.dependencies if each.requirement not in fitted.requirements
    }
    assert changed <= {change.package for change in fitted.changes}
    assert fit(normalize(fitted, MATRIX), entry, entry.python).requirements == fitted.requirements


def check_project_file(path):
    project = read_file(path)
    line_count = len(path.read_bytes().splitlines())
    for dependency in normalize(project, MATRIX).dependencies:
        assert dependency.origin.path == path and 1 <= dependency.origin.line <= line_count
        if not dependency.url:
            assert Requirement(dependency.requirement).specifier == dependency.versions


def check_lock_file(path):
    lock = read_lock(path)
    assert parse_lock(as_toml(lock).decode(), path).digest == lock.digest


def check_lab_file(path):
    assert set(read_lab(path).file.envs) == set(tomllib.loads(path.read_text())["envs"])


def check_site_file(path):
    site = load_site(str(path))
    assert site.scheduler == tomllib.loads(path.read_text()).get("scheduler", site.scheduler)


def check_record_file(path):
    assert read_record(path.parent).name == json.loads(path.read_bytes())["name"]


POETRY = """\
[tool.poetry.dependencies]
python = "^3.8"
a = {version = "~1.2", python = "<4"}
b = {version = "^0.1 || ^1", python = "~2.7 || ^3.6", platform = "!=win32"}
"""
FILES = {
    **{path.name: (check_project_file, path.read_bytes()) for path in TESTS.glob("samples/[0-9]*")},
    "pyproject.toml": (check_project_file, POETRY.encode()),
    "envkit.toml": (check_lab_file, MINIMAL.encode()),
    "lock.toml": (check_lock_file, (TESTS / "stored/v2/lock.toml").read_bytes()),
    "site.toml": (check_site_file, (TESTS / "stored/v1/site.toml").read_bytes()),
    "record.json": (check_record_file, (TESTS / "stored/v1/record.json").read_bytes()),
}


@pytest.mark.parametrize("name", sorted(FILES))
def test_the_files_are_read_as_they_are(tmp_path, name):
    check, content = FILES[name]
    (tmp_path / name).write_bytes(content)
    check(tmp_path / name)


@pytest.mark.parametrize("name", sorted(FILES))
@quick
@given(offset=st.integers(0, 10_000), cut=st.integers(0, 12), text=texts)
def test_a_file_with_any_slip_is_read_consistently_or_refused(tmp_path, name, offset, cut, text):
    check, content = FILES[name]
    offset %= len(content)
    (tmp_path / name).write_bytes(content[:offset] + text.encode() + content[offset + cut :])
    with refused_with_advice():
        check(tmp_path / name)


@given(st.integers(1, 300 * 24 * 60), st.integers(1, 4_000_000))
def test_times_and_sizes_come_back_as_they_were_written(minutes, mebibytes):
    assert parse_time(clock_text(minutes * 60)) == minutes * 60
    assert parse_memory(memory_text(mebibytes << 20)) == mebibytes << 20


@given(st.text("abc%!$+:", min_size=1).map("s3cret".__add__))
def test_no_password_survives(password):
    url = f"see https://me:{password}@a.test/simple?token=s3cret&x=1"
    assert "s3cret" not in strip_url_credentials(url) + without_credentials(url)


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
