"""Programs that were written against the latest release's command line keep working."""

import pytest
from support import Account, need

from release import scenes
from release.contract import (
    command_differences,
    commands_of,
    read_contract,
    run_differences,
    shape_of,
)
from release.installation import running_site, write_site

pytestmark = pytest.mark.xdist_group("release-command-line")

RELEASED = read_contract()


@pytest.fixture(scope="module")
def differences(public):
    """Returns a function that plays a scene, once, and lists how it differs from the release."""
    need("cc")
    root, found = public / "release-command-line", {}
    root.mkdir()
    write_site(root)
    with running_site(root, Account(root / "users/maintainer").command) as site:
        scenes.lock_entry(site)

        def differences(name):
            if name not in found:
                current = scenes.record(site, name)
                found[name] = list(run_differences(RELEASED["scenes"][name], current))
            return found[name]

        yield differences


def test_every_command_option_and_argument_is_still_there(account):
    assert list(command_differences(RELEASED["commands"], commands_of(account))) == []


@pytest.mark.parametrize("scene", RELEASED["scenes"])
def test_exit_statuses_and_json_keys_are_kept(differences, scene):
    assert differences(scene) == []


def test_the_contract_has_a_successful_run_of_each_command_with_json():
    commands = RELEASED["commands"]
    covered = {
        max((name for name in commands if f"envkit {line}".startswith(f"{name} ")), key=len)
        for runs in RELEASED["scenes"].values()
        for line, run in runs.items()
        if run["status"] == 0 and run["keys"]
    }
    assert covered == {name for name in commands if "--json" in commands[name]["options"]}


@pytest.mark.parametrize(
    ("before", "after", "is_kept"),
    [
        ({"a": 1}, {"a": 1.5, "new": ""}, True),
        ({"a": None}, {"a": {"b": 1}}, True),
        ([{"a": 1}, {"a": None}], [{"a": 1}], True),
        ({"a": {"b": 1}}, {"a": {"c": 1}}, False),
        ({"a": None}, {}, False),
        ({"a": 1}, {"a": "1"}, False),
        ({"a": 1}, {"a": None}, False),
        ({"a": ["x"]}, {"a": []}, False),
        ([{"a": 1}], [{"a": 1}, {}], False),
        ([{"id": "gpu"}], [{"id": "device"}], False),
    ],
)
def test_the_comparison_allows_only_additions(before, after, is_kept):
    old, new = ({"run": {"status": 0} | shape_of(document)} for document in (before, after))
    assert (list(run_differences(old, new)) == []) is is_kept
