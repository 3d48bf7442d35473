"""The probe of tests/tiny.py's framework. It trains nothing.

With TINY_STEPS, a JSON object, it plays a smoke training: a step such as "GPU lstm" ends as that
says, with a kind of failure and a message, and any other passes.
"""

import json
import os
import sys

import tiny


def report(event, **fields):
    print("@envkit " + json.dumps(dict(fields, event=event)), flush=True)


report("imported", version=tiny.__version__)
request = json.loads(sys.argv[1])
for step in request.get("steps", []) if "TINY_STEPS" in os.environ else []:
    report("starting", name=step)
    failure = json.loads(os.environ["TINY_STEPS"]).get(f"{request['device']} {step}")
    if failure is None:
        report("step", name=step, device=f"/device:{request['device']}:0", loss=[2, 1])
    elif failure[0] == "crash":
        print(failure[1], flush=True)
        os.abort()
    else:
        report("step", name=step, kind=failure[0], error=failure[1])
        break
