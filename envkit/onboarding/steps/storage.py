"""Check that the account has room for its onboarding."""

from collections.abc import Sequence
from pathlib import Path

from envkit.onboarding.member import Member
from envkit.planning.disk_estimate import estimate_disk
from envkit.planning.plan import Plan
from envkit.sites.quota import quota_warning, quotas_at, require_room_on_prefix
from envkit.sites.storage import home_warning, purge_warning, require_room, require_writable

NEEDED_IN_HOME = (2_000_000, 60)


def check(member: Member, plans: Sequence[Plan]) -> None:
    """Raise if the home or the prefix cannot take it all, and warn of quotas and purges."""
    prefix = member.planner.prefix
    require_writable(Path.home(), "Run this on the login node, where your home is writable.")
    require_room(Path.home(), *NEEDED_IN_HOME, "Free some space in your home.")
    require_writable(
        member.layout.root, "Ask the lab's maintainer, or give a --prefix of your own."
    )
    # Environments of one entry share their files, unless they are packed.
    needs = {
        (plan.entry.name, plan.is_packed and plan.name): estimate_disk(plan) for plan in plans
    }.values()
    if not needs:
        return
    size, inodes = map(sum, zip(*needs, strict=True))
    hint = "Free some space there, or give another --prefix."
    if not all(plan.is_packed for plan in plans):
        hint += " If inodes are short, the lab's file can say: packed = true"
    require_room_on_prefix(prefix, size, inodes, hint, may_pack=False)
    warnings = (
        quota_warning(quotas_at(prefix), size, inodes, may_pack=False),
        home_warning(prefix),
        purge_warning(prefix, member.planner.site),
    )
    member.warnings += filter(None, warnings)
