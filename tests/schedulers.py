"""Fixtures: real Slurm and Grid Engine, each in namespaces of its own.

Their jobs have no network, Grid Engine's open port reaches nobody, and one signal ends it all.
Only the nodes' GPU driver is simulated.
"""

import contextlib
import os
import re
import socket
import stat
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from images import allowing_fuse
from support import in_full_run, need, need_root, wait_until

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
NAMESPACES = ("--net", "--mount", "--uts")
# Node: partition, GPU type, capability, driver, the newest CUDA, further features.
SLURM_NODES = {
    "volta1": ("gpu", "v100", 70, "535.54.03", 12020, "v100-32g,volta"),
    "ampere1": ("gpu", "a100", 80, "575.57.08", 12090, "ampere"),
    "kepler1": ("gpuq", "k80", 37, "470.57.02", 11040, "kepler"),
}


@dataclass
class Cluster:
    folder: Path
    init: int
    variables: dict

    def root(self, *command):
        """Daemons are started this way, so it must not wait for their output to end."""
        activated_command = ["nsenter", f"--target={self.init}", *NAMESPACES, "--pid"]
        log = self.folder / "answer"
        with log.open("w") as file:
            done = subprocess.run(
                [*activated_command, f"--wd={self.folder}", *map(str, command)],
                env=self.variables | {"PATH": PATH},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        answer = log.read_text()
        log.unlink()
        return answer if done.returncode == 0 else f"FAILED {answer}"

    def must(self, *command):
        answer = self.root(*command)
        assert not answer.startswith("FAILED"), answer
        return answer

    def login(self, account):
        """The account on this cluster's login node, which here has no network either."""
        variables = account.variables | self.variables | {"ENVKIT_SITE": None}
        return replace(account, network=self.init, variables=variables)

    def script(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o755)
        return self.folder / name


class Slurm(Cluster):
    def field(self, job, name):
        return re.search(rf"\b{name}=(\S*)", self.must("scontrol", "show", "job", job))[1]

    def is_busy(self, job=None):
        return bool(self.must("squeue", "--noheader", *([f"--jobs={job}"] if job else [])))

    def cancel_all(self):
        self.must("scancel", "--user=nobody", "--signal=KILL", "--full")
        self.must("scancel", "--user=nobody")


class GridEngine(Cluster):
    def is_busy(self, job=None):
        listed = self.must("qstat", "-u", "*")
        return bool(re.search(rf"^\s*{job or '[0-9]+'} ", listed, re.M))

    def cancel_all(self):
        self.root("qdel", "-u", "nobody")

    def configure(self, option, start="", **settings):
        kept = dict(line.split(None, 1) for line in re.sub(r"\\\n", "", start).splitlines() if line)
        lines = (f"{key} {value}\n" for key, value in (kept | settings).items())
        (self.folder / "settings").write_text("".join(lines))
        self.must("qconf", option, self.folder / "settings")


def finished(cluster, submitted):
    """Wait for a job that `envkit job --submit --json` described, and return its logs."""
    wait_until(lambda: not cluster.is_busy(submitted["id"]), 600)
    pattern = Path(submitted["log"])
    return [log.read_text() for log in sorted(pattern.parent.glob(pattern.name))]


@contextlib.contextmanager
def namespaces(kind, folder, variables):
    need_root()
    need("ip")
    folder.mkdir()
    # With only 127.0.0.1, the resolver that Slurm uses refuses even numeric addresses.
    start = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up; exec <&-"
    reap = "while :; do sleep 1000 & wait; done"
    options = [*NAMESPACES, "--pid", "--mount-proc", "--fork", "--kill-child"]
    command = ["unshare", *options, "bash", "-c", f"{start}; {reap}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={"PATH": PATH}) as outer:
        try:
            assert outer.stdout.readline() == b"up\n"
            init = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
            yield kind(folder, init, variables)
        finally:
            outer.kill()


def slurm_settings(folder, prolog):
    host = socket.gethostname().split(".")[0]
    lines = [
        f"ClusterName=testbed SlurmctldHost={host}(127.0.0.1) SlurmUser=root",
        f"AuthInfo=socket={folder}/munge.socket StateSaveLocation={folder}/state",
        f"SlurmdSpoolDir={folder}/%n SlurmdPidFile={folder}/%n.pid SlurmdLogFile={folder}/%n.log",
        f"SlurmctldPidFile={folder}/master.pid SlurmctldLogFile={folder}/master.log",
        f"TaskProlog={prolog} MailProg=/bin/true KillWait=2 GresTypes=gpu",
        "ProctrackType=proctrack/linuxproc TaskPlugin=task/none SlurmdParameters=config_overrides",
        "SelectType=select/cons_tres SelectTypeParameters=CR_Core_Memory DefMemPerCPU=1000",
        "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1",
    ]
    lines = [setting for line in lines for setting in line.split()]
    nodes = {
        name: (partition, f"Gres=gpu:{model}:2 Features={model},GPU_CC:{number / 10},{more}")
        for name, (partition, model, number, _, _, more) in SLURM_NODES.items()
    }
    nodes |= {"bare1": ("driverless", "Gres=gpu:2"), "cpu1": ("cpu", "")}
    for port, (name, (_, gpus)) in enumerate(nodes.items(), 7001):
        address = f"NodeHostname={host} NodeAddr=127.0.0.1 Port={port}"
        lines.append(f"NodeName={name} {address} CPUs=48 RealMemory=200000 {gpus}")
    limits = {
        "gpu": "Default=YES MaxTime=5-0",
        "gpuq": "MaxTime=3:00:00",
        "driverless": "",
        "cpu": "",
    }
    for partition, limit in limits.items():
        members = ",".join(name for name, (own, _) in nodes.items() if own == partition)
        lines.append(f"PartitionName={partition} Nodes={members} {limit}")
    return nodes, "\n".join([*lines, ""])


def start_accounting(cluster):
    """Start slurmdbd with its database, and name it in slurm.conf."""
    folder = cluster.folder
    for program in ("slurmdbd", "mariadbd", "mariadb-install-db"):
        need(program, PATH)
    database = ["--no-defaults", f"--datadir={folder}/db", "--user=root"]
    database += ["--innodb-flush-method=nosync", "--innodb-log-file-size=8M"]
    cluster.must("mariadb-install-db", *database, "--auth-root-authentication-method=normal")
    database += [f"--socket={folder}/db.socket", "--bind-address=127.0.0.1", "--skip-grant-tables"]
    cluster.must("setsid", "--fork", "mariadbd", *database)
    wait_until((folder / "db.socket").exists)
    (folder / "slurmdbd.conf").touch(0o600)
    (folder / "slurmdbd.conf").write_text(
        f"AuthInfo=socket={folder}/munge.socket\nDbdHost=localhost\nSlurmUser=root\n"
        "StorageType=accounting_storage/mysql\nStorageHost=127.0.0.1\nStorageUser=root\n"
        f"LogFile={folder}/dbd.log\nPidFile={folder}/dbd.pid\n"
    )
    with (folder / "slurm.conf").open("a") as settings:
        settings.write(
            "AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=127.0.0.1\n"
            f"AccountingStoragePass={folder}/munge.socket\nAccountingStorageTRES=gres/gpu\n"
            "JobAcctGatherType=jobacct_gather/linux\nJobAcctGatherFrequency=1\n"
        )
    cluster.must("slurmdbd")
    wait_until(lambda: "FAILED" not in cluster.root("sacctmgr", "-i", "add", "cluster", "testbed"))


@pytest.fixture(scope="session")
def running_slurm(public, simulated_driver):
    yield from run_slurm(public / "slurm", simulated_driver)


@pytest.fixture(scope="session")
def accounted_slurm(public, simulated_driver):
    yield from run_slurm(public / "accounted", simulated_driver, with_accounting=True)


def run_slurm(folder, simulated_driver, *, with_accounting=False):
    for program in ("sbatch", "slurmctld", "slurmd", "munged"):
        need(program, PATH)
    with namespaces(Slurm, folder, {"SLURM_CONF": str(folder / "slurm.conf")}) as cluster:
        cases = "".join(
            f"{name}) set -- 'Simulated {model.upper()}' {number} {driver} {cuda} ;;\n"
            for name, (_, model, number, driver, cuda, _) in SLURM_NODES.items()
        )
        prolog = cluster.script(
            "prolog",
            f'sleep "${{NODE_DELAY:-0}}"\ncase $SLURMD_NODENAME in\n{cases}*) exit ;;\nesac\n'
            "for name in NAME ARCHITECTURE DRIVER CUDA; do\n"
            '    echo "export SIMULATED_GPU_$name=$1"; shift\ndone\n'
            "echo export SIMULATED_GPU_COUNT=2\n"
            f'echo "export PATH=$PATH:{simulated_driver}"\n'
            f'echo "export LD_LIBRARY_PATH={simulated_driver}:$LD_LIBRARY_PATH" | sed s/:$//',
        )
        cluster.must("sh", "-ec", allowing_fuse(folder))
        nodes, settings = slurm_settings(folder, prolog)
        (folder / "slurm.conf").write_text(settings)
        for number in range(2):
            os.mknod(folder / f"nvidia{number}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        types = {name: f"Type={facts[1]}" for name, facts in SLURM_NODES.items()} | {"bare1": ""}
        devices = (
            f"NodeName={n} Name=gpu {t} File={folder}/nvidia[0-1]\n" for n, t in types.items()
        )
        (folder / "gres.conf").write_text("".join(devices))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(64))
        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed"))
        cluster.must("munged", f"--socket={folder}/munge.socket", *files)
        for name in ("state", *nodes):
            (folder / name).mkdir()
        if with_accounting:
            start_accounting(cluster)
        cluster.must("slurmctld", "-c")
        for name in nodes:
            cluster.must("slurmd", "-N", name)
        wait_until(lambda: set(cluster.root("sinfo", "-h", "-o", "%t").split()) == {"idle"})
        yield cluster


def install_cell(cluster):
    folder, programs, shared = cluster.folder, "/usr/lib/gridengine", Path("/usr/share/gridengine")
    common, spool = folder / "default/common", folder / "master"
    for each in (common, spool / "job_scripts", folder / "node"):
        each.mkdir(parents=True)
    (folder / "util").symlink_to(shared / "util")
    architecture = cluster.must(shared / "util/arch").strip()
    for name in ("bin", "lib", "utilbin"):
        (folder / name).mkdir()
        (folder / name / architecture).symlink_to(programs)
    bootstrap = {
        **dict.fromkeys(["admin_user", "default_domain", "security_mode"], "none"),
        **{"ignore_fqdn": "true", "spooling_method": "classic", "spooling_lib": "libspoolc"},
        **{"spooling_params": f"{common};{spool}", "qmaster_spool_dir": spool},
        **{"binary_path": folder / "bin", "scheduler_threads": 1},
        **dict.fromkeys(["listener_threads", "worker_threads"], 2),
    }
    (common / "bootstrap").write_text("".join(f"{k} {v}\n" for k, v in bootstrap.items()))
    (common / "act_qmaster").write_text("localhost\n")
    (common / "host_aliases").write_text(f"localhost {socket.gethostname()}\n")
    settings = (shared / "default-configuration").read_text().replace("00:00:15", "00:00:01")
    changes = {
        "execd_spool_dir": folder / "node",
        "mailer": "/bin/true",
        "min_uid": 0,
        "min_gid": 0,
    }
    for key, value in (changes | {"load_report_time": "00:00:02"}).items():
        settings = re.sub(rf"(?m)^{key}\s.*", f"{key} {value}", settings)
    (folder / "global").write_text(settings)
    cluster.must(f"{programs}/spoolinit", "classic", "libspoolc", f"{common};{spool}", "init")
    for kind, source in {
        "configuration": folder / "global",
        "complexes": shared / "util/resources/centry",
        "usersets": shared / "util/resources/usersets",
        "managers": "root",
    }.items():
        cluster.must(f"{programs}/spooldefaults", kind, source)


def define_queue(cluster, starter):
    # Apocrita counts `gpu` for the job; BU's guide counts `gpus` for each core.
    resources = (
        "gpu gpu INT <= YES JOB 0 0\ngpus gpus DOUBLE <= YES YES 0 0\n"
        "gpu_compute_capability gpu_c DOUBLE <= YES NO 0 0\n"
        "gpu_type gpu_type RESTRING == YES NO NONE 0\n"
        "mem_per_core mem_per_core MEMORY <= YES NO 0 0\n"
    )
    (cluster.folder / "resources").write_text(cluster.must("qconf", "-sc") + resources)
    cluster.must("qconf", "-Mc", cluster.folder / "resources")
    for name in ("omp", "smp"):
        empty = ("user_lists", "xuser_lists", "start_proc_args", "stop_proc_args", "qsort_args")
        cluster.configure(
            "-Ap",
            pe_name=name,
            slots=999,
            allocation_rule="$pe_slots",
            job_is_first_task="TRUE",
            urgency_slots="min",
            **dict.fromkeys(["control_slaves", "accounting_summary"], "FALSE"),
            **dict.fromkeys(empty, "NONE"),
        )
    empty = ("load_scaling", "usage_scaling", "report_variables", "user_lists", "xuser_lists")
    cluster.configure(
        "-Ae",
        hostname="localhost",
        complex_values="gpu=2,gpus=2,gpu_c=7.0,gpu_type=volta,mem_per_core=16G",
        **dict.fromkeys([*empty, "projects", "xprojects"], "NONE"),
    )
    queue = {"qname": "all.q", "hostlist": "localhost", "slots": 32, "pe_list": "omp smp"}
    queue |= {"load_thresholds": "NONE", "starter_method": starter}
    cluster.configure("-Aq", cluster.must("qconf", "-sq"), **queue)
    haste = {"schedule_interval": "0:0:1", "flush_submit_sec": 1, "flush_finish_sec": 1}
    cluster.configure("-Msconf", cluster.must("qconf", "-ssconf"), **haste)


@pytest.fixture(scope="session")
def running_gridengine(public, simulated_driver):
    for program in ("qsub", "sge_qmaster", "sge_execd"):
        need(program, PATH)
    folder = public / "gridengine"
    variables = {"SGE_ROOT": str(folder), "SGE_CELL": "default"}
    variables |= {"SGE_QMASTER_PORT": "7100", "SGE_EXECD_PORT": "7101"}
    with namespaces(GridEngine, folder, variables) as cluster:
        install_cell(cluster)
        cluster.must("sge_qmaster")
        wait_until(lambda: "FAILED" not in cluster.root("qconf", "-sh"))
        cluster.must("qconf", "-as", "localhost")
        # As a stock queue does, this starts the shell of `-S`, and ignores the `#!` line.
        starter = cluster.script(
            "starter",
            'sleep "${NODE_DELAY:-0}"\n'
            f'[ -n "$NO_DRIVER" ] || export LD_LIBRARY_PATH={simulated_driver}\n'
            f'export PATH="$PATH:{simulated_driver}"\n'
            'export SIMULATED_GPU_COUNT=2 HOME="$SGE_O_HOME"\n'
            'exec $SGE_STARTER_SHELL_PATH "$@"',
        )
        define_queue(cluster, starter)
        cluster.must("sge_execd")
        wait_until(lambda: re.search(r"^all\.q.* lx-\w+\s*$", cluster.root("qstat", "-f"), re.M))
        yield cluster


@pytest.fixture
def slurm(running_slurm):
    yield running_slurm
    running_slurm.cancel_all()


@pytest.fixture
def gridengine(running_gridengine):
    yield running_gridengine
    running_gridengine.cancel_all()


@pytest.fixture(params=["slurm", "gridengine", "pbs"])
def cluster(request):
    return request.getfixturevalue(request.param)


with_slurm_in_ci = pytest.mark.parametrize(
    "cluster", ["slurm", *in_full_run("gridengine"), "pbs"], indirect=True
)
"""Marks a test that Grid Engine repeats only in the full run."""
