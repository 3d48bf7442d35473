"""`envkit onboard`, with the tiny framework."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from labs import MINIMAL, onboard, write_lab
from support import CHECKOUT, dates_under, files_under, need, sums_under

from envkit.envs.wheel_records import digest_of_file
from envkit.onboarding import rc_block as block
from envkit.onboarding.journal import Block

EVERYTHING = ["env.vision", "keras", "command", "shell", "login", "kernel.vision"]
EVERYTHING += ["training", "job.vision"]


@pytest.fixture
def lab(member):
    member.variables["SHELL"] = "/bin/bash"
    return write_lab(member)


def test_it_asks_does_it_all_once_and_undoes_it_all(member, lab, registry):
    (member.home / ".bashrc").write_bytes(b"# caf\xe9\r\nalias l=ls")
    (member.home / ".bashrc").chmod(0o600)
    before = sums_under(member.folder), files_under(member.folder)
    plan = member.envkit("onboard", lab, "--dry-run").stdout
    assert "+# >>> envkit >>>" in plan
    assert "--yes" in member.envkit("onboard", lab, status=2).stderr
    assert (registry.requests, files_under(member.folder)) == ([], before[1])

    assert onboard(member, lab) == EVERYTHING
    assert (member.home / ".bashrc.before-envkit").read_bytes().endswith(b"alias l=ls")
    assert {path.stat().st_mode & 0o777 for path in member.home.glob(".bashrc*")} == {0o600}
    dates = dates_under(member.folder)
    shown = member.envkit("onboard", lab, "--no-doctor").stdout
    assert dates_under(member.folder) == dates
    assert f"source {member.environment('vision')}/activate" in shown

    member.envkit("onboard", "--undo", "--yes")
    assert (sums_under(member.folder), files_under(member.folder)) == before
    assert "nothing to do" in member.envkit("onboard", "--undo").stdout


@pytest.mark.parametrize(
    ("shell", "start"), [("bash", "-l"), ("zsh", "-i"), ("tcsh", "-e"), ("fish", "-i")]
)
def test_each_shell_gets_envkit_and_the_caches_silently(member, lab, shell, start):
    prefix = member.folder / "a b!"
    onboard(member, lab, "--prefix", prefix, SHELL=need(shell))
    line = (
        "printenv PIP_CACHE_DIR; printenv CONDA_ENVS_PATH; printenv UV_CACHE_DIR; envkit --version"
    )
    done = member.run(
        shell, start, "-c", line, PATH="/usr/bin:/bin", UV_CACHE_DIR="mine", TERM="dumb"
    )
    expected = [f"{prefix}/envkit/cache/pip", f"{prefix}/conda/envs", "mine"]
    assert (done.stdout.splitlines()[:-1], done.stderr) == (expected, "")


def test_the_kernel_starts_in_the_activated_environment(member, lab):
    onboard(member, lab)
    kernel = member.home / ".local/share/jupyter/kernels/envkit-vision/kernel.json"
    argv = json.loads(kernel.read_text())["argv"]
    assert argv[-4:] == ["-m", "ipykernel_launcher", "-f", "{connection_file}"]
    member.run(*argv[:-4], "-c", "import ctypes, ipykernel; ctypes.CDLL('libtinyblas.so.1')")


def test_a_changed_lab_file_updates_what_differs_and_keeps_the_members_own(member, lab):
    other = '[envs.other]\nentry = "tiny-1.0-cpu"\nkernel = false\n'
    onboard(member, write_lab(member, MINIMAL + other))
    member.envkit("add", "vision", "pure")
    (member.environment("vision") / "notes.txt").write_text("mine")
    (member.scratch / "envkit-start/train.py").write_text("mine")
    old = member.environment("vision").resolve()
    changed = MINIMAL.replace("middle", "addon").replace("venv", "target") + other
    write_lab(member, changed.replace("[envs.", 'site.account = "ours"\n[envs.', 1))
    assert onboard(member, lab, ENVKIT_SITE="slurm")[:2] == ["env.vision", "site"]
    assert member.json("info", "vision")["packages"] == ["addon", "ipykernel", "pure"]
    assert (member.environment("vision") / "notes.txt").read_text() == "mine"
    assert old.exists()
    job = member.envkit("job", "other", "--", "true", ENVKIT_SITE=None).stdout
    assert "--account=ours" in job
    assert "--account=ours" in (member.scratch / "envkit-start/vision.sh").read_text()

    kept = member.json("onboard", "--undo", "--yes")["kept"]
    assert [each["name"] for each in member.json("list")] == ["vision"]
    assert kept[0].startswith("vision stays, with your pure")
    assert (member.scratch / "envkit-start/train.py").read_text() == "mine"


def test_it_resumes_after_a_kill_and_mends_a_purge(member, lab, registry):
    write_lab(member, MINIMAL + '[envs.later]\nentry = "tiny-1.0-cpu"\npackages = ["addon"]\n')
    registry.stall = "addon-1.0"
    with member.start("onboard", lab, "--yes") as first:
        assert registry.stalled.wait(60)
        first.kill()
    registry.release.set()
    steps = onboard(member, lab)
    assert (steps[0], "env.vision" in steps) == ("env.later", False)
    shutil.rmtree(member.scratch)
    assert onboard(member, lab)[:4] == ["env.vision", "env.later", "keras", "training"]
    assert {each["state"] for each in member.json("list")} == {"ready"}


def test_what_the_member_had_is_neither_replaced_nor_undone(member, lab):
    member.envkit("create", "tiny-1.0-cpu", "--name", "vision", "--no-keras-link")
    assert "did not make it" in member.envkit("onboard", lab, "--yes", status=1).stderr
    write_lab(member, 'version = 1\n[envs.vision]\nentry = "tiny-1.0-cpu"\nkernel = false\n')
    (member.home / ".keras").mkdir()
    (member.home / ".keras/weights.h5").write_text("mine")
    (member.home / "dotfiles").write_text("before\n")
    (member.home / ".bashrc").symlink_to("dotfiles")
    assert "env.vision" not in onboard(member, lab)
    text = (member.home / ".bashrc").read_text()
    (member.home / ".bashrc").write_text(
        text.replace(block.END, f"inside\n{block.END}") + "after\n"
    )
    assert onboard(member, lab) == []
    member.envkit("onboard", "--undo", "--yes")
    assert (member.home / "dotfiles").read_text() == "before\ninside\nafter\n"
    assert (member.home / ".bashrc").is_symlink()
    assert not (member.home / ".keras").is_symlink()
    assert (member.home / ".keras/weights.h5").read_text() == "mine"
    assert member.json("list")[0]["state"] == "ready"


def test_it_stops_before_any_change_if_something_is_in_the_way(member, lab):
    assert (
        "$SCRATCH, which is not set" in member.json("onboard", lab, status=1, SCRATCH=None)["error"]
    )
    (member.home / ".bashrc").write_text(f"{block.BEGIN}\nmine\n")
    assert "once each" in member.json("onboard", lab, "--yes", status=1)["error"]
    assert files_under(member.scratch) == []


def test_a_failing_doctor_fails_it_and_runs_again_next_time(member, lab):
    for expected in (len(EVERYTHING) + 1, 1):
        done = member.json("onboard", lab, "--yes", status=1)
        assert (len(done["steps"]), done["steps"][-1]["state"]) == (expected, "failed")
        assert done["environments"][0]["findings"]


def test_a_journal_of_the_first_format_is_undone(account):
    state = account.home / ".local/state/envkit"
    state.mkdir(parents=True)
    for name, place in (
        ("onboarding.json", state / "onboarding.json"),
        ("bashrc", account.home / ".bashrc"),
    ):
        text = (CHECKOUT / "tests/stored/v1" / name).read_text()
        place.write_text(text.replace("/cluster/member", str(account.folder)))
    account.envkit("onboard", "--undo", "--yes")
    assert (account.home / ".bashrc").read_text() == "alias l=ls"


@given(st.text("ab#\r\n \udce9"), st.text("ab\n").map(lambda text: text and text + "\n"))
def test_taking_the_block_out_gives_back_every_byte(before, later):
    once = block.with_block(before, "rc", ["one"], [])
    twice = block.with_block(once + later, "rc", ["two"], ["one"])
    known = Block(("two",), False, block.lacks_line_end(before))
    joined = before + "\n" * (known.ended_line and bool(later)) + later
    assert block.without_block(twice, "rc", known) == joined


def test_an_edit_in_the_environment_is_never_lost(member, lab):
    onboard(member, lab, "--prefix", member.folder / "big")
    [middle] = member.folder.glob("big/envkit/envs/vision/lib/*/site-packages/middle.py")
    middle.write_text("mine")
    assert "vision stays" in member.json("onboard", "--undo", "--dry-run")["kept"][0]
    middle.with_name("ipykernel.py").unlink()
    assert onboard(member, lab) == ["env.vision"]
    middle.write_text("mine again")
    write_lab(member, f"{MINIMAL}kernel = false\n")
    assert onboard(member, lab) == ["env.vision", "kernel.vision"]
    saved = {path.read_text() for path in member.folder.glob("big/envkit/replaced/**/middle.py")}
    assert saved == {"mine", "mine again"}
    assert (
        files_under(member.scratch)
        == files_under(member.home / ".local/share/jupyter/kernels")
        == []
    )


def test_an_environment_becomes_shared(member, lab):
    onboard(member, lab)
    write_lab(member, f'{MINIMAL}shared = "{member.folder}/group"\n')
    member.envkit("lab", "build", lab)
    assert member.json("info", "vision")["shared"] is True
    assert "env.vision" not in onboard(member, lab)


def test_a_starter_job_for_an_earlier_envkits_environment_gets_a_whole_guard(member, lab):
    onboard(member, lab)
    private = member.environment("vision") / ".envkit"
    manifest = json.loads((private / "manifest.json").read_text())
    del manifest["files"][".envkit/gpu_grant.py"]
    (private / "require_gpu.py").write_text("# an earlier guard\n")
    manifest["files"][".envkit/require_gpu.py"] = digest_of_file(str(private / "require_gpu.py"))
    (private / "manifest.json").write_text(json.dumps(manifest))
    (private / "gpu_grant.py").unlink()
    (member.scratch / "envkit-start/vision.sh").unlink()
    member.envkit("onboard", lab, "--dry-run")
    assert not (private / "gpu_grant.py").exists()
    assert onboard(member, lab) == ["job.vision"]
    assert (private / "gpu_grant.py").exists()
    assert member.json("repair", "vision", "--dry-run")["altered"] == []
