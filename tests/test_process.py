"""Running programs side by side."""

import subprocess
import sys

CTRL_C_IN_A_WORKER = """
import signal, sys, threading, time
from envkit.system.process import run, side_by_side

def task():
    time.sleep(0.5)
    signal.pthread_kill(threading.get_ident(), signal.SIGINT)
    run(["sleep", "infinity"])

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    side_by_side([task])
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_ctrl_c_is_noticed_whichever_thread_the_kernel_gives_it_to():
    assert subprocess.run([sys.executable, "-c", CTRL_C_IN_A_WORKER], timeout=60).returncode == 130
