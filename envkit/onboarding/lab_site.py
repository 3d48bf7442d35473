"""Apply a lab's settings to its cluster's profile."""

import contextlib

from msgspec import structs

from envkit.errors import EnvkitError
from envkit.onboarding.lab_file import Lab
from envkit.sites.loading import load_site, shipped_names
from envkit.sites.profile import FORMAT_VERSION, Site
from envkit.sites.recognition import find_site, saved_profile, site_below_saved, system_profile
from envkit.system.documents import as_toml

HEADING = "# Written by `envkit onboard`, from the lab's file.\n"


def lab_site(lab: Lab) -> Site:
    """Return the cluster's profile, with the lab's account, partition, QOS and mail."""
    base = _base_site(lab)
    return structs.replace(base, jobs=structs.replace(base.jobs, **_overrides(lab)))


def profile_text(lab: Lab) -> str:
    """Render the profile that a member keeps.

    The administrator's profile and a shipped one are added to, so that their updates arrive.
    Any other is copied.
    """
    base = _base_site(lab)
    if not lab.file.site.name and system_profile() and base == site_below_saved().site:
        return HEADING + as_toml({"version": FORMAT_VERSION, "jobs": _overrides(lab)}).decode()
    if not is_shipped(base):
        return HEADING + as_toml(lab_site(lab)).decode()
    names = {"extends": base.name, "name": base.name, "title": base.title}
    return HEADING + as_toml({"version": FORMAT_VERSION, **names, "jobs": _overrides(lab)}).decode()


def is_shipped(site: Site) -> bool:
    """Tell whether a profile is one of envkit's own, unchanged."""
    return site.name in shipped_names() and site == load_site(site.name)


def _overrides(lab: Lab) -> dict[str, str]:
    choice = lab.file.site
    jobs = {"account": choice.account, "gpu_partition": choice.partition, "qos": choice.qos}
    return {key: value for key, value in (jobs | {"mail": choice.mail}).items() if value}


def _base_site(lab: Lab) -> Site:
    if lab.file.site.name:
        try:
            with contextlib.chdir(lab.path.parent):
                return load_site(lab.file.site.name)
        except EnvkitError as error:
            raise lab.error_in("site", error) from error
    found = find_site(None)
    # Without the overrides of an earlier run, which the lab may have taken back.
    if found.is_saved and saved_profile().read_bytes().startswith(HEADING.encode()):
        if system_profile():
            return site_below_saved().site
        return load_site(found.site.name) if found.site.name in shipped_names() else found.site
    return found.site
