"""Hold today's code to the latest release: its command line, and what users stored with it.

These tests use the command line only. After a release, renew their two data files with:

    PYTHONPATH=tests .venv/bin/python -m release COMMIT
"""
