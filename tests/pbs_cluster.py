"""Fixture: a real OpenPBS with three nodes, in namespaces of its own.

No distribution packages it, so these tests run only where --pbs names an installation. CI replays
what that one printed. Its daemons listen on every address, of which the namespace has only its own.
"""

import re
import shutil
from pathlib import Path

import pytest
from schedulers import NAMESPACES, PATH, Cluster, namespaces
from support import wait_until

# Node: its `gpu_type`, then the simulated GPU's capability, driver and newest CUDA.
NODES = {
    "volta1": ("v100", 70, "535.54.03", 12020),
    "ampere1": ("a100", 80, "575.57.08", 12090),
    "ampere2": ("a100", 80, "575.57.08", 12090),
}
SPOOL = Path("/var/spool")
SETTINGS = """
create resource ngpus type=long, flag=nh
create resource gpu_type type=string, flag=h
set server job_history_enable=True, flatuid=True, scheduler_iteration=2
set server resources_default.place=free
set queue workq resources_max.walltime=48:00:00
create queue short queue_type=Execution, enabled=True, started=True
set queue short resources_max.walltime=01:00:00
create queue closed queue_type=Execution, enabled=False, started=False
"""


class Pbs(Cluster):
    def root(self, *command):
        is_its_own = self.tool(str(command[0])).exists()
        return super().root(self.tool(str(command[0])) if is_its_own else command[0], *command[1:])

    def tool(self, name):
        return Path(self.variables["PBS_EXEC"], "bin", name)

    def field(self, job, name):
        shown = self.must("qstat", "-xfw", job)
        return re.search(rf"(?m)^ +{re.escape(name)} = (.*)", shown)[1]

    def is_busy(self, job=None):
        listed = self.must("qselect", "-s", "QRHWEBST")
        return bool(re.search(rf"^{job or '[0-9]+'}\b", listed, re.M))

    def cancel_all(self):
        if jobs := self.must("qselect").split():
            self.root("qdel", *jobs)
        wait_until(lambda: not self.is_busy())

    def manage(self, *commands):
        for command in commands:
            self.must("qmgr", "-c", command)

    def login(self, account):
        logged_in = super().login(account)
        # Grid Engine's commands have the same names.
        logged_in.variables["PATH"] = f"{self.tool('')}:{self.folder}/bin:/usr/bin:/bin"
        logged_in.namespaces = NAMESPACES
        return logged_in


def prepare_host(cluster, driver):
    """Give the namespace an /etc of its own, where PBS's installer writes, and the nodes' names."""
    folder = cluster.folder
    cluster.must("hostname", "pbs")
    for name in ("etc", "etc-work"):
        (folder / name).mkdir()
    layers = f"lowerdir=/etc,upperdir={folder}/etc,workdir={folder}/etc-work"
    cluster.must("mount", "-t", "overlay", "-o", layers, "overlay", "/etc")
    cluster.must("mount", "-t", "tmpfs", "tmpfs", "/run/postgresql")
    # PBS refuses to keep its files below a directory that everybody may write.
    cluster.must("mount", "--bind", folder, SPOOL)
    # PBS refuses loopback addresses.
    hosts = {name: f"10.77.0.{number}" for number, name in enumerate(["pbs", *NODES], 1)}
    for address in hosts.values():
        cluster.must("ip", "address", "add", f"{address}/32", "dev", "lo")
    lines = ["127.0.0.1 localhost", *(f"{address} {name}" for name, address in hosts.items())]
    (folder / "hosts").write_text("\n".join([*lines, ""]))
    cluster.must("cp", folder / "hosts", "/etc/hosts")
    # PBS starts a job through the owner's login shell, in their home.
    (folder / "nobody").mkdir()
    shutil.chown(folder / "nobody", "nobody")
    cluster.must(
        "sed", "-i", rf"/^nobody:/s|:[^:]*:[^:]*$|:{folder}/nobody:/bin/bash|", "/etc/passwd"
    )
    start = f"PATH=$PATH:{driver}\n" + 'sleep "${NODE_DELAY:-0}"\n'
    profile = cluster.script("profile", start + '[ -z "$NO_DRIVER" ] || unset LD_LIBRARY_PATH')
    cluster.must("cp", profile, "/etc/profile.d/node.sh")
    # All nodes are this machine, which runs no sshd.
    (folder / "bin").mkdir()
    cluster.script("bin/ssh", f'shift 6; PATH=$PATH:{driver}; eval "$1"')


def write_configuration(cluster, name, **settings):
    usual = {"PBS_EXEC": cluster.variables["PBS_EXEC"], "PBS_SERVER": "pbs"}
    usual |= {"PBS_HOME": SPOOL / "home", "PBS_LEAF_NAME": name, "PBS_START_MOM": 0}
    usual |= dict.fromkeys(["PBS_START_SERVER", "PBS_START_SCHED", "PBS_START_COMM"], 1)
    file = cluster.folder / f"{name}.conf"
    file.write_text("".join(f"{key}={value}\n" for key, value in (usual | settings).items()))
    return file


def start_node(cluster, name, port, driver):
    model, capability, version, cuda = NODES[name]
    home, programs = cluster.folder / name, cluster.variables["PBS_EXEC"]
    home.mkdir()
    for part in ("mom_priv", "mom_logs", "aux", "spool", "undelivered", "checkpoint"):
        cluster.must("cp", "-a", cluster.folder / "home" / part, home)
    (home / "mom_priv/config").write_text(
        "$clienthost pbs\n$usecp *:/ /\n$min_check_poll 1\n$max_check_poll 2\n"
    )
    gpu = {"NAME": f"Simulated {model.upper()}", "ARCHITECTURE": capability, "COUNT": 2}
    gpu |= {"DRIVER": version, "CUDA": cuda}
    variables = {f"SIMULATED_GPU_{key}": value for key, value in gpu.items()}
    variables |= {"LD_LIBRARY_PATH": driver, "PATH": f"/usr/bin:/bin:{driver}"}
    ports = {"PBS_MOM_SERVICE_PORT": port, "PBS_MANAGER_SERVICE_PORT": port + 1}
    file = write_configuration(
        cluster, name, PBS_HOME=SPOOL / name, PBS_MOM_NODE_NAME=name, **ports
    )
    variables["PBS_CONF_FILE"] = file
    (home / "pbs_environment").write_text("".join(f"{k}={v}\n" for k, v in variables.items()))
    start = f"hostname {name} && PBS_CONF_FILE={file} exec {programs}/sbin/pbs_mom"
    cluster.must("unshare", "--uts", "sh", "-c", start)
    resources = {"ncpus": 48, "mem": "200gb", "ngpus": 2, "gpu_type": model}
    offered = ",".join(f"resources_available.{key}={value}" for key, value in resources.items())
    cluster.manage(f"create node {name} Port={port}", f"set node {name} {offered}")


@pytest.fixture(scope="session")
def running_pbs(request, public, simulated_driver):
    programs, folder = request.config.getoption("pbs"), public / "pbs"
    variables = {"PBS_EXEC": programs, "PBS_CONF_FILE": str(folder / "pbs.conf")}
    with namespaces(Pbs, folder, variables) as cluster:
        prepare_host(cluster, simulated_driver)
        write_configuration(cluster, "pbs")
        cluster.must("env", f"PATH={PATH}", f"{programs}/libexec/pbs_habitat")
        configuration = folder / "home/sched_priv/sched_config"
        text = configuration.read_text()
        configuration.write_text(re.sub(r'(?m)^resources: "', r"\g<0>ngpus, gpu_type, ", text))
        cluster.must(f"{programs}/sbin/pbs_comm")
        cluster.must(f"{programs}/sbin/pbs_server")
        wait_until(lambda: "FAILED" not in cluster.root("qstat", "-B"), 30)
        cluster.manage(*SETTINGS.strip().splitlines())
        cluster.must(f"{programs}/sbin/pbs_sched")
        for number, name in enumerate(NODES):
            start_node(cluster, name, 15102 + 10 * number, simulated_driver)
        nodes = ["pbsnodes", "-a"]
        wait_until(lambda: cluster.root(*nodes).count("state = free") == len(NODES), 30)
        yield cluster


@pytest.fixture
def pbs(running_pbs):
    yield running_pbs
    running_pbs.cancel_all()
