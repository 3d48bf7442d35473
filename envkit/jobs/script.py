"""Write a job script."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from envkit.activation.gpu_guard import GRANT_SCRIPT, GUARD
from envkit.compat.entry import Entry
from envkit.compat.packages import ecosystem_of
from envkit.compat.versions import is_older
from envkit.errors import UsageError
from envkit.jobs.quoting import join, quote
from envkit.sites.grant import SITE_RESOURCE
from envkit.sites.profile import Site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.job import Resources

# Slurm's default limit is 4 MiB.
MAX_BYTES = 2_000_000
OLD_THREADS_NOTE = (
    "TensorFlow before 1.14 ignores the thread variables. Give every session this configuration:",
    "  tf.ConfigProto(intra_op_parallelism_threads=int(os.environ['TF_NUM_INTRAOP_THREADS']),",
    "                 inter_op_parallelism_threads=1, allow_soft_placement=True)",
    "With Keras: keras.backend.set_session(tf.Session(config=...))",
)


def checked_command(words: Sequence[str]) -> list[str]:
    if not words or not words[0] or words[0].startswith("-"):
        raise UsageError(
            "It needs a command, after `--`.", "Like: envkit job NAME -- python train.py"
        )
    if len(words) == 1 and " " in words[0] and not os.path.exists(words[0]):
        raise UsageError(
            f"{words[0][:80]!r} is one word, and would be taken for a program's name.",
            "Leave out the quotes. For pipes and the like, put `bash -c` before them.",
        )
    return ["env", *words] if re.match(r"\w+=", words[0]) else list(words)


def ignores_thread_variables(entry: Entry, site: Site) -> bool:
    is_old = is_older(entry.version, ecosystem_of(entry).heeds_thread_variables_from)
    return is_old and site.jobs.strict_threads


def header(job: Resources, site: Site) -> list[str]:
    scheduler = SCHEDULERS[site.scheduler]
    directives = scheduler.directives(job, site.jobs)
    return [shebang(site), *(f"{scheduler.marker} {directive}" for directive in directives)]


def shebang(site: Site) -> str:
    return "#!/bin/bash -l" if site.jobs.login_shell else "#!/bin/bash"


def purge_lines(site: Site) -> list[str]:
    # It "fails" when it leaves a site's sticky modules.
    return ["if command -v module >/dev/null; then module purge || true; fi"] * site.modules.purge


def prologue(job: Resources, site: Site, entry: Entry, environment: Path, guard: Path) -> list[str]:
    """From a new shell to one that is ready to train."""
    lines = ["set -eo pipefail", "", *purge_lines(site)]
    lines += ["# shellcheck source=/dev/null", f"source {quote(str(environment / 'activate'))}"]
    # Slurm sets CUDA_VISIBLE_DEVICES itself. A job that asked for no GPU must not take one either.
    if entry.is_gpu and site.scheduler != "slurm":
        grant = _shell_path(guard.with_name(GRANT_SCRIPT), environment)
        lines.append("# Keep off other jobs' GPUs, where Grid Engine only lists this job's.")
        lines += [*resource_lines(site), f'eval "$(python -S {grant})"']
    if job.gpus:
        lines.append("# Stop now, rather than train on the CPU, if a GPU or a library is missing.")
        lines.append(f"python {_shell_path(guard, environment)} {job.gpus}")
    return [*lines, "", *thread_lines(job, site, entry)]


def resource_lines(site: Site) -> list[str]:
    """Tell the job, and whoever watches it, which of its resources is the GPUs."""
    if not site.jobs.gpu_resource:
        return []
    return [f"export {SITE_RESOURCE}={quote(site.jobs.gpu_resource)}"]


def _shell_path(guard_file: Path, environment: Path) -> str:
    if guard_file.parent == (environment / GUARD).parent:
        return f'"$ENVKIT_ACTIVE/{guard_file.relative_to(environment)}"'
    return quote(str(guard_file))


def job_script(
    job: Resources,
    site: Site,
    entry: Entry,
    environment: Path,
    guard: Path,
    command: Sequence[str],
    tasks: Sequence[Sequence[str]],
) -> str:
    """`tasks` has the further arguments of each task of an array."""
    scheduler = SCHEDULERS[site.scheduler]
    # In some Slurm versions from 22.05, srun does not inherit the job's cores.
    has_srun = site.jobs.srun and site.scheduler == "slurm"
    run = f'srun --cpus-per-task="${scheduler.cores_variable}" ' * has_srun + join(command)
    if not tasks:
        ending = [f"exec {run}"]
    elif scheduler.task_variable is None:
        steps = [f"command {run} {join(words)}".rstrip() + " || status=1" for words in tasks]
        ending = ["status=0", *steps, 'exit "$status"']
    else:
        numbered = enumerate(tasks, scheduler.first_task)
        cases = [f"    {number}) {join(['set', '--', *words])} ;;" for number, words in numbered]
        other = '    *) echo "This task has no arguments in the script." >&2; exit 2 ;;'
        ending = [f"case ${scheduler.task_variable} in", *cases, other, "esac", f'exec {run} "$@"']
    lines = [*header(job, site), *prologue(job, site, entry, environment, guard), "", *ending, ""]
    script = "\n".join(lines)
    if len(script) > MAX_BYTES:
        raise UsageError("The script would be over 2 MB.", "Put long arguments in files.")
    return script


def thread_lines(job: Resources, site: Site, entry: Entry) -> list[str]:
    variable = SCHEDULERS[site.scheduler].cores_variable
    if variable is None:
        return [f"export OMP_NUM_THREADS={job.cpus}", _pools("$OMP_NUM_THREADS")]
    if not site.jobs.strict_threads:
        return [f"export OMP_NUM_THREADS=${{{variable}:-{job.cpus}}}", _pools("$OMP_NUM_THREADS")]
    return [
        "# The site kills a job that uses more cores than it was given.",
        f"export OMP_NUM_THREADS=$(({variable} > 1 ? {variable} - 1 : 1))",
        _pools("1"),
        *(f"# {line}" for line in OLD_THREADS_NOTE if ignores_thread_variables(entry, site)),
    ]


def _pools(between_ops: str) -> str:
    return f"export TF_NUM_INTRAOP_THREADS=$OMP_NUM_THREADS TF_NUM_INTEROP_THREADS={between_ops}"
