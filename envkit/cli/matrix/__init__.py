"""Assemble `envkit matrix` and its subcommands.

All four are loaded for each one, so a subcommand imports its heavy modules when it runs.
"""

import typer

from envkit.cli.matrix import check, inspect, show, table

app = typer.Typer()
app.callback(invoke_without_command=True)(table.table)
app.command()(show.show)
app.command()(check.check)
app.command()(inspect.inspect)
