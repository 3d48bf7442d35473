"""Activation, in the real shells."""

import os
import shutil
import signal
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import CHECKOUT, need

from envkit.activation.shells import SHELLS
from envkit.activation.variables import Activation

NAME = "tiny-1.0-gpu"
STRICT = {
    "bash": ["--norc", "-eu"],
    "dash": ["-eu"],
    "zsh": ["-f", "-eu"],
    "tcsh": ["-f", "-e"],
    "fish": ["--no-config"],
}
STRAY = {
    "PYTHONPATH": "/stray:/other",
    "PYTHONHOME": "/stray",
    "LD_LIBRARY_PATH": "/usr/lib/nvidia:/odd place",
    "XLA_FLAGS": "--mine=1 --too",
    "KERAS_HOME": "",
}
NOISE = ("_", "SHLVL", "PWD", "OLDPWD")
SNAPSHOT = "/usr/bin/env -0; /usr/bin/printf '\\0\\0'"

every_shell = pytest.mark.parametrize("shell", STRICT)


def source(shell, path):
    return f"{'.' if shell == 'dash' else 'source'} '{path}/{SHELLS[shell].script}'"


def snapshots(account, shell, *lines, **variables):
    script = account.folder / "job"
    script.write_text("\n".join(lines) + "\n")
    done = account.run(need(shell), *STRICT[shell], script, **variables)
    assert done.stderr == ""
    return [
        {k: v for k, v in (pair.split("=", 1) for pair in part.split("\0")) if k not in NOISE}
        for part in done.stdout.split("\0\0\0")[:-1]
    ]


@every_shell
@pytest.mark.parametrize("variables", [STRAY, {}], ids=["stray", "bare"])
def test_it_sets_the_same_everywhere_and_deactivate_undoes_it(made, shell, variables):
    path = made.environment(NAME)
    enter = source(shell, path)
    before, inside, twice, after = snapshots(
        made, shell, SNAPSHOT, enter, SNAPSHOT, enter, SNAPSHOT, "deactivate", SNAPSHOT, **variables
    )
    build = path.resolve()
    cuda = f"{build}/.envkit/cuda"
    expected = {
        "ENVKIT_ACTIVE": str(path),
        "PATH": f"{build}/bin:{before['PATH']}",
        "LD_LIBRARY_PATH": f"{cuda}/lib64" + ":/usr/lib/nvidia:/odd place" * bool(variables),
        "XLA_FLAGS": "--mine=1 --too " * bool(variables) + f"--xla_gpu_cuda_data_dir={cuda}",
        "KERAS_HOME": f"{made.scratch}/.keras",
        "PIP_CACHE_DIR": f"{made.scratch}/envkit/cache/pip",
        "CUDA_CACHE_PATH": f"{made.scratch}/envkit/cache/cuda",
        "PYTHONNOUSERSITE": "1",
        "VIRTUAL_ENV": str(build),
        "PYTHONPATH": None,
        "PYTHONHOME": None,
    }
    assert {name: inside.get(name) for name in expected} == expected
    assert twice == inside
    assert after == before


@every_shell
def test_a_job_that_inherits_an_activation_keeps_its_own_changes(made, shell):
    made.envkit("create", "tiny-1.0-cpu", "--kind", "target")
    [login] = snapshots(made, "bash", source("bash", made.environment(NAME)), SNAPSHOT)
    login["PATH"] = f"/module/bin:{login['PATH']}"
    login["LD_LIBRARY_PATH"] += ":/module/lib"
    other = made.environment("tiny-1.0-cpu")
    [job] = snapshots(made, shell, source(shell, other), SNAPSHOT, **login)
    assert job["PATH"] == f"{other.resolve()}/bin:/module/bin:{made.variables['PATH']}"
    assert job["LD_LIBRARY_PATH"] == "/module/lib"
    assert not {"XLA_FLAGS", "VIRTUAL_ENV"} & set(job)


@every_shell
def test_it_recreates_a_purged_keras_folder(made, shell):
    made.envkit("keras", "link", "--prefix", made.folder / "other place")
    shutil.rmtree(made.folder / "other place")
    [inside] = snapshots(made, shell, source(shell, made.environment(NAME)), SNAPSHOT)
    assert (made.home / ".keras").is_dir()
    assert inside["KERAS_HOME"] == f"{made.folder}/other place/.keras"


@pytest.mark.parametrize(
    ("shell", "line"),
    [
        *((shell, 'eval "$(envkit activate {})"') for shell in ("bash", "dash", "zsh")),
        ("tcsh", 'eval "`envkit activate {}`"'),
        ("fish", "envkit activate {} | source"),
    ],
)
def test_the_activate_command_knows_its_shell(made, shell, line):
    [inside] = snapshots(made, shell, line.format(NAME), SNAPSHOT, SHELL="/bin/false")
    assert inside["ENVKIT_ACTIVE"] == str(made.environment(NAME))


def test_a_job_stops_when_the_name_is_wrong(made):
    done = made.run("bash", "-ec", 'eval "$(envkit activate tiny-1.0-gup)"; echo on', status=1)
    assert done.stdout == ""
    assert NAME in done.stderr


@every_shell
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=st.text("ab '\"`$\\!#*?;&|(){}[]<>~%=@é", min_size=1, max_size=20))
def test_text_stays_text(account, shell, text):
    keras = str(account.scratch / text)
    activation = Activation(text, {"A": text}, {"B_PATH": text}, {"C": f"-{text}-"}, (), keras)
    family = SHELLS[shell]
    (account.folder / family.script).write_text(family.activate(activation, account.folder))
    (account.folder / "deactivate.csh").write_text(SHELLS["tcsh"].template("undo"))
    old = {"A": f"-{text}", "B_PATH": f"/{text}", "C": f"={text}="}
    lines = (source(shell, account.folder), SNAPSHOT, "deactivate", SNAPSHOT)
    inside, after = snapshots(account, shell, *lines, **old)
    assert [inside[name] for name in ("A", "B_PATH", "C", "KERAS_HOME")] == [
        text,
        f"{text}:/{text}",
        f"={text}= -{text}-",
        keras,
    ]
    assert {name: after[name] for name in old} == old


def test_the_scripts_pass_shellcheck(made):
    path = made.environment(NAME)
    ours = [*CHECKOUT.glob("scripts/*"), CHECKOUT / ".ci/run"]
    made.run(
        need("shellcheck"), "-x", "-P", CHECKOUT, path / "activate", path / "bin/envkit", *ours
    )


def test_a_venvs_usual_script_also_brings_cuda(made):
    [inside] = snapshots(made, "bash", source("bash", made.environment(NAME) / "bin"), SNAPSHOT)
    assert inside["LD_LIBRARY_PATH"].endswith("/cuda/lib64")


def test_activation_starts_no_python(made):
    # With this, bash reports each command that it starts, in functions and subshells too.
    trace = """set -T; trap 'echo "${BASH_COMMAND%% *}" >&2' DEBUG"""
    done = made.run("bash", "-c", f"{trace}; {source('bash', made.environment(NAME))}")
    programs = {word for word in done.stderr.split() if shutil.which(word)}
    assert "mkdir" in programs
    assert programs <= {"[", "chmod", "mkdir", "readlink", "true", "uname"}


def test_the_prompt_names_the_environment_once(made):
    enter = source("bash", made.environment(NAME))
    script = f'PS1="$ "; {enter}; {enter}; echo "$PS1"; deactivate; echo "$PS1"'
    assert made.run("bash", "-c", script).stdout == f"({NAME}) $ \n$ \n"


@pytest.mark.parametrize("kind", ["venv", "target"])
def test_no_other_packages_leak_in(member, kind):
    member.envkit("create", NAME, "--kind", kind)
    user_site = member.run(
        member.command[0], "-c", "import site; print(site.getusersitepackages())"
    )
    os.makedirs(user_site.stdout.strip())
    code = "import sys; print(*[p for p in sys.path if 'packages' in p or 'stray' in p])"
    done = member.envkit("run", NAME, "--", "python", "-c", code, PYTHONPATH="/stray")
    build = str(member.environment(NAME).resolve())
    assert all(path.startswith(build) for path in done.stdout.split())


def test_envkit_still_works_inside_a_target_environment(member):
    member.envkit("create", NAME, "--kind", "target")
    (member.environment(NAME) / "typer.py").write_text("raise ImportError('for another Python')")
    inside = replace(member, command=[*member.command, "run", NAME, "--", *member.command])
    assert inside.json("info")["name"] == NAME
    script = f"{source('bash', member.environment(NAME))}; envkit list"
    assert NAME in member.run("bash", "-c", script, PATH="/usr/bin:/bin").stdout


def test_run_passes_arguments_and_the_status_through(made):
    arguments = ["a b", "$HOME", "'\"", "--json", "--", "x\ny", "", "--prefix"]
    done = made.envkit("run", NAME, "--", "printf", "%s|", *arguments)
    assert done.stdout.split("|")[:-1] == arguments
    made.envkit("run", NAME, "sh", "-c", "exit 42", status=42)
    made.envkit("run", NAME, "--", "no-such-program", status=127)
    made.envkit("run", NAME, "--", "sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)
    made.envkit("run", NAME, status=2)
