"""Check that a packed environment's image is whole, and say how this node enters it."""

from collections.abc import Iterator

from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.context import CheckContext
from envkit.envs.build import current_build
from envkit.envs.damage import find_damage
from envkit.envs.image import IMAGE, is_cut_off
from envkit.envs.record import EnvRecord

_WAYS = {
    "squashfuse": "mounted with squashfuse",
    "apptainer": "mounted with Apptainer",
    "unpack": "unpacked once to this node's disk",
}
_NO_WAY = (
    "Set ENVKIT_TMPDIR to a directory on this node with room for it, or load the site's Apptainer."
)


def check(context: CheckContext) -> Iterator[Finding]:
    record, runner = context.record, context.shared.runner
    if record is None or runner is None or runner.entrance is None:
        return
    if _is_damaged(context, record):
        fix = context.remedy
        if record.base:
            fix = Fix(f"Ask its maintainer to run: envkit repair {record.base.path}")
        path = (record.base or record).path / IMAGE
        yield Finding("image", "fail", "The environment's image is damaged", str(path), fix)
        return
    entering = runner.entering
    reasons = "\n".join(entering.refusals)
    if entering.way is None:
        yield Finding("image", "fail", "The image cannot be entered here", reasons, Fix(_NO_WAY))
        return
    if entering.way == "unpack":
        reasons += f"\nThe copy is {entering.place}"
    evidence = reasons or "This node allows FUSE in a user namespace."
    yield Finding("image", "pass", f"The image is {_WAYS[entering.way]}", evidence.strip())


def _is_damaged(context: CheckContext, record: EnvRecord) -> bool:
    packed = record.base or record
    if is_cut_off(packed.path / IMAGE):
        return True
    if context.options.quick:
        return False
    # squashfs has no checksums of its own, so a damaged block may show only in a later import.
    return IMAGE in find_damage(current_build(packed), thorough=True).altered
