"""Shared environments, between two unprivileged users; and modulefiles."""

import shutil
import subprocess

import pytest
from labs import MINIMAL, onboard, write_lab
from support import faults, files_under, need_root
from test_activation import SNAPSHOT, STRAY, every_shell, snapshots, source

ENTRY = "tiny-1.0-gpu"
USE = "import ctypes, middle, tiny; ctypes.CDLL('libtinyblas.so.1'); print(middle.VERSION)"


class Group:
    def __init__(self, colleague, name, umask="077"):
        need_root()
        self.maintainer, self.member = colleague(f"{name}-pi"), colleague(f"{name}-new", "daemon")
        self.maintainer.command = [
            "sh",
            "-c",
            f'umask {umask}; exec "$@"',
            "-",
            *self.member.command,
        ]
        self.member.group = "nogroup"
        self.prefix = self.maintainer.folder / "group [a]"
        self.prefix.mkdir(0o750)
        shutil.chown(self.prefix, "nobody", "nogroup")
        self.path = self.prefix / "envkit/envs/vision"

    def create(self, *options, entry=ENTRY):
        place = ("--prefix", self.prefix, "--name", "vision", "--shared", "--force")
        self.maintainer.envkit("create", entry, "--kind", "venv", *place, *options)

    def python(self, code=USE):
        return self.member.envkit("run", "vision", "--", "python", "-c", code).stdout.strip()


@pytest.fixture(scope="module")
def adopted(colleague):
    group = Group(colleague, "adopted")
    group.create("--with", "middle")
    group.member.envkit("adopt", group.path)
    return group


@pytest.mark.parametrize(
    ("umask", "kind"), [("077", "venv"), pytest.param("000", "target", marks=pytest.mark.full)]
)
def test_a_member_adopts_it_for_nothing_and_cannot_alter_it(colleague, registry, umask, kind):
    group = Group(colleague, f"umask{umask}", umask)
    member = group.member
    group.create("--with", "middle", "--kind", kind)
    registry.requests.clear()
    assert member.json("adopt", group.path)["adopted"] is True
    assert (registry.requests, group.python()) == ([], "2.0")
    assert len(files_under(member.folder)) < 100
    readable = ("find", group.prefix, "-name", "cache", "-prune", "-o")
    assert (
        member.run(*readable, "(", "-writable", "-o", "!", "-readable", ")", "-print").stdout == ""
    )
    assert faults(member.findings("--quick")) == {}
    member.envkit("run", "vision", "--", "envkit", "doctor", "--quick")
    for change in (("add", group.path, "addon"), ("remove", group.path, "--yes")):
        member.envkit(*change, status=1)

    member.envkit("add", "vision", "pure", "addon")
    assert member.envkit("run", "vision", "--", "pure-tool").stdout == "tool\n"
    assert group.python("import addon, helper; print(helper.__file__)").startswith(
        str(group.prefix)
    )
    assert {"addon", "middle", "tiny"} <= set(member.json("info")["locked"]["pypi"])
    member.envkit("export", "-o", "whole.lock")
    member.envkit("create", "--file", "whole.lock", "--name", "own")
    member.envkit("run", "own", "--", "python", "-c", f"import pure; {USE}")
    member.envkit("remove", "vision", "--yes")
    assert group.maintainer.json("list")[0]["state"] == "ready"


@every_shell
def test_each_shell_enters_a_layer_with_the_members_own_folders(adopted, shell):
    member, build = adopted.member, adopted.path.resolve()
    layer = member.environment("vision")
    enter = source(shell, layer)
    steps = (SNAPSHOT, enter, enter, SNAPSHOT, "deactivate", SNAPSHOT)
    before, runner, after = snapshots(member, shell, *steps, **STRAY)
    assert runner["PATH"] == f"{layer.resolve()}/bin:{build}/bin:{before['PATH']}"
    assert runner["LD_LIBRARY_PATH"].startswith(f"{build}/.envkit/cuda/lib64:")
    for name in ("KERAS_HOME", "PIP_CACHE_DIR", "CUDA_CACHE_PATH", "PIP_TARGET"):
        assert runner[name].startswith(str(member.scratch))
    assert after == before


def test_an_update_reaches_new_jobs_and_not_running_ones(colleague):
    group = Group(colleague, "updated")
    member = group.member
    group.create("--with", "middle<2")
    member.envkit("adopt", group.path)
    member.envkit("add", "vision", "pure")
    late = "import os, time; print('started', flush=True)\n"
    late += f"while not os.path.exists('go'): time.sleep(0.1)\n{USE}\n"
    late += f"os.sys.stdout.flush(); os.execvp('python', ['python', '-c', {USE!r}])"
    names = ("vision", group.path)
    jobs = [member.start("run", name, "--", "python", "-c", late) for name in names]
    assert [job.stdout.readline() for job in jobs] == ["started\n"] * 2
    group.maintainer.envkit("add", "vision", "middle==2.0")
    group.create("--with", "middle==2.0")
    (member.home / "go").touch()
    assert [job.communicate()[0].split() for job in jobs] == [["1.0", "1.0"]] * 2
    group.maintainer.envkit("clean")
    assert len(list(group.prefix.glob("envkit/builds/*"))) == 1
    assert group.python(f"import pure; {USE}") == "2.0"

    group.create(entry="tiny-1.0-cpu")
    assert (
        "envkit repair vision"
        in member.run("sh", "-c", f". {member.environment('vision')}/activate", status=1).stderr
    )
    assert "another Python or framework" in member.findings(status=1)["environment"]["evidence"]
    member.envkit("repair")
    assert member.json("list")[0]["entry"] == "tiny-1.0-cpu"
    group.python("import pure, tiny")


@pytest.mark.full
def test_the_lab_file_builds_it_and_onboarding_adopts_it(colleague):
    group = Group(colleague, "lab")
    lab = write_lab(group.maintainer, f'{MINIMAL}shared = "{group.prefix}"\n')
    assert "envkit lab build" in group.member.json("onboard", lab, status=1)["hint"]
    assert [group.maintainer.json("lab", "build", lab)[0]["built"] for _ in "12"] == [True, False]
    assert onboard(group.member, lab)[0] == "env.vision"
    assert "env.vision" not in onboard(group.maintainer, lab)
    lab.write_text(lab.read_text().replace('"middle"', '"middle<2"'))
    group.maintainer.envkit("lab", "build", lab)
    assert (onboard(group.member, lab), group.python()) == ([], "1.0")
    assert group.member.run("cat", group.prefix / "envkit/modules/envkit/vision").stdout


def test_one_that_was_not_built_for_it_is_not_adopted(made):
    told = made.json("adopt", made.environment(ENTRY), "--name", "x", status=1)
    assert "envkit share" in told["hint"]


@pytest.mark.parametrize("which", ["own", "shared", "layer"])
def test_module_load_enters_it_and_unload_leaves(adopted, module_system, which):
    member = adopted.member
    owner = adopted.maintainer if which == "shared" else member
    if which == "own":
        member.envkit(
            "create", ENTRY, "--kind", "target", "--with", "middle", "--prefix", "{a} [b]"
        )
    name = ENTRY if which == "own" else "vision"
    if which == "layer":
        told = owner.json("modulefile", name)
    else:
        told = {"modulepath": owner.scratch / "modules", "module": name}
        assert "export" in owner.json("modulefile", name, status=1)["hint"]
        owner.envkit(
            "export", name, "--format=modulefile", "--force", "-o", f"../scratch/modules/{name}"
        )
        subprocess.run(["chmod", "-R", "a+rX", owner.scratch], check=True)
    variables = module_system.variables(told["modulepath"]) | {"XLA_FLAGS": "--mine"}
    path = adopted.path if which == "shared" else name
    lines = [module_system.function, SNAPSHOT, f"module load {told['module']}", SNAPSHOT]
    lines += [f'python -c "{USE}" >/dev/null', f"module unload {told['module']}", SNAPSHOT]
    before, loaded, after = snapshots(member, "bash", *lines, **variables)
    [entered] = snapshots(
        member, "bash", f'eval "$({member.command[0]} activate "{path}")"', SNAPSHOT, **variables
    )
    entered["XLA_FLAGS"] = entered["XLA_FLAGS"].replace('"', "'")
    for each in (loaded, entered):
        # Lmod leaves one slash of several, which pip takes too.
        each["PIP_CONSTRAINT"] = each["PIP_CONSTRAINT"].replace("///", "/")
    names = [name for name in entered if not name.startswith("_ENVKIT")]
    assert {name: loaded.get(name) for name in names} == {name: entered[name] for name in names}
    assert {name: after.get(name) for name in names} == {name: before.get(name) for name in names}
