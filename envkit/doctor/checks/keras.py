"""Check where Keras will keep its data sets and weights."""

import os
from collections.abc import Iterator

from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.context import CheckContext

UNUSABLE = "keras-directory-unusable"
SHARED = "/tmp/.keras"
FALLBACK = "tf.keras then uses /tmp/.keras, which every user of the node shares."


def check(context: CheckContext) -> Iterator[Finding]:
    keras = context.keras
    link = Fix.for_cause(UNUSABLE)
    is_usable = os.access(keras.path, os.W_OK) or (
        keras.state == "absent" and os.access(keras.path.parent, os.W_OK)
    )
    if not is_usable and os.path.exists(SHARED) and not os.access(SHARED, os.W_OK):
        evidence = (
            f"{keras}, and cannot be written to here. {SHARED} is user {os.stat(SHARED).st_uid}'s."
        )
        summary = "Keras would fall back to /tmp/.keras, which another user owns"
        yield Finding.from_cause("keras", "fail", "tmp-keras-permission", evidence, summary=summary)
        return
    if keras.state == "linked" and os.access(keras.path, os.W_OK):
        yield Finding("keras", "pass", str(keras))
    elif keras.state == "linked":
        fix = Fix(f"{link.text} --prefix A_DIRECTORY_OF_YOUR_OWN")
        yield Finding(
            "keras", "warn", f"{keras}, which you cannot write to", FALLBACK, fix, UNUSABLE
        )
    elif keras.state == "dangling" and keras.path.is_dir():
        evidence = "Activation has made it again, empty. Data sets must be fetched anew."
        yield Finding(
            "keras", "warn", f"~/.keras links to {keras.target}, which was gone", evidence
        )
    elif keras.state == "folder" and not context.record and is_usable:
        yield Finding("keras", "pass", str(keras))
    elif keras.state == "absent" and not context.record:
        yield Finding("keras", "skip", f"{keras}; `envkit create` will link it")
    elif keras.state in ("absent", "folder"):
        evidence = f"Data sets will fill your home. If that is read-only in jobs, {FALLBACK}"
        yield Finding("keras", "warn", str(keras), evidence, link)
    elif keras.state == "other":
        fix = Fix(f"mv ~/.keras ~/.keras.old && {link.text}")
        yield Finding("keras", "warn", str(keras), FALLBACK, fix, UNUSABLE)
    else:
        yield Finding("keras", "warn", str(keras), FALLBACK, link, UNUSABLE)
