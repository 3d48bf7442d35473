"""Write a job's request as PBS's directives, in the form that the site takes."""

import math
import re
from pathlib import Path

from envkit.errors import UsageError
from envkit.sites.profile import Jobs
from envkit.sites.schedulers.directives import words_of
from envkit.sites.schedulers.job import Resources
from envkit.sites.units import GIBIBYTE, MEBIBYTE, clock_text

_OWN_OPTIONS = {"-N", "-A", "-P", "-q", "-J", "-j", "-k", "-o", "-M", "-m", "-r", "-S"}


def own_directives(job: Resources, rules: Jobs) -> list[str]:
    """List envkit's directives for a job."""
    if job.qos:
        raise UsageError("PBS has no QOS.", "Use --partition for a queue.")
    directives = [f"-N {job.name}"]
    if job.account:
        directives.append(f"{rules.account_option} {job.account}")
    if job.partition:
        directives.append(f"-q {job.partition}")
    directives += [f"-l {each}" for each in size_resources(job, rules)]
    if job.nodes > 1 and rules.gpu_request != "totals":
        # Several chunks could otherwise share a node.
        directives.append("-l place=scatter")
    directives.append(f"-l walltime={clock_text(job.seconds)}")
    # With `d`, the log is written where it belongs, and can be read while the job runs.
    directives += [*_array_directives(job), "-S /bin/bash", "-j oe", "-k oed"]
    if job.log_directory:
        directives.append(f"-o {_log_option(job.log_directory)}")
    if job.mail:
        directives += [f"-M {job.mail}", "-m abe"]
    return directives


def size_resources(job: Resources, rules: Jobs) -> list[str]:
    """List the resources that ask for a job's nodes, cores, GPUs and memory."""
    nodes = job.nodes if rules.gpu_request == "totals" else 1
    amounts = [f"ncpus={job.cpus * nodes}"]
    if job.gpus:
        amounts.append(f"{rules.gpu_resource or 'ngpus'}={job.gpus * nodes}")
    if job.memory:
        amounts.append(f"mem={_size_text(job.memory * nodes)}")
    labels = list(rules.chunk)
    if job.gpus:
        labels += rules.capability_request(job.min_capability)
        labels += [f"{rules.gpu_type_resource}={kind.type}" for kind in job.kinds]
    if job.node:
        labels.append(f"host={job.node}")
    if rules.gpu_request == "totals":
        return [*amounts, *labels]
    if rules.gpu_request == "whole-nodes":
        amounts = []
    return [":".join([f"select={job.nodes}", *amounts, *labels])]


def subjects_of(directive: str) -> set[str]:
    """Name what a directive decides, of the things that envkit's own directives do."""
    words, subjects = words_of(directive), set[str]()
    for word, following in zip(words, [*words[1:], ""], strict=False):
        option, value = word[:2], word[2:] or following
        if option == "-l":
            names = re.findall(r"(?:^|,)(\w+)=", value)
            subjects |= {f"-l {'select' if name == 'nodes' else name}" for name in names}
        elif option in _OWN_OPTIONS:
            subjects.add(option)
    return subjects


def _size_text(size: int) -> str:
    if size % GIBIBYTE == 0:
        return f"{size // GIBIBYTE}gb"
    return f"{math.ceil(size / MEBIBYTE)}mb"


def _array_directives(job: Resources) -> list[str]:
    """Ask for the narrowest range with the tasks to run, as -J takes no list."""
    if not job.tasks:
        return []
    tasks = job.only or (0, 1, job.tasks - 1)[: job.tasks]
    first, last = min(tasks), max(tasks)
    step = math.gcd(*(each - first for each in tasks))
    if first == last:
        # A range must have two ends, so this one steps over its second.
        last, step = first + 1, 2
    indices = f"{first}-{last}" if step == 1 else f"{first}-{last}:{step}"
    limit = f"%{job.max_running}" if job.max_running else ""
    return [f"-J {indices}{limit}", "-r y"]


def _log_option(directory: Path) -> str:
    # These start a host's name or a comment, or are taken for quoting.
    if re.search(r"""[:#"'\\^]""", str(directory)) or not str(directory).isprintable():
        raise UsageError(
            f"PBS cannot write its log in {str(directory)!r}.",
            "Choose a --log-dir without any of  : # ^ \" ' \\",
        )
    return f'"{directory}/"' if " " in str(directory) else f"{directory}/"
