"""The help of envkit and of each command."""

import re
import sys

import pytest

from envkit.cli.commands import COMMAND_GROUPS, COMMANDS, load_command


def parameters_of(command):
    yield from command.params
    for subcommand in getattr(command, "commands", {}).values():
        yield from parameters_of(subcommand)


def test_commands_are_grouped_by_task_each_on_one_line(account):
    sections = account.envkit("--help").stdout.split("\n\n")
    listed = {}
    for section in sections[-len(COMMAND_GROUPS) :]:
        title, *lines = section.splitlines()
        listed[title.removesuffix(":")] = [line.split()[0] for line in lines]
    assert listed == {title: list(commands) for title, commands in COMMAND_GROUPS.items()}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_says_what_it_means_before_its_default(name):
    for parameter in parameters_of(load_command(name)):
        if not parameter.hidden:
            assert not re.match(r"Default|Like |$", parameter.help or ""), parameter.name


def test_a_mistyped_command_gets_a_suggestion(account):
    assert "Did you mean 'doctor'" in account.envkit("docter", status=2).stderr


def test_no_arguments_give_the_help_and_no_error_message(account):
    for group in ([], ["lab"]):
        assert account.envkit(*group, status=2).stderr.startswith("Usage: envkit")


@pytest.mark.parametrize(("words", "unwanted"), [("--help", "envs"), ("list", "planning")])
def test_a_quick_command_imports_no_more_than_it_needs(account, words, unwanted):
    imports = account.run(sys.executable, "-X", "importtime", "-m", "envkit", words).stderr
    assert "envkit.cli.app" in imports
    assert f"envkit.{unwanted}" not in imports
