"""Decide which tests run, in which process and order, and say at the end what was skipped."""

import os

import pytest

# Each group shares something costly, so it stays in one process. The longest start first, and
# the other tests fill the time that is left.
GROUPS = ("researcher", "cuda-12", "old-node", "cluster")
GROUP_OF_FIXTURE = {"researcher": "researcher", "on_cuda_12": "cuda-12", "old_node": "old-node"}
NICENESS = 5


def pytest_addoption(parser):
    parser.addoption("--sequences", type=int, default=2, help="Random sequences of commands.")
    parser.addoption("--sequence-seed", type=int, default=0, help="Their seed.")
    parser.addoption("--full", action="store_true", help="Also run the tests marked `full`.")
    parser.addoption("--pbs", metavar="PBS_EXEC", help="Also test with this OpenPBS.")
    parser.addoption("--moments", type=int, default=6, help="With --full: signals to a command.")
    parser.addoption("--full-size", action="store_true", help="Stress with real TensorFlow.")


# Before xdist reads the groups.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _is_wanted(item)])
    items[:] = filter(_is_wanted, items)
    for item in items:
        if group := _group_of(item):
            item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=_position)


def _is_wanted(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if "pbs" in item.fixturenames or parameters.get("cluster") == "pbs":
        return bool(item.config.getoption("pbs"))
    return item.config.getoption("full") or item.get_closest_marker("full") is None


def _group_of(item):
    if item.path.parent.name == "cluster":
        return "cluster"
    for fixture, group in GROUP_OF_FIXTURE.items():
        if fixture in item.fixturenames:
            return group
    return None


def _position(item):
    if group := _group_of(item):
        return GROUPS.index(group)
    is_long = item.get_closest_marker("real") or item.get_closest_marker("xdist_group")
    return len(GROUPS) if is_long else len(GROUPS) + 1


def pytest_runtest_setup(item):
    """Give way to the longest group, which with an equal share of 2 cores would end last."""
    if hasattr(item.config, "workerinput") and _group_of(item) != GROUPS[0]:
        os.nice(max(0, NICENESS - os.nice(0)))


def pytest_unconfigure(config):
    """Print the last line, below pytest's own summary."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput"):
        return
    if skipped := len(reporter.stats.get("skipped", [])):
        reporter.write_line(
            f"{skipped} skipped for want of root, schedulers, shells or other programs. "
            "To install those and run all tests, as root on Debian: .ci/run --full"
        )
