"""Where Keras will keep its data sets and weights."""

import os
from collections.abc import Iterator

from envkit.diagnosis.finding import Finding
from envkit.diagnosis.rules import fix_for
from envkit.doctor.context import CheckContext

SHARED = "/tmp/.keras"
FALLBACK = "tf.keras then uses /tmp/.keras, which every user of the node shares."


def check(context: CheckContext) -> Iterator[Finding]:
    keras = context.keras
    fix = fix_for("keras-directory-unusable")
    is_usable = os.access(keras.path, os.W_OK) or (
        keras.state == "absent" and os.access(keras.path.parent, os.W_OK)
    )
    if not is_usable and os.path.exists(SHARED) and not os.access(SHARED, os.W_OK):
        evidence = (
            f"{keras}, and cannot be written to here. {SHARED} is user {os.stat(SHARED).st_uid}'s."
        )
        summary = "Keras would fall back to /tmp/.keras, which another user owns"
        yield Finding("keras", "fail", summary, evidence, fix)
        return
    if keras.state == "linked" and os.access(keras.path, os.W_OK):
        yield Finding("keras", "pass", str(keras))
    elif keras.state == "linked":
        fix += " --prefix A_FOLDER_OF_YOUR_OWN"
        yield Finding("keras", "warn", f"{keras}, which you cannot write to", FALLBACK, fix)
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
        yield Finding("keras", "warn", str(keras), evidence, fix)
    else:
        fix = f"mv ~/.keras ~/.keras.old && {fix}" if keras.state == "other" else fix
        yield Finding("keras", "warn", str(keras), FALLBACK, fix)
