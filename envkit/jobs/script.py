"""Write a job script."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from envkit.activation.gpu_guard import (
    GRANT_SCRIPT,
    GUARD,
    RANKS_SCRIPT,
    REQUEUE_SCRIPT,
    USAGE_SCRIPT,
)
from envkit.compat.entry import Entry
from envkit.compat.packages import ecosystem_of
from envkit.compat.versions import is_older
from envkit.errors import UsageError
from envkit.jobs.launch import launch_words, meeting_lines, on_each_node
from envkit.jobs.quoting import default_lines, join, quote
from envkit.jobs.requeue import requeue_words, same_build_lines
from envkit.jobs.usage import USAGE_DIRECTORY
from envkit.sites.grant import SITE_RESOURCE
from envkit.sites.profile import Site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.job import Resources

# Slurm's default limit is 4 MiB.
MAX_BYTES = 2_000_000
# Older releases of the last two libraries do not read the first variable.
OFFLINE_VARIABLES = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE")
OLD_THREADS_NOTE = (
    "TensorFlow before 1.14 ignores the thread variables. Give every session this configuration:",
    "  tf.ConfigProto(intra_op_parallelism_threads=int(os.environ['TF_NUM_INTRAOP_THREADS']),",
    "                 inter_op_parallelism_threads=1, allow_soft_placement=True)",
    "With Keras: keras.backend.set_session(tf.Session(config=...))",
)


def checked_command(words: Sequence[str]) -> list[str]:
    """Return a job's command in a form that `exec` can run, or raise if it is none."""
    if not words or not words[0] or words[0].startswith("-"):
        raise UsageError(
            "It needs a command, after `--`.", "Like: envkit job NAME -- python train.py"
        )
    if len(words) == 1 and " " in words[0] and not os.path.exists(words[0]):
        raise UsageError(
            f"{words[0][:80]!r} is one word, and would be taken for a program's name.",
            "Leave out the quotes. For pipes and the like, put `bash -c` before them.",
        )
    if re.match(r"\w+=", words[0]):
        return ["env", *words]
    return list(words)


def ignores_thread_variables(entry: Entry, site: Site) -> bool:
    """Tell whether the framework would use more cores than a strict site allows."""
    is_old = is_older(entry.version, ecosystem_of(entry).heeds_thread_variables_from)
    return is_old and site.jobs.strict_threads


def header(job: Resources, site: Site) -> list[str]:
    """Return the script's first lines: the shebang and the directives."""
    scheduler = SCHEDULERS[site.scheduler]
    directives = scheduler.directives(job, site.jobs)
    return [shebang(site), *(f"{scheduler.directive_prefix} {each}" for each in directives)]


def shebang(site: Site) -> str:
    """Return the `#!` line, for a login shell where the site needs one."""
    return "#!/bin/bash -l" if site.jobs.login_shell else "#!/bin/bash"


def purge_lines(site: Site) -> list[str]:
    """Return the line that unloads all modules, at sites that ask for it."""
    if not site.modules.purge:
        return []
    # It "fails" when it leaves a site's sticky modules.
    return ["if command -v module >/dev/null; then module purge || true; fi"]


def prologue(
    job: Resources,
    site: Site,
    entry: Entry,
    environment: Path,
    guard: Path,
    *,
    inherits_build: bool = False,
    checks_gpus: bool = True,
) -> list[str]:
    """Return the lines that take a new shell to one that is ready to train.

    With `inherits_build`, the job takes the build of the process that submitted it, if the
    scheduler passes that one's variables on. Otherwise it takes the one that is current.
    """
    scheduler = SCHEDULERS[site.scheduler]
    lines = ["set -eo pipefail", *scheduler.first_lines, "", *purge_lines(site)]
    lines += default_lines(site.variables)
    if job.nodes > 1 and scheduler.starts_tasks_from_file:
        lines.append(f"export ENVKIT_JOB_FILES={_job_directory(job)}")
    script = quote(str(environment / "activate"))
    if inherits_build:
        is_active = f'[ "${{ENVKIT_ACTIVE-}}" = {quote(str(environment))} ]'
        lines.append(f"script={script}")
        lines.append(
            f'if {is_active}; then script="${{ENVKIT_BUILD:-$ENVKIT_ACTIVE}}/activate"; fi'
        )
        script = '"$script"'
    elif job.requeue:
        lines += same_build_lines(site, _job_file(job, site, "starts"), script)
        script = '"$script"'
    lines += ["# shellcheck source=/dev/null", f"source {script}"]
    # A job that asked for no GPU must not take one either.
    if entry.is_gpu and not scheduler.sets_visible_devices:
        grant = _shell_path(guard.with_name(GRANT_SCRIPT), environment)
        lines.append("# Keep off other jobs' GPUs, where the scheduler only lists this job's.")
        lines += [*resource_lines(site), f'eval "$(python -S {grant})"']
    if job.gpus and checks_gpus:
        lines.append("# Stop now, rather than train on the CPU, if a GPU or a library is missing.")
        check = f"python {_shell_path(guard, environment)} {job.gpus}"
        ranks = _shell_path(guard.with_name(RANKS_SCRIPT), environment)
        lines.append(" ".join([*on_each_node(job, site, ranks), check]))
    if job.is_offline:
        lines.append("# The nodes have no network, so take what `envkit prefetch` has fetched.")
        lines.append(f"export {' '.join(f'{name}={_or_one(name)}' for name in OFFLINE_VARIABLES)}")
    return [*lines, "", *thread_lines(job, site, entry)]


def _or_one(variable: str) -> str:
    return f'"${{{variable}:-1}}"'


def resource_lines(site: Site) -> list[str]:
    """Return the line that tells the job, and `watch`, which of its resources is the GPUs."""
    if not site.jobs.gpu_resource:
        return []
    return [f"export {SITE_RESOURCE}={quote(site.jobs.gpu_resource)}"]


def _shell_path(guard_file: Path, environment: Path) -> str:
    """Quote the path of one of the guard's files, through $ENVKIT_ACTIVE where possible."""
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
    """Render a whole job script. `tasks` has the further arguments of each task of an array."""
    ranks = _shell_path(guard.with_name(RANKS_SCRIPT), environment)
    requeue = _shell_path(guard.with_name(REQUEUE_SCRIPT), environment)
    starter = [*requeue_words(job, site, requeue), *launch_words(job, site, ranks)]
    lines = [
        *header(job, site),
        *prologue(job, site, entry, environment, guard),
        "",
        *meeting_lines(job, site, ranks),
        *_usage_lines(job, site, environment, guard),
        *_command_lines(job, site, " ".join([*starter, join(command)]), tasks),
        "",
    ]
    script = "\n".join(lines)
    if len(script) > MAX_BYTES:
        raise UsageError("The script would be over 2 MB.", "Put long arguments in files.")
    return script


def shell_script(
    job: Resources, site: Site, entry: Entry, environment: Path, guard: Path, shell: str
) -> str:
    """Render the script of an interactive job. Without a `shell`, bash reads standard input."""
    lines = [shebang(site), *prologue(job, site, entry, environment, guard), ""]
    # The user's start-up file may put another Python first, so these activate again after it.
    if shell == "bash":
        startup = '[ ! -f ~/.bashrc ] || . ~/.bashrc; . "$ENVKIT_BUILD/activate"'
        lines.append(f"exec bash --rcfile <(echo {quote(startup)}) -i")
    elif shell == "fish":
        lines.append(f"exec fish -i -C {quote('source $ENVKIT_BUILD/activate.fish')}")
    else:
        lines.append(f"exec {shell} -i" if shell else "exec bash")
    return "\n".join([*lines, ""])


def _job_file(job: Resources, site: Site, suffix: str) -> str:
    """Quote the path of a file that the job, or each of its tasks, keeps beside its log."""
    scheduler = SCHEDULERS[site.scheduler]
    variables, name = scheduler.variables, scheduler.number_word
    if job.tasks and variables.task:
        whole = f"${{{variables.array_id}}}" if variables.array_id else name
        name = f"{whole}_${{{variables.task}}}"
    return f'{_job_directory(job)}/"{name}.{suffix}"'


def _job_directory(job: Resources) -> str:
    return quote(str((job.log_directory or Path()) / USAGE_DIRECTORY))


def _usage_lines(job: Resources, site: Site, environment: Path, guard: Path) -> list[str]:
    """Return the lines that start the sampler, which is no child of the program and is silent."""
    variables = SCHEDULERS[site.scheduler].variables
    sampler = _shell_path(guard.with_name(USAGE_SCRIPT), environment)
    words = [_job_file(job, site, "json"), "$$", *filter(None, [variables.job_id, variables.task])]
    return [
        "# Note the use of GPUs and memory, for `envkit explain`.",
        f"(python -S {sampler} {' '.join(words)} </dev/null >/dev/null 2>&1 &)",
    ]


def _command_lines(
    job: Resources, site: Site, run: str, tasks: Sequence[Sequence[str]]
) -> list[str]:
    scheduler = SCHEDULERS[site.scheduler]
    chosen = {index: tasks[index] for index in job.only or range(len(tasks))}
    if not tasks:
        return [f"exec {run}"]
    if scheduler.variables.task is None:
        # There are no arrays, so the tasks run in turn.
        steps = [
            f"command {run} {join(words)}".rstrip() + " || status=1" for words in chosen.values()
        ]
        return ["status=0", *steps, 'exit "$status"']
    numbered = ((index + scheduler.first_task, words) for index, words in chosen.items())
    otherwise = 'echo "This task has no arguments in the script." >&2; exit 2'
    if job.only:
        # Grid Engine and PBS take only a range, which may hold others.
        otherwise = 'echo "This task was not asked for."; exit 0'
    return [
        f"case ${scheduler.variables.task} in",
        *(f"    {number}) {join(['set', '--', *words])} ;;" for number, words in numbered),
        f"    *) {otherwise} ;;",
        "esac",
        f'exec {run} "$@"',
    ]


def thread_lines(job: Resources, site: Site, entry: Entry) -> list[str]:
    """Return the lines that limit a framework's threads to the job's cores."""
    variable = SCHEDULERS[site.scheduler].variables.cores
    if job.ranks and job.ranks.on_node > 1:
        share = job.cpus // job.ranks.on_node
        return [
            "# Each rank's share of the cores.",
            f"export OMP_NUM_THREADS={max(1, share - 1) if site.jobs.strict_threads else share}",
            _tensorflow_threads_line("1" if site.jobs.strict_threads else "$OMP_NUM_THREADS"),
        ]
    if variable is None or not site.jobs.strict_threads:
        cores = f"${{{variable}:-{job.cpus}}}" if variable else job.cpus
        return [f"export OMP_NUM_THREADS={cores}", _tensorflow_threads_line("$OMP_NUM_THREADS")]
    lines = [
        "# The site kills a job that uses more cores than it was given.",
        f"export OMP_NUM_THREADS=$(({variable} > 1 ? {variable} - 1 : 1))",
        _tensorflow_threads_line("1"),
    ]
    if ignores_thread_variables(entry, site):
        lines += [f"# {line}" for line in OLD_THREADS_NOTE]
    return lines


def _tensorflow_threads_line(inter_op: str) -> str:
    return f"export TF_NUM_INTRAOP_THREADS=$OMP_NUM_THREADS TF_NUM_INTEROP_THREADS={inter_op}"
