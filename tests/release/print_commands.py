"""Print every command's options and arguments as JSON. The envkit to describe runs this script."""

import json
import runpy
import sys

import typer


def describe_parameter(parameter):
    is_flag = getattr(parameter, "is_flag", False) or getattr(parameter, "count", False)
    choices = getattr(parameter.type, "choices", None)
    return {
        "takes_value": not is_flag,
        "repeats": parameter.multiple or parameter.nargs == -1,
        "required": parameter.required,
        "choices": choices and sorted(getattr(each, "value", each) for each in choices),
    }


def describe_commands(command, name, parent=None):
    context = command.context_class(command, parent, name, **command.context_settings)
    options, arguments = {}, []
    for parameter in command.get_params(context):
        if parameter.param_type_name == "argument":
            arguments.append(describe_parameter(parameter))
            continue
        for spelling in (*parameter.opts, *parameter.secondary_opts):
            options[spelling] = describe_parameter(parameter)
    options = dict(sorted(options.items()))
    described = {context.command_path: {"options": options, "arguments": arguments}}
    if hasattr(command, "list_commands"):
        for child in command.list_commands(context):
            _, subcommand, _ = command.resolve_command(context, [child])
            described |= describe_commands(subcommand, child, context)
    return described


def print_instead(app, *arguments, **keywords):
    print(json.dumps(describe_commands(typer.main.get_command(app), "envkit")))


if __name__ == "__main__":
    # Catching the application as it starts needs none of envkit's internal names.
    typer.Typer.__call__ = print_instead
    sys.argv = ["envkit", "--help"]
    runpy.run_module("envkit", run_name="__main__")
