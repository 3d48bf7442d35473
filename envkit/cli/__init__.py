"""Parse the command line and render results, one module for each command."""
