"""Find out what a Python has installed, and whether its framework and CUDA load."""
