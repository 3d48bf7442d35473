"""`envkit copy`, `envkit rename` and `envkit share`."""

import pytest
from support import Account, files_under

NAME = "tiny-1.0-gpu"
USE = "import addon, middle, mine; print(middle.VERSION)"


@pytest.fixture
def worked_in(made):
    made.envkit("add", NAME, "addon")
    made.pip(NAME, "install", "middle==1.0")
    (made.site_packages(NAME) / "mine.py").write_text("")
    (made.environment(NAME) / "notes.txt").write_text("mine")
    return made


def test_a_copy_has_everything_and_shares_nothing_that_is_edited(worked_in):
    account = worked_in
    assert account.json("copy", NAME, "paper")["path"] == str(account.environment("paper"))
    assert account.prints("paper", USE) == "1.0"
    (account.environment("paper") / "notes.txt").write_text("changed")
    (account.site_packages("paper") / "mine.py").write_text("raise SystemExit(1)")
    assert (account.environment(NAME) / "notes.txt").read_text() == "mine"
    assert account.prints(NAME, USE) == "1.0"
    assert "already" in account.json("copy", NAME, "paper", status=1)["error"]


def test_a_renamed_environment_keeps_its_files_and_its_history(worked_in):
    account = worked_in
    account.envkit("rename", NAME, "paper")
    assert [each["name"] for each in account.json("list")] == ["paper"]
    assert account.prints("paper", USE) == "1.0"
    assert account.builds() == [account.environment("paper").resolve()]
    account.envkit("rollback", "paper")
    assert account.json("info", "paper")["packages"] == []
    assert (account.environment("paper") / "notes.txt").read_text() == "mine"


def test_an_environment_is_shared_as_it_is(worked_in):
    account, path = worked_in, worked_in.environment(NAME)
    variables = account.variables | {"SCRATCH": account.folder / "other/scratch"}
    other = Account(account.folder / "other", variables=variables)
    assert f"envkit share {NAME}" in other.json("adopt", path, status=1)["hint"]
    assert account.json("share", NAME)["done"] is True
    assert account.json("share", NAME)["done"] is False
    other.envkit("adopt", path)
    assert other.prints(NAME, USE) == "1.0"


@pytest.mark.parametrize("words", [("copy", NAME, "b"), ("rename", NAME, "b"), ("share", NAME)])
def test_a_dry_run_changes_nothing(made, words):
    before = files_under(made.folder)
    assert made.json(*words, "--dry-run")["done"] is False
    assert files_under(made.folder) == before


def test_create_points_to_copy_when_given_an_environment(made):
    made.envkit("rename", NAME, "nlp")
    for source in (["nlp"], ["--file", made.environment("nlp")]):
        assert "envkit copy" in made.json("create", *source, "--name", "paper", status=2)["hint"]
