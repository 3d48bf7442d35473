"""The lab file, and the maintainer's commands."""

import shutil

import pytest
from labs import MINIMAL, onboard, write_lab
from support import CHECKOUT, need

TENSORFLOW = MINIMAL.replace("tiny-1.0", "tf-2.4").replace('"middle"', '"pandas", "scikit-learn"')


@pytest.mark.parametrize(
    "saved",
    [
        TENSORFLOW,
        TENSORFLOW.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        TENSORFLOW.replace("tf-2.4-gpu", "TF-2.4-GPU").encode("utf-16"),
    ],
)
def test_the_minimal_file_passes_on_a_laptop(account, saved):
    checked = account.json("lab", "check", write_lab(account, saved))
    assert checked["envs"] == [{"name": "vision", "entry": "tf-2.4-gpu", "locked": False}]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (
            "packages",
            "pakages",
            "[envs.vision] has the unknown key 'pakages'. Did you mean packages",
        ),
        ("prefix", "Prefix", "Did you mean prefix?"),
        ("[envs.", "[env.", "Did you mean envs?"),
        ('kind = "venv"', 'datasets = ["mnist"]', "It belongs at the top"),
        ("[envs.", 'account = "x"\n[envs.', "It belongs in [site]"),
        ("[envs.vision]", "[envs.tf-2.4]", "A name with a dot needs quotes"),
        ('kind = "venv"', "python = 3.8", "envs.vision.python: Expected str, got float"),
        ('["pandas", "scikit-learn"]', '"pandas"', "envs.vision.packages: Expected array"),
        ("tf-2.4-gpu", "tf-2.4-gup", "envs.vision: There is no entry 'tf-2.4-gup'. Did you mean"),
        ('"pandas"', '"--index-url=x"', "envs.vision: "),
        ("[envs.", 'site = "sherlok"\n[envs.', "Did you mean sherlock?"),
        ('kind = "venv"', 'file = "absent.txt"', "envs.vision: Cannot read"),
        ("version = 1", "version = 2", "Upgrade envkit"),
        ("[envs.", '[site]\npartition = "a; b"\n[envs.', "site.partition"),
    ],
)
def test_a_mistake_names_the_key_and_the_nearest(account, old, new, told):
    error = account.json("lab", "check", write_lab(account, TENSORFLOW.replace(old, new)), status=2)
    assert told in f"{error['error']} {error['hint']}"


def test_what_may_be_a_mistake_is_a_warning(account):
    text = 'datasets = ["mnsit"]\ninstall.source = "no.whl"\n' + TENSORFLOW
    warnings = account.json("lab", "check", write_lab(account, text))["warnings"]
    assert "Did you mean mnist" in warnings[0]
    assert ("$SCRATCH" in warnings[1], "no.whl" in warnings[2]) == (True, True)


def test_a_draft_describes_the_environments_that_there_are(member):
    member.envkit("lab", "init", "first.toml")
    assert member.json("lab", "check", "first.toml")["envs"][0]["entry"] == "tf-2.22-gpu"
    member.envkit("create", "tiny-1.0-cpu", "--kind", "target", "--with", "addon", "--name", "a.b")
    assert 'packages = [\n    "addon",\n]' in member.json("lab", "init")["content"]
    assert member.envkit("lab", "check").stdout == "a.b: tiny-1.0-cpu, target; not locked\n"
    assert "left alone" in member.envkit("lab", "init", status=1).stderr


def test_the_lock_decides_until_the_lab_file_or_its_project_changes(member, registry):
    text = MINIMAL.replace('packages = ["middle"]', 'file = "needs.txt"')
    lab = write_lab(member, text, **{"needs.txt": "middle<2\n"})
    member.envkit("lab", "lock", lab)
    assert member.json("list") == []
    write_lab(member, text, **{"needs.txt": "# Ours\r\nMiddle < 2\r\n"})
    assert member.json("lab", "lock", lab)["locked"] == []
    write_lab(member, text, **{"needs.txt": "middle\naddon\n"})
    assert member.json("lab", "check", lab, status=1)["envs"][0]["locked"] is False
    member.envkit("lab", "lock", lab)
    assert registry.address not in lab.with_name("envkit.lock.toml").read_text()
    onboard(member, lab)
    assert member.json("info")["locked"]["pypi"]["middle"] == "1.0"
    member.envkit("lab", "lock", lab, "--upgrade")
    assert onboard(member, lab) == ["env.vision"]
    assert member.json("info")["locked"]["pypi"]["middle"] == "2.0"


def test_the_script_passes_shellcheck_and_keeps_the_labs_text_as_text(account):
    name = "$(touch pwned) `touch pwned` it's @source@"
    lab = write_lab(account, f'name = "{name}"\ninstall.prefix = "$NOPE/$(touch pwned)"\n{MINIMAL}')
    account.envkit("lab", "script", lab, "--from", "https://a.test/envkit.git", "-o", "join.sh")
    account.run(need("shellcheck"), "--shell=sh", "--exclude=SC1003,SC1112", "join.sh")
    told = account.run("dash", "join.sh", status=1).stderr
    assert name in told
    assert "None of these is yours" in told
    assert not (account.home / "pwned").exists()


def test_the_script_needs_a_source_without_a_login_and_its_own_file(account):
    script = ("lab", "script", write_lab(account))
    assert "--from" in account.envkit(*script, status=2).stderr
    assert (
        "credentials"
        in account.envkit(*script, "--from", "https://me:pw@a.test/e", status=2).stderr
    )
    account.envkit(*script, "--from", "git@a.test:lab/envkit.git", "-o", script[2], status=1)
    assert script[2].read_text() == MINIMAL


def test_files_of_the_first_formats_still_open(member):
    shutil.copytree(CHECKOUT / "tests/stored/v1/lab", member.home / "lab")
    checked = member.json("lab", "check", "lab")["envs"]
    assert checked == [{"name": "vision", "entry": "tf-1.8-cpu", "locked": True}]
