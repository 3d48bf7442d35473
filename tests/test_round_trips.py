"""On storage that is slow to answer, files are handled side by side, with the same results."""

import threading

import pytest

from envkit.system import round_trips
from envkit.system.files import walk


@pytest.fixture
def slow_tree(tmp_path, monkeypatch):
    monkeypatch.setattr(round_trips, "SLOW_SECONDS", 0)
    for number in range(300):
        (tmp_path / f"tree/{number % 40}/{number % 3}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"tree/{number % 40}/{number % 3}/{number}").touch()
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/file").touch()
    (tmp_path / "tree/link").symlink_to(tmp_path / "kept")
    return tmp_path / "tree"


def test_calls_overlap_and_keep_their_order(slow_tree):
    both = threading.Barrier(2, timeout=30)

    def meeting(number):
        if number in (0, 99):
            both.wait()
        return -number

    assert round_trips.for_each(meeting, range(100), slow_tree) == [-n for n in range(100)]


def test_a_failure_is_raised(slow_tree):
    with pytest.raises(ZeroDivisionError):
        round_trips.for_each(lambda number: 1 / (number - 70), range(100), slow_tree)


def test_a_tree_is_listed_and_deleted_without_following_links(slow_tree):
    listed = [entry.path for entry in round_trips.list_tree(slow_tree)]
    assert sorted(listed) == sorted(entry.path for entry in walk(slow_tree))
    round_trips.remove_large_tree(slow_tree)
    assert not slow_tree.exists() and (slow_tree.parent / "kept/file").exists()
