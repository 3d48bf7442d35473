"""A process in an environment that stays alive, and evaluates what it is sent."""

import json
import subprocess

SERVER = """\
import json, os, subprocess, sys
print(flush=True)
for line in sys.stdin:
    try:
        answer = eval(line)
    except Exception as error:
        answer = repr(error)
    print(json.dumps(answer), flush=True)
"""
SOURCING = '. "$0/activate" && exec python "$@"'


class RunningJob:
    """`start` is the words that run Python. By default they source the environment's script."""

    def __init__(self, account, name, start=None, **variables):
        start = start or ["bash", "-c", SOURCING, account.environment(name)]
        options = account.options(**variables) | {"stdin": subprocess.PIPE}
        self.process = subprocess.Popen(
            account.words([*start, "-B", "-c", SERVER]), stdout=subprocess.PIPE, **options
        )
        assert self.process.stdout.readline() == "\n", "the job did not start"

    def ask(self, expression):
        self.process.stdin.write(f"{expression}\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def child_prints(self, code):
        """Run code in a child, started as `python` from the job's PATH."""
        return self.ask(f"subprocess.check_output(['python', '-B', '-c', {code!r}], text=True)")

    def end(self):
        if self.process.returncode is None:
            self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.end()
