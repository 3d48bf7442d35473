"""Quotas. No Lustre or GPFS runs here, so their commands are scripts that print their forms."""

import pytest
from support import faults

from envkit.sites.quota import UNLIMITED_BYTES, quota_warning, read_gpfs_quotas, read_quota
from envkit.sites.storage import Room

ENTRY = "tf-2.4-gpu"
FREE = "/scratch 4 0 0 - 1 0 0 -"
GPFS_HEADING = """\
                         Block Limits                       |     File Limits
Filesystem Fileset type  KB quota limit in_doubt    grace |    files quota limit in_doubt grace
"""


def with_commands(account, **scripts):
    directory = account.folder / "commands"
    directory.mkdir()
    for name, text in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\n{text}\n")
        (directory / name).chmod(0o755)
    account.variables |= {"PATH": f"{directory}:/usr/bin:/bin", "SCRATCH": account.scratch}
    return account


def with_lustre(account, user=FREE, group=FREE, project=FREE):
    return with_commands(
        account,
        lfs=f'case "$1 $3 $4" in project*) echo "   77 P $3" ;; *-u*) echo "{user}" ;;\n'
        f'*-g*) echo "{group}" ;; *"-p 77") echo "{project}" ;; esac',
    )


@pytest.mark.parametrize(
    ("told", "rooms"),
    [
        ("/scratch 900 1000 1100 - 10 0 0 -", (Room(102_400, None), Room(204_800, None))),
        ("/a/long/mount\n [4] 0 0 - 501* 500 600 6d23h", (Room(2**62, 0), Room(2**62, 99))),
        ("/scratch 4 0 0 - 501* 500 600 none", (Room(2**62, 0), Room(2**62, 0))),
        (
            "Disk quotas for user u (uid 1000): \n Filesystem blocks quota limit grace files quota"
            " limit grace\n10.0.0.1:/home 1024* 0 1000 1700000000 7 0 10 0",
            (Room(0, 3), Room(0, 3)),
        ),
        ("/scratch 900 0 0 - 10 0 0 -", None),
        ("lfs is not installed here, or not on your PATH.", None),
    ],
)
def test_what_is_left_below_each_limit(told, rooms):
    quota = read_quota(told, "Your quota")
    assert (quota and (quota.room, quota.hard_room)) == rooms


@pytest.mark.parametrize(
    ("rows", "rooms"),
    [
        ("fs1 USR 900 1000 2000 50 none | 5 0 0 1 none a.cluster", [Room(51_200, None)]),
        ("fs1 USR no limits a.cluster", []),
        ("fs1 FILESET 0 0 0 0 none | 95 90 100 0 6 days", [Room(UNLIMITED_BYTES, 0)]),
        (
            "fs1 home USR 9 10 10 0 none | 1 0 0 0 none\nfs1 lab USR 0 0 0 0 none | 1 9 9 0 none",
            [Room(UNLIMITED_BYTES, 8)],
        ),
    ],
)
def test_gpfs_counts_what_is_in_doubt_and_only_this_fileset(rows, rooms):
    assert [each.room for each in read_gpfs_quotas(GPFS_HEADING + rows, "", "lab")] == rooms


@pytest.mark.parametrize(
    ("told", "words", "suggests_packing"),
    [
        ("/scratch 900000 1000000 0 - 10 0 0 -", "102 MB left, and this needs about 4.0 GB", False),
        ("/scratch 4 0 0 - 9000 10000 0 -", "1,000 inodes left, and this needs about 30,000", True),
    ],
)
def test_a_quota_that_an_environment_would_pass(told, words, suggests_packing):
    quotas = [read_quota(told, "Your quota")]
    warning = quota_warning(quotas, 4_000_000_000, 30_000, may_pack=True)
    assert words in warning
    assert ("--packed" in warning) == suggests_packing
    assert quota_warning(quotas, 1_000_000, 100, may_pack=True) is None


def test_a_groups_limit_on_lustre_reaches_create_and_the_doctor(account):
    with_lustre(account, group="/scratch 4 0 0 - 99000 0 100000 -")
    warning = account.envkit("create", ENTRY, "--dry-run").stderr
    assert "The quota of the group" in warning
    assert "--packed" in warning
    assert "soft" not in warning
    assert "quota" not in account.envkit("create", ENTRY, "--packed", "--dry-run").stderr
    assert "quota of the group" in account.findings()["space.prefix"]["summary"]


def test_a_filesets_limit_on_gpfs(account):
    with_commands(
        account,
        mmlsattr="echo 'fileset name:         lab'",
        mmlsquota='[ "$1 $2" = "-j lab" ] && echo "fs1 FILESET 9 10 20 0 none | 1 0 0 0 none"',
    )
    assert "quota of the fileset lab" in account.envkit("create", ENTRY, "--dry-run").stderr
    assert faults(account.findings())["space.prefix"] == "warn"


@pytest.mark.parametrize(("hard", "status"), [(90_000_000, 0), (2000, 1)])
def test_only_a_projects_hard_limit_refuses(member, hard, status):
    with_lustre(member, project=f"/scratch 4 0 0 - 1000 1900 {hard} -")
    # Lustre then reports what is below the soft limit as all that is free.
    node = member.after_mounting(f"mount -t tmpfs -o nr_inodes=900 none {member.scratch}")
    done = node.envkit("create", "tiny-1.0-gpu", "--kind", "venv", status=status)
    assert "The quota of the project 77" in done.stderr
    assert "--packed" in done.stderr
