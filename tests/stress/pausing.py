"""Run envkit, and stop it with SIGSTOP just before a chosen change to the file system.

    pausing.py LOG PATTERN COUNT ARGUMENT...

Each change is a line such as `os.rename OLD NEW`, which is added to LOG. The process stops at the
COUNT-th line that PATTERN is found in.
"""

import os
import re
import signal
import sys

from envkit.__main__ import main

CHANGES = {"os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink", "subprocess.Popen"}


def pause_at(log, pattern, count):
    matches = []

    def on_event(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if event not in CHANGES and not is_write:
            return
        line = " ".join(map(str, [event, *arguments[:2]])).replace("\n", " ")
        os.write(log, os.fsencode(f"{line}\n"))
        if re.search(pattern, line):
            matches.append(line)
            if len(matches) == count:
                signal.raise_signal(signal.SIGSTOP)

    sys.addaudithook(on_event)


if __name__ == "__main__":
    log_path, pattern, count = sys.argv[1:4]
    del sys.argv[1:4]
    pause_at(os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), pattern, int(count))
    main()
