"""Is there a place for it all?"""

from collections.abc import Sequence
from pathlib import Path

from envkit.envs.footprint import needed
from envkit.envs.plan import Plan
from envkit.onboarding.member import Member
from envkit.sites.quota import quota_room
from envkit.sites.storage import purge_warning, require_room, require_writable

AT_HOME = (2_000_000, 60)


def check(member: Member, plans: Sequence[Plan]) -> None:
    prefix = member.planner.prefix
    require_writable(Path.home(), "Run this on the login node, where your home is writable.")
    require_room(Path.home(), *AT_HOME, "Free some space in your home.")
    require_writable(
        member.layout.root, "Ask the lab's maintainer, or give a --prefix of your own."
    )
    # Environments of one entry share their files.
    needs = {plan.build.name: needed(plan) for plan in plans}.values()
    if not needs:
        return
    size, inodes = map(sum, zip(*needs, strict=True))
    require_room(prefix, size, inodes, "Free some space there, or give another --prefix.")
    if (quota := quota_room(prefix)) and not quota.holds(size, inodes):
        member.warnings.append(f"Your quota on {prefix} may be too small for the environments.")
    if prefix.resolve().is_relative_to(Path.home().resolve()):
        member.warnings.append(
            f"{prefix} is in your home. On a cluster, give a --prefix on scratch."
        )
    member.warnings += filter(None, [purge_warning(prefix, member.planner.site)])
