"""Hold the stand-alone scripts that an environment's own Python runs, in Python 3.6 syntax."""
