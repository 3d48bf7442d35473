"""Input past a limit is refused with its cause, in little memory. Pipes are waited for."""

import bz2
import gzip
import io
import os
import resource
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from labs import MINIMAL
from support import CHECKOUT

from envkit.diagnosis import logs, scan
from envkit.diagnosis.explain import new_scanner
from envkit.errors import UsageError
from envkit.locks import bundle
from envkit.system.inputs import read_text
from envkit.system.toml_text import parse_toml
from envkit.system.yaml_text import load_yaml

MAX_MEMORY_BYTES = 1_500_000 * 1024
STORED_BUNDLE = CHECKOUT / "tests/stored/v1/bundle.tar"
FILE = ("create", "tf-2.4-cpu", "--dry-run", "--file")
LAB, SITE, MATRIX = ("lab", "check"), ("site", "show"), ("matrix", "--matrix")
INSPECT = ("matrix", "inspect")
NINES = "9" * 5000
DEEP = "nested too deeply, past the limit of 20 levels"
LONG_NUMBER = "past the limit of 100 digits"


@pytest.fixture
def refusal(account):
    """Run envkit under a cap on memory, on a file with some content, and return its error."""

    def refusal(command, name, content=None):
        if content is not None:
            content = content if isinstance(content, bytes) else content.encode()
            (account.home / name).write_bytes(content)
        cap = (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES)
        done = subprocess.run(
            [*account.command, *command, name],
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, cap),
            timeout=300,
            **account.options(),
        )
        assert done.returncode == 2, done.stderr[-2000:]
        cause, *_, next_step = done.stderr.splitlines()
        assert cause.startswith("error: ") and not next_step.startswith(" ")
        assert len(done.stderr) < 1500
        return cause

    return refusal


def tar_header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def tar_member(name, content, kind=tarfile.REGTYPE):
    return tar_header(name, len(content), kind) + content + bytes(-len(content) % 512)


DEEP_KEY = "a." * 40_000 + "b = 1"
DEEP_TABLE = "[" + "a." * 200_000 + "b]"


@pytest.mark.parametrize("text", [DEEP_KEY, DEEP_TABLE], ids=["key", "table"])
@pytest.mark.parametrize("command", [FILE, LAB, SITE, MATRIX], ids=lambda command: command[0])
def test_a_deep_key_in_any_toml_file(refusal, command, text):
    assert f"line 2: it is {DEEP}" in refusal(command, "f.toml", f"version = 1\n{text}")


def test_a_deep_key_in_a_lock_or_a_bundle(refusal, account):
    lock = f'version = 1\nentry = "a"\ninputs = "b"\n{DEEP_KEY}'
    assert DEEP in refusal(FILE, "lock.toml", lock)
    assert DEEP in refusal(FILE, "b.tar", tar_member(bundle.MANIFEST, DEEP_KEY.encode()))
    (account.home / "envkit.lock.toml").write_text(lock)
    lab = MINIMAL.replace("tiny-1.0-gpu", "tf-2.4-cpu").replace("$SCRATCH", "scratch")
    assert DEEP in refusal(LAB, "envkit.toml", lab)


TOML_PAST_LIMITS = {
    "quoted key": ("\"a\" . 'b' ." * 11 + "c = 1", DEEP),
    "inline key": ("x = {" + "a." * 20 + "b = 1}", DEEP),
    "after a string": ('x = """a\\""""\n' + "a." * 20 + "b = 1", DEEP),
    "arrays": ("x = " + "[" * 21 + "]" * 21, DEEP),
    "inline tables": ("x = " + "{a = " * 21 + "1" + "}" * 21, DEEP),
    "hexadecimal": ("x = 0x" + "f" * 5000, LONG_NUMBER),
    "underscores": ("x = " + "9_" * 5000 + "9", LONG_NUMBER),
    "values": ("x = [" + "1," * 500_000 + "]", "500,000 values"),
    "lines": ("\n" * 250_001, "250,000 lines"),
}


@pytest.mark.parametrize("case", TOML_PAST_LIMITS)
def test_toml_past_a_limit(case):
    text, cause = TOML_PAST_LIMITS[case]
    with pytest.raises(UsageError, match=cause):
        parse_toml(text, Path("f.toml"))


def test_strings_and_comments_do_not_count_towards_tomls_limits():
    value = "a.[{" * 50
    forms = ['"{}"', "'{}'", '"""\n{}"""', "'''\n{}'''"]
    text = f"x = [  # {value}\n{', '.join(form.format(value) for form in forms)}]\n"
    parsed = parse_toml(text + "a." * 19 + "b = " + "[" * 20 + "]" * 20, Path("f.toml"))
    assert parsed["x"] == [value] * 4


POETRY = "[tool.poetry.dependencies]\nnumpy = "
PROJECTS_PAST_LIMITS = {
    "integer.toml": (f"[project]\nx = {NINES}", f"line 2: a number is {LONG_NUMBER}"),
    "caret.toml": (f'{POETRY}"^{NINES}"', LONG_NUMBER),
    "alternatives.toml": (POETRY + '{python = "' + "3.6 || " * 9000 + '3.8"}', "200 characters"),
    "conda-lock.yml": (f"package:\n- {{name: a, version: '{NINES}'}}", LONG_NUMBER),
    "aliases.yml": (f'x: &a "{"x" * 10**6}"\nchannels: [{"*a, " * 100_000}]', "or 4 MB"),
    "empty-lines.txt": ("\n" * 3_900_000, "250,000 lines"),
    "pythons.txt": ("python==3.8\n" * 100_000, "5,000 packages"),
}


@pytest.mark.parametrize("name", PROJECTS_PAST_LIMITS)
def test_a_project_past_a_limit(refusal, name):
    text, cause = PROJECTS_PAST_LIMITS[name]
    assert cause in refusal(FILE, name, text)


def test_included_files_count_together(refusal, account):
    (account.home / "0.txt").write_text(f"#{'x' * 98}\n" * 38_000)
    for number in range(1, 190):
        os.link(account.home / "0.txt", account.home / f"{number}.txt")
    includes = "".join(f"-r {number}.txt\n" for number in range(190))
    assert "4 MB or 250,000 lines together" in refusal(FILE, "r.txt", includes)
    (account.home / "empty.txt").touch()
    assert "5,000 options" in refusal(FILE, "r.txt", "-r empty.txt\n" * 200_000)


def test_merged_aliases_in_settings():
    levels = [f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}" for n in range(12)]
    with pytest.raises(UsageError, match="500,000 values"):
        load_yaml("\n".join(["a0: &a0 {x: y}", *levels]), Path(".condarc"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[" * 100_000, "nested too deeply"), (f'{{"version": {NINES}}}', LONG_NUMBER)],
    ids=["deep", "number"],
)
def test_json_past_a_limit(refusal, text, cause):
    assert cause in refusal(MATRIX, "f.json", text)


BAD_BUNDLES = {
    "long name": (tar_header(bundle.MANIFEST, 3 * 10**9, tarfile.GNUTYPE_LONGNAME), "8,192 bytes"),
    "pax": (tar_header(bundle.MANIFEST, 3 * 10**9, tarfile.XHDTYPE), "8,192 bytes"),
    "chain": (tar_member(bundle.MANIFEST, b"x", tarfile.GNUTYPE_LONGNAME) * 2000, "malformed"),
    "manifest": (tar_header(bundle.MANIFEST, 3 * 10**9), "past the limit of 4 MB"),
    "compressed": (gzip.compress(tar_header(bundle.MANIFEST, 0)), "compressed with gzip"),
}


@pytest.mark.parametrize("case", BAD_BUNDLES)
def test_a_bundle_past_a_limit(refusal, case):
    content, cause = BAD_BUNDLES[case]
    assert cause in refusal(FILE, "b.tar", content + bytes(1024))


def test_a_bundle_with_too_many_files(tmp_path, monkeypatch):
    with tarfile.open(STORED_BUNDLE) as archive:
        documents = [tar_member(m.name, archive.extractfile(m).read()) for m in list(archive)[:2]]
    (tmp_path / "b.tar").write_bytes(b"".join(documents) + tar_header("x", 0) * 4)
    monkeypatch.setattr(bundle, "MAX_FILES", 3)
    with pytest.raises(UsageError, match="past the limit of 3 files"):
        bundle.unpack(tmp_path / "b.tar", tmp_path)


@pytest.mark.parametrize(
    ("member", "cause"),
    [("a.dist-info/METADATA", "4 MB"), ("tensorflow/libtensorflow_cc.so.2", "50 times its size")],
)
def test_a_wheel_that_unpacks_to_too_much(refusal, member, cause):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, bytes(5_000_000))
    assert f"past the limit of {cause}" in refusal(INSPECT, "a.whl", wheel.getvalue())


@pytest.mark.parametrize(
    ("command", "cause"), [(INSPECT, "a device"), (("explain",), "a device"), (FILE, "4 MB")]
)
def test_an_endless_device(refusal, command, cause):
    assert cause in refusal(command, "/dev/zero")


@pytest.mark.parametrize(
    ("compress", "text"), [(bz2.compress, b"\0"), (gzip.compress, b"y\n"), (gzip.compress, b"ab")]
)
def test_a_compressed_log_that_only_repeats_itself(refusal, compress, text):
    assert "only repeats itself" in refusal(["explain"], "log", compress(text * 10**6) * 5000)


def test_a_log_too_large_to_read(refusal, account):
    (account.home / "log").touch()
    os.truncate(account.home / "log", scan.MAX_LOG_BYTES + 1)
    assert "past the limit of 20 GB" in refusal(["explain"], "log")


def test_a_plain_log_may_repeat_itself_but_a_pipe_may_not(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MAX_REPEATED_BYTES", scan.CHUNK_BYTES)
    (tmp_path / "log").write_text("Retrying the download\n" * 150_000 + "Disk quota exceeded\n")
    scanner = new_scanner()
    logs.scan_file(scanner, str(tmp_path / "log"))
    assert [hit.number for hit in scanner.hits["Disk quota exceeded"]] == [150_001]
    with (
        subprocess.Popen(["yes"], stdout=subprocess.PIPE) as writer,
        pytest.raises(UsageError, match="only repeats itself"),
    ):
        logs.scan_file(scanner, f"/dev/fd/{writer.stdout.fileno()}")


LAB_OF_A_FILE = 'version = 1\nprefix = "s"\n[envs.a]\nentry = "tf-2.4-cpu"\nfile = "pipe.txt"\n'
PIPES = {
    "pipe.txt": (FILE, "pandas\n"),
    "pipe.yml": (FILE, "dependencies: [pandas]\n"),
    "pipe.toml": (FILE, '[project]\ndependencies = ["pandas"]\n'),
    "lab.toml": (LAB, LAB_OF_A_FILE.replace('file = "pipe.txt"', "")),
    "site.toml": (SITE, 'version = 1\nextends = "slurm"\n'),
    "matrix.toml": (MATRIX, "version = 1\n"),
    "log": (("explain",), "Epoch 1/5\n"),
}


def feed_after_the_note(process, pipe, text):
    """Write to a pipe once envkit has said that it waits for it, and see envkit succeed."""
    with process:
        try:
            note = next(line for line in process.stderr if line.startswith("Waiting for "))
            assert note.endswith(f"{pipe.name}.\n")
            pipe.write_text(text)
            _, errors = process.communicate(timeout=300)
            assert process.returncode == 0, errors
        finally:
            process.kill()


@pytest.mark.parametrize("name", PIPES)
def test_a_pipe_is_waited_for(account, name):
    command, text = PIPES[name]
    os.mkfifo(account.home / name)
    feed_after_the_note(account.start(*command, name), account.home / name, text)


def test_a_pipe_that_a_lab_names_is_waited_for(account):
    (account.home / "envkit.toml").write_text(LAB_OF_A_FILE)
    os.mkfifo(account.home / "pipe.txt")
    feed_after_the_note(account.start(*LAB), account.home / "pipe.txt", "pandas\n")


def test_pipes_for_an_environment(made):
    os.mkfifo(made.home / "pipe")
    job = made.start(
        "job", "tiny-1.0-gpu", "--site", "slurm", "--array", "pipe", "--", "python", "train.py"
    )
    feed_after_the_note(job, made.home / "pipe", "--seed 1\n")
    (made.environment("tiny-1.0-gpu") / "activate.csh").unlink()
    assert "a pipe" in made.envkit("repair", "--bundle", "pipe", status=2).stderr


def test_a_wheel_cannot_be_a_pipe(refusal, account):
    os.mkfifo(account.home / "a.whl")
    assert "a pipe" in refusal(INSPECT, "a.whl")


def test_process_substitution(account):
    script = '"$@" --json --file <(echo pandas==1.2.4)'
    done = account.run("bash", "-c", script, "-", *account.command, *FILE[:-1])
    assert '"pandas==1.2.4"' in done.stdout


def test_a_pipe_gives_its_text_to_each_reader():
    with subprocess.Popen(["echo", "pandas"], stdout=subprocess.PIPE) as writer:
        pipe = Path(f"/dev/fd/{writer.stdout.fileno()}")
        assert [read_text(pipe), read_text(pipe)] == ["pandas\n"] * 2
