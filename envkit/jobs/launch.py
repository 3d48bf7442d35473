"""Decide how a job's command is started on several GPUs and nodes, and write those lines."""

import os
import re
from collections.abc import Sequence

from envkit.compat.entry import Entry
from envkit.compat.packages import ecosystem_of
from envkit.compat.versions import is_older
from envkit.errors import UsageError, did_you_mean
from envkit.jobs.quoting import default_lines
from envkit.sites.profile import Partition, Site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.job import LAUNCHES, JobOptions, Ranks, Resources

# These start ranks themselves, so each rank would start all of them again.
_LAUNCHERS = re.compile(
    r"(\S+=\S* |env )*(\S*/)?(torchrun|deepspeed|horovodrun|mpirun|mpiexec|srun|accelerate launch"
    r"|python\S* (-u )?-m (torch\.distributed\.(run|launch)|accelerate\.commands\.launch)) "
)


def ranks_for(
    options: JobOptions, site: Site, partition: Partition, entry: Entry, gpus: int
) -> Ranks | None:
    """Lay out a job's ranks, or return None for a job that is one plain command."""
    if options.nodes is None and options.launch is None:
        return None
    nodes, scheduler = options.nodes or 1, SCHEDULERS[site.scheduler]
    if nodes > 1 and not scheduler.starts_ranks:
        raise UsageError(
            f"envkit starts a command on several nodes only through Slurm or PBS, and "
            f"{site.title} has "
            f"{scheduler.title if scheduler.is_batch else 'no scheduler'}.",
            "Use the GPUs of one node: --nodes 1 --gpus N",
        )
    limit = partition.max_nodes or site.jobs.max_nodes
    if limit and nodes > limit:
        raise UsageError(
            f"{site.title} gives this job at most {limit} node(s), not {nodes}.",
            "Lower --nodes, or name another --partition.",
        )
    launch = _launch(options.launch, entry, scheduler.starts_ranks)
    on_node = max(1, gpus) if launch in ("torchrun", "tasks") else 1
    if launch == "tasks" and on_node > 1 and not scheduler.starts_ranks:
        raise UsageError(
            f"Only Slurm and PBS start a task for each GPU, and {site.title} has neither.",
            "Leave out --launch. For MPI: --launch none -- mpirun …",
        )
    return Ranks(nodes, launch, on_node)


def _launch(typed: str | None, entry: Entry, has_tasks: bool) -> str:
    ecosystem = ecosystem_of(entry)
    first = ecosystem.torchrun_from
    has_torchrun = first is not None and not is_older(entry.version, first)
    if typed is None:
        usual = "torchrun" if has_torchrun else ecosystem.launch
        # One process can use all of a node's GPUs.
        return "none" if usual == "tasks" and not has_tasks else usual
    launch = typed.strip().lower()
    if launch not in LAUNCHES:
        hint = f"{did_you_mean(launch, LAUNCHES)}It takes {', '.join(LAUNCHES)}."
        raise UsageError(f"--launch {typed[:40]!r} is not a way to start ranks.", hint)
    if launch == "torchrun" and not has_torchrun:
        raise UsageError(
            f"{entry.title} has no torchrun.",
            "Leave out --launch. `tasks` sets RANK, LOCAL_RANK and WORLD_SIZE as torchrun does.",
        )
    return launch


def rank_command(command: Sequence[str], job: Resources) -> list[str]:
    """Return the command of one rank, or raise if it is a launcher itself."""
    if job.ranks is None or job.ranks.launch == "none":
        return list(command)
    if found := _LAUNCHERS.match(" ".join([*command[:20], ""])):
        raise UsageError(
            f"envkit starts the ranks, and {found[3]} would start them again in each.",
            "Give the program alone, like `python train.py`. With --launch none, your own "
            "launcher runs once, and has $MASTER_ADDR and $MASTER_PORT.",
        )
    # torchrun takes a script without its Python.
    at = next((at for at, word in enumerate(command) if not re.match(r"env$|\w+=", word)), 0)
    if command[at].endswith(".py") and not ("/" in command[at] and os.access(command[at], os.X_OK)):
        return [*command[:at], "python", *command[at:]]
    return list(command)


def meeting_lines(job: Resources, site: Site, script: str) -> list[str]:
    """Return the lines that tell the ranks where to meet. `script` is job_ranks.py, quoted."""
    if job.ranks is None:
        return []
    rules, number = site.jobs, SCHEDULERS[site.scheduler].number_word
    lines = [
        "# The ranks meet on the first node, at a free port that follows from the job's number.",
        f'ENVKIT_NODES=$(python -S {script} nodes "{number}")',
        "first=${ENVKIT_NODES%%,*}",
        'export ENVKIT_NODES MASTER_ADDR="${first%:*}" MASTER_PORT="${first##*:}"',
    ]
    variables = dict(rules.rank_variables)
    if rules.interface and job.ranks.nodes > 1:
        names = ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME")
        variables = dict.fromkeys(names, rules.interface) | variables
    return [*lines, *default_lines(variables), *rules.rank_setup, ""]


def on_each_node(job: Resources, site: Site, script: str) -> list[str]:
    """Return the shell words that run what follows once on each of the job's nodes."""
    if job.nodes == 1:
        return []
    return SCHEDULERS[site.scheduler].task_starter(job.nodes, 1, script)


def launch_words(job: Resources, site: Site, script: str) -> list[str]:
    """Return the shell words that start what follows as each rank. `script` is job_ranks.py."""
    scheduler, ranks = SCHEDULERS[site.scheduler], job.ranks
    if ranks is None:
        # Behind srun, the warning could not be led past a script to the program.
        return [] if job.requeue else scheduler.launcher(site.jobs)
    if ranks.launch == "none":
        return []
    tasks = scheduler.task_starter(ranks.nodes, ranks.tasks_on_node, script)
    return [*tasks, "python", "-S", script, ranks.launch, str(ranks.on_node), "--"]
