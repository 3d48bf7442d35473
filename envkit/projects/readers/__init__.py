"""Read a project's file, with one module for each format. `detect.py` lists them.

`pip_lines`, `conda_specs`, `poetry` and `yaml_nodes` parse the pieces of those formats.
"""
