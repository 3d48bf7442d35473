"""Set up what lies around a new build: the ~/.keras link, and Dask's settings."""

import os

from envkit.compat.matrix import load_configured_matrix
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.jobs.dask import configure, jobqueue_version, settings_path
from envkit.keras.directory import keras_dir
from envkit.progress import Progress
from envkit.sites.profile import Site
from envkit.sites.recognition import find_site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.job import JobOptions


def configure_dask(record: EnvRecord, site: Site, progress: Progress) -> None:
    """Write the site's defaults for Dask's workers, whether or not the environment has Dask yet."""
    if SCHEDULERS[site.scheduler].dask is None or record.shared:
        return
    try:
        configure(record, site, load_configured_matrix(), JobOptions(), dry_run=False)
    except (EnvkitError, OSError) as error:
        if jobqueue_version(record):
            progress.warn(f"Dask was not set up: {error} `envkit dask` takes other choices.")


def restore_dask(record: EnvRecord, site: Site | None, progress: Progress) -> None:
    """Write Dask's settings again if they are lost, or are for the environment's old place."""
    settings = settings_path(record)
    if not settings.exists() or os.fsencode(record.path) not in settings.read_bytes():
        configure_dask(record, site or find_site(None).site, progress)


def restore_keras_link(record: EnvRecord, progress: Progress) -> None:
    """Make the target of ~/.keras again if it was purged from this prefix, or else warn."""
    keras = keras_dir()
    if keras.state != "dangling":
        return
    if keras.target == record.layout.keras.resolve():
        record.layout.keras.mkdir(exist_ok=True)
    else:
        progress.warn(f"{keras}. To mend it: envkit keras link --prefix {record.prefix}")
