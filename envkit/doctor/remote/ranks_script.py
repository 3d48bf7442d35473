"""Write the part of a doctor's job that examines each node, and then trains across them."""

from pathlib import Path

from envkit.activation.gpu_guard import RANKS_SCRIPT, guard_of
from envkit.compat.packages import import_name
from envkit.doctor.remote.ranks import RankPlan
from envkit.envs.record import EnvRecord
from envkit.jobs.launch import launch_words, meeting_lines, on_each_node
from envkit.jobs.quoting import join, quote
from envkit.jobs.script import prologue
from envkit.sites.profile import Site
from envkit.sites.schedulers.job import Resources
from envkit.system.probe import PROBES

KILL_AFTER_SECONDS = 20


def rank_lines(
    job: Resources, site: Site, record: EnvRecord, plan: RankPlan, doctor: str, report: Path
) -> list[str]:
    """Return the lines after the header. `doctor` is the command that prints a node's report.

    The ranks start as those of `envkit job` do, so that the doctor tests what a job will get.
    """
    guard, directory = guard_of(record, may_write=True), report.parent
    script, limit = quote(str(guard.with_name(RANKS_SCRIPT))), str(plan.seconds)
    timeout = ["timeout", f"--kill-after={KILL_AFTER_SECONDS}", limit]
    # A node that fails must not end the others' checks.
    index = "${ENVKIT_NODEID:-$SLURM_NODEID}" if plan.nodes > 1 else "0"
    examine = f'file="$0/node-{index}"; echo "${{SLURMD_NODENAME:-$HOSTNAME}}" >"$file.name"; '
    examine += f'{doctor} >"$file.json" || true'
    probe = ["python", str(PROBES / "ranks_probe.py"), import_name(record.entry)]
    probe += ["gpu" if plan.on_gpu else "cpu", str(directory)]
    return [
        *prologue(job, site, record.entry, record.path, guard, checks_gpus=False),
        *meeting_lines(job, site, script),
        "set +e",
        " ".join(
            [
                *timeout,
                *on_each_node(job, site, script),
                join(["bash", "-c", examine, str(directory)]),
            ]
        ),
        " ".join([*timeout, *launch_words(job, site, script), join(probe)]),
        f"touch {quote(str(report))}",
    ]
