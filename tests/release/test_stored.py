"""What users stored with the latest release opens, whole, after an upgrade.

Where git has that commit, its own code stores it afresh. Elsewhere the snapshot stands in.
"""

import json
import shutil
import subprocess

import pytest
from labs import onboard
from running_job import RunningJob
from support import dates_under, faults, files_under, need

from release import stored
from release.contract import read_contract
from release.installation import Installation, has_commit, running_site, write_site
from release.stored import NAME

pytestmark = pytest.mark.xdist_group("release-stored")

COMMIT = read_contract()["commit"]
CONTENTS = ("entry", "kind", "python", "packages", "locked", "unlocked")
USE = "import ctypes, middle, tiny; ctypes.CDLL('libtinyblas.so.1'); print(middle.VERSION)"
USERS = ("owner", "maintainer", "member", "newcomer")


def copy(source, target):
    """Copy with hard links and dates, which tell envkit what was altered."""
    subprocess.run(["cp", "-a", source, target], check=True)


@pytest.fixture(scope="module")
def upgraded(public):
    root = public / "release-stored"
    installation = Installation(root / "tool")
    if has_commit(COMMIT):
        need("cc")
        installation.install_release(COMMIT)
        write_site(root)
        with running_site(root, installation.command) as site:
            stored.store_everything(site)
    else:
        stored.restore_snapshot(root)
    installation.install_current()
    copy(root / "users", root / "as-released")
    with running_site(root, installation.command) as site:
        yield site


@pytest.fixture
def site(upgraded):
    """Every account, as the release left it."""
    shutil.rmtree(upgraded.root / "users")
    copy(upgraded.root / "as-released", upgraded.root / "users")
    upgraded.registry.reset()
    return upgraded


@pytest.fixture
def owner(site):
    return site.account("owner")


def released_info(account):
    return json.loads((account.folder.parent / "told.json").read_text())[account.folder.name]


def like(current, released):
    """Return `current` without the keys that were added since the release."""
    if isinstance(current, dict) and isinstance(released, dict):
        return {key: like(current[key], released[key]) for key in released if key in current}
    return current


def assert_same_info(account, as_for=None, keys=None):
    released = released_info(as_for or account)
    if keys:
        released = {key: released[key] for key in keys}
    assert like(account.json("info"), released) == released


def activated(account, name, code=USE):
    """Run Python through the activation script, which needs no envkit."""
    script = account.environment(name) / "activate"
    return account.run("sh", "-ec", '. "$1"; python -c "$2"', "-", script, code).stdout.strip()


def installed(account, name, file):
    [path] = account.environment(name).resolve().rglob(file)
    return path


@pytest.mark.parametrize("user", USERS)
def test_info_says_all_that_the_release_said(site, user):
    assert_same_info(site.account(user))


def test_an_environment_is_listed_and_runs(owner):
    assert [(each["name"], each["state"]) for each in owner.json("list")] == [(NAME, "ready")]
    assert owner.envkit("run", NAME, "--", "python", "-c", USE).stdout == "1.0\n"
    assert activated(owner, NAME) == "1.0"
    # Inside, `envkit` is a script that the release wrote.
    line = f"{owner.envkit('activate', NAME, '--shell', 'sh').stdout}\nenvkit doctor --quick --json"
    findings = json.loads(owner.run("sh", "-ec", line).stdout)["findings"]
    assert faults({each["id"]: each for each in findings}) == {}


def test_the_same_create_does_nothing(site, owner):
    dates = dates_under(owner.environment(NAME).resolve())
    again = owner.json("create", NAME, "--kind", "venv", "--with", "middle<2", "--with", "pure")
    assert (again["created"], site.registry.requests) == (False, [])
    assert dates_under(owner.environment(NAME).resolve()) == dates


def test_add_keeps_what_was_locked(owner):
    before = released_info(owner)["locked"]
    owner.envkit("add", NAME, "addon")
    assert owner.json("info")["locked"]["pypi"] == before["pypi"] | {"addon": "1.0"}
    assert activated(owner, NAME, f"import addon, pure; {USE}") == "1.0"


def test_repair_finds_just_the_damage_and_mends_it(owner):
    build = owner.environment(NAME).resolve()
    # A wheel's own list covers the first, and only envkit's manifest the second.
    lost, edited = installed(owner, NAME, "middle.py"), build / "activate.fish"
    lost.unlink()
    edited.write_text("edited")
    (build / "notes.txt").write_text("mine")
    told = owner.json("repair")
    assert (told["missing"], told["altered"]) == ([str(lost.relative_to(build))], [edited.name])
    assert activated(owner, NAME) == "1.0"
    assert (owner.environment(NAME) / "notes.txt").read_text() == "mine"
    assert owner.json("repair", "--dry-run")["altered"] == []


@pytest.mark.parametrize("first", [("run", NAME, "--", "true"), ("activate", NAME)], ids=str)
def test_jobs_keep_their_build_once_envkit_has_entered_it(owner, first):
    owner.envkit(*first)
    told = owner.json("repair", "--dry-run")
    assert (told["missing"], told["altered"]) == ([], [])
    with RunningJob(owner, NAME) as job:
        owner.envkit("add", NAME, "middle>=2")
        owner.envkit("clean")
        assert job.ask("__import__('middle').VERSION") == 1.0
        assert job.child_prints(USE) == "1.0\n"


def test_a_job_that_the_releases_script_started_is_warned_of(owner):
    with RunningJob(owner, NAME):
        assert "whose jobs follow the change" in owner.envkit("add", NAME, "addon").stderr


def test_an_edited_script_is_not_renewed(owner):
    script = owner.environment(NAME) / "activate"
    script.write_text(edited := f"{script.read_text()}export MINE=1\n")
    owner.envkit("run", NAME, "--", "printenv", "MINE")
    assert script.read_text() == edited


def test_the_users_files_are_kept_and_a_change_is_rolled_back(owner):
    (owner.environment(NAME) / "notes.txt").write_text("mine")
    (owner.site_packages(NAME) / "mine.py").write_text("")
    (owner.site_packages(NAME) / "empty").mkdir()
    owner.envkit("create", NAME, "--kind", "venv", "--force")
    owner.envkit("clean")
    owner.envkit("rollback")
    assert activated(owner, NAME, f"import mine, pure; {USE}") == "1.0"
    assert (owner.environment(NAME) / "notes.txt").read_text() == "mine"
    assert (owner.site_packages(NAME) / "empty").is_dir()
    assert files_under(owner.scratch / "envkit/replaced") == []


def test_the_record_at_home_rebuilds_a_purged_environment(owner):
    shutil.rmtree(owner.scratch / "envkit")
    owner.envkit("repair", NAME)
    assert_same_info(owner)
    assert activated(owner, NAME, f"import pure; {USE}") == "1.0"


@pytest.mark.parametrize("file", ["exported.lock", "bundle.tar"])
def test_an_export_gives_the_same_environment_elsewhere(site, owner, file):
    other = site.account("other")
    other.variables["ENVKIT_MATRIX"] = None
    assert other.json("create", "--file", owner.home / file)["changes"] == []
    assert bool(site.registry.requests) is (file == "exported.lock")
    assert_same_info(other, owner, CONTENTS)
    assert activated(other, NAME, f"import pure; {USE}") == "1.0"


def test_old_and_new_job_scripts_run(owner, simulated_driver):
    job = owner.envkit("job", NAME, "--site", "slurm", "--", "pure-tool")
    (owner.home / "new.sh").write_text(job.stdout)
    node = {"LD_LIBRARY_PATH": simulated_driver, "CUDA_VISIBLE_DEVICES": "0"}
    for script in ("job.sh", "new.sh"):
        assert owner.run("bash", script, **node).stdout.splitlines()[-1] == "tool"
    # `job` may renew the release's GPU check in the environment, which is no damage.
    told = owner.json("repair", "--dry-run")
    assert (told["missing"], told["altered"]) == ([], [])


def test_the_keras_link_is_known_and_undone(owner):
    keras = owner.home / ".keras"
    told = owner.json("keras", "link")
    assert (told["target"], told["actions"]) == (str(owner.scratch / ".keras"), [])
    owner.envkit("keras", "unlink")
    assert (keras.is_symlink(), (keras / "weights.h5").read_text()) == (False, "mine")


def test_remove_deletes_it_and_its_record(owner):
    assert owner.json("remove", NAME, "--yes")["removed"] is True
    assert [path for path in owner.folder.rglob(f"{NAME}*") if "cache" not in path.parts] == []
    assert (owner.home / ".keras/weights.h5").read_text() == "mine"


def test_a_layer_works_on_its_shared_environment_and_grows(site):
    member = site.account("member")
    assert activated(member, "vision", f"import addon; {USE}") == "1.0"
    assert faults(member.findings("--quick")) == {}
    member.envkit("add", "vision", "pure")
    assert activated(member, "vision", f"import addon, pure; {USE}") == "1.0"


def test_a_layer_follows_an_update_of_its_shared_environment(site):
    site.account("maintainer").envkit("add", "vision", "middle==2.0")
    assert activated(site.account("member"), "vision", f"import addon; {USE}") == "2.0"


def test_a_shared_environment_is_adopted(site):
    other = site.account("other")
    assert other.json("adopt", site.account("maintainer").environment("vision"))["adopted"] is True
    assert activated(other, "vision") == "1.0"


def test_the_labs_lock_is_current_and_decides_for_a_new_member(site):
    lab, other = site.account("newcomer").folder / "envkit.toml", site.account("other")
    assert other.json("lab", "check", lab)["envs"][0]["locked"] is True
    onboard(other, lab)
    assert activated(other, "vision") == "1.0"


def test_a_changed_lab_file_updates_the_lock_and_the_member(site):
    newcomer = site.account("newcomer")
    lab = newcomer.folder / "envkit.toml"
    lab.write_text(lab.read_text().replace('"middle"', '"middle", "addon"'))
    assert newcomer.json("lab", "lock", lab)["locked"] == ["vision"]
    assert "env.vision" in onboard(newcomer, lab)
    assert activated(newcomer, "vision", f"import addon; {USE}") == "1.0"


def test_onboarding_again_keeps_what_is_there(site):
    newcomer = site.account("newcomer")
    # Other steps may run, to renew the scripts that envkit wrote.
    steps = onboard(newcomer, newcomer.folder / "envkit.toml")
    assert "keras" not in steps
    # The journal has a digest of the prefix, so the relocated snapshot counts as moved.
    if has_commit(COMMIT):
        assert ("env.vision" in steps, site.registry.requests) == (False, [])
    assert_same_info(newcomer, keys=("path", "state", *CONTENTS))
    bashrc = (newcomer.home / ".bashrc").read_text()
    assert (bashrc.startswith(stored.BASHRC), bashrc.count("ENVKIT_PREFIX=")) == (True, 1)


def test_an_onboarding_is_undone_by_the_command_that_it_installed(site):
    newcomer = site.account("newcomer")
    done = newcomer.run("bash", "-ec", ". ~/.bash_profile; envkit onboard --undo --yes --json")
    assert json.loads(done.stdout)["kept"] == []
    assert set(dates_under(newcomer.folder)) == {"envkit.toml", "envkit.lock.toml", "home/.bashrc"}
    assert (newcomer.home / ".bashrc").read_text() == stored.BASHRC


def test_the_snapshot_is_sound(public):
    """Check it here too, or it would be seen to be stale only where git lacks the commit."""
    root = public / "release-snapshot"
    stored.restore_snapshot(root)
    installation = Installation(root / "tool")
    installation.install_current()
    with running_site(root, installation.command) as site:
        owner = site.account("owner")
        assert_same_info(owner)
        told = owner.json("repair", "--dry-run")
        assert (told["missing"], told["altered"]) == ([], [])
