"""Finding environments: read-only homes, damaged records, and records of earlier releases."""

import json
import shutil
from dataclasses import replace

import pytest
from support import CHECKOUT, need, need_root

NAME = "tiny-1.0-gpu"
RECORDS = ".local/state/envkit/envs"


def with_read_only_home(account):
    need_root()
    script = 'mount --bind "$HOME" "$HOME" && mount -o remount,bind,ro "$HOME" && exec "$@"'
    return replace(
        account, command=[need("unshare"), "-m", "sh", "-c", script, "sh", *account.command]
    )


def test_all_that_only_reads_works_with_a_read_only_home(made):
    job = with_read_only_home(made)
    assert "Read-only" in job.envkit("run", NAME, "--", "touch", made.home / "x", status=1).stderr
    assert job.json("list")[0]["state"] == "ready"
    assert job.json("info", NAME)["name"] == NAME
    assert job.findings("--quick")["keras"]["status"] == "pass"
    assert "/activate" in job.envkit("activate", NAME).stdout
    assert "already" in job.envkit("create", NAME).stdout
    assert "writable" in job.envkit("remove", NAME, "--yes", status=1).stderr
    assert made.json("list")[0]["state"] == "ready"


def test_create_works_with_a_read_only_home_and_says_what_it_could_not_do(member):
    errors = with_read_only_home(member).envkit("create", NAME, "--kind", "venv").stderr
    assert "Cannot keep a record" in errors
    assert "Cannot link" in errors
    assert member.json("list")[0]["name"] == NAME
    assert member.json("info", member.environment(NAME), SCRATCH=None)["name"] == NAME


@pytest.mark.parametrize("damage", ["", "{", "[]", '{"version": 1}', "[" * 100_000, "\0" * 50])
def test_a_damaged_record_is_named_and_the_others_are_listed(made, damage):
    broken = made.home / RECORDS / "broken/record.json"
    broken.parent.mkdir()
    broken.write_text(damage)
    done = made.envkit("list", "--json")
    assert [each["name"] for each in json.loads(done.stdout)] == [NAME]
    assert str(broken) in done.stderr
    assert str(broken) in made.envkit("info", "broken", status=2).stderr


@pytest.mark.parametrize("copy", ["home", "environment"])
def test_either_copy_of_the_record_is_enough(made, copy):
    folder = made.home / RECORDS / NAME if copy == "home" else made.environment(NAME) / ".envkit"
    (folder / "record.json").write_text("{")
    assert made.json("info", NAME)["entry"] == NAME
    made.envkit("create", NAME, "--kind", "venv")


def test_a_record_from_a_newer_envkit_asks_for_an_upgrade(account):
    record = account.home / RECORDS / "future/record.json"
    record.parent.mkdir(parents=True)
    record.write_text('{"version": 99}')
    assert "Upgrade envkit" in account.envkit("info", "future", status=2).stderr


def test_version_1_records_and_locks_open_whole(account):
    shutil.copytree(CHECKOUT / "tests/stored/v1", account.home / RECORDS / "tf-2.4-gpu")
    info = account.json("info", "tensorflow-2.4-gpu")
    expected = {"entry": "tf-2.4-gpu", "kind": "conda", "state": "purged", "python": "3.8"}
    expected |= {"path": "/scratch/me/envkit/envs/tf-2.4-gpu", "cuda": "11.0", "cudnn": "8.6.0"}
    assert info.items() >= expected.items()
    assert info["locked"]["pypi"]["tensorflow"] == "2.4.4"
    assert info["locked"]["conda"]["cudatoolkit"] == "11.0.3"


def test_a_version_2_record_of_a_layer_opens_whole(account):
    shutil.copytree(CHECKOUT / "tests/stored/v2/layer", account.home / RECORDS / "vision")
    info = account.json("info", "vision")
    assert (info["entry"], info["base"]) == ("tf-1.8-cpu", "/cluster/group/envkit/envs/vision")
