"""Environments for Arm, made on x86-64 and run under qemu. The training is on the emulated CPU."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from installed import copy_checkout
from support import delete_later, faults, need, unavailable

pytestmark = [pytest.mark.real, pytest.mark.full, pytest.mark.xdist_group("arm")]
ARM_LIBRARIES = "/usr/aarch64-linux-gnu"
# The start of an ELF file for aarch64, and the bits of it that count.
MAGIC = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
MASK = r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff"
# XLA picks its instructions by this file, which qemu would take from the x86-64 host.
PROCESSOR = (
    "processor\t: {}\nFeatures\t: fp asimd aes sha2 crc32 atomics fphp asimdhp cpuid asimddp\n"
    "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd0c\n\n"
)
SBATCH = '#!/bin/sh\nfor last; do :; done\ncp "$last" "$HOME/job.sh"\necho 1\n'


@pytest.fixture
def account(newcomer):
    if not os.path.isdir(ARM_LIBRARIES):
        unavailable("libc6-arm64-cross and libstdc++6-arm64-cross are not installed")
    account = newcomer(f"arm-{os.urandom(3).hex()}", None)
    for name, text in (("node/uname", "#!/bin/sh\necho aarch64\n"), ("login/sbatch", SBATCH)):
        (account.folder / name).parent.mkdir()
        (account.folder / name).write_text(text)
        (account.folder / name).chmod(0o755)
    yield account
    delete_later(account.folder)


def system_of_node(account):
    """Return a directory with the files that an Arm node has in place of this machine's."""
    root = account.folder / "system"
    if not root.exists():
        shutil.copytree(f"{ARM_LIBRARIES}/lib", root / "lib")
        # Every real node has zlib, which cuDNN needs.
        for library in account.scratch.glob("envkit/builds/*/.envkit/conda/lib/libz.so.1"):
            shutil.copy(library, root / "lib")
        (root / "proc").mkdir()
        (root / "proc/cpuinfo").write_text("".join(map(PROCESSOR.format, range(os.cpu_count()))))
    return root


def on_arm_node(account, line):
    """Run a shell command where Arm's programs start, as only its own namespace has qemu."""
    # Not by qemu's variables, as envkit starts some programs without the user's.
    qemu, options = account.folder / "qemu", f"-L {system_of_node(account)} -cpu neoverse-n1"
    qemu.write_text(f'#!/bin/sh\nexec {need("qemu-aarch64-static")} {options} "$@"\n')
    qemu.chmod(0o755)
    rule = f":arm:M::{MAGIC}:{MASK}:{qemu}:"
    start = "mount -t binfmt_misc none /proc/sys/fs/binfmt_misc\n"
    start += f"printf %s {shlex.quote(rule)} >/proc/sys/fs/binfmt_misc/register\n"
    variables = {"PATH": f"{account.folder}/node:/usr/bin:/bin"}
    command = ["unshare", "--user", "--map-root-user", "--mount", "bash", "-ec", start + line]
    done = subprocess.run(
        command, capture_output=True, timeout=3000, **account.options(**variables)
    )
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return done.stdout


def envkit_on_node(account, name):
    """Return the words by which the doctor's job starts envkit."""
    path = f"{account.folder}/login:/usr/bin:/bin"
    account.envkit("doctor", name, "--detach", "--site=olivia", "--account=a", PATH=path)
    return (account.home / "job.sh").read_text().splitlines()[-2].partition(" doctor ")[0]


@pytest.mark.parametrize("entry", ["jax-0.12-gpu", "torch-2.16-gpu"])
def test_it_is_made_here_and_loads_and_trains_there(account, entry):
    made = account.envkit("create", entry, "--platform=linux-aarch64", "--with=six")
    assert "none was run" in made.stdout
    assert "is for linux-aarch64" in account.envkit("run", entry, "--", "true", status=1).stderr
    refused = account.run("bash", "-c", f". {account.environment(entry)}/activate", status=1)
    assert refused.stderr == f"envkit: {entry} is for aarch64, and this machine is x86_64.\n"
    report = json.loads(
        on_arm_node(
            account, f"{envkit_on_node(account, entry)} doctor {entry} --json --timeout=2000"
        )
    )
    findings = {each["id"]: each for each in report["findings"]}
    assert faults(findings) == {}
    assert (
        findings["library.libcudnn.so.9"]["status"] == findings["training.cpu"]["status"] == "pass"
    )


def test_the_launcher_fetches_a_python_for_arm_and_envkit_builds_there(account):
    launcher = copy_checkout(account.home / "envkit") / "scripts/envkit"
    account.run(launcher, "--version")
    account.envkit("create", "jax-0.12-cpu", "--platform=linux-aarch64", "--name=first")
    [stamp] = account.scratch.glob("envkit/tool/*/venv/stamp")
    python = account.environment("first") / "bin/python"
    # The launcher uses an environment's Python only to fetch its own. These hide this machine's.
    for each in Path("/usr/bin").glob("python*"):
        (account.folder / "node" / each.name).symlink_to(os.path.realpath(python))
    made = on_arm_node(account, f"{launcher} create jax-0.12-cpu")
    assert "JAX 0.12.1 imports." in made
    assert {each.name for each in stamp.parents[2].iterdir()} == {
        f"{os.getuid()}{suffix}" for suffix in ("", "-aarch64")
    }
    assert "Installing" not in account.run(launcher, "--version").stderr
    told = on_arm_node(account, f"{python.with_name('envkit')} list 2>&1 || true")
    assert "is for another processor" in told
    assert "is for linux-aarch64" in account.json("create", "jax-0.12-cpu", status=1)["error"]


def test_a_packed_one_is_opened_by_the_nodes_own_programs(account):
    need("unsquashfs", "/usr/bin")
    account.envkit("create", "jax-0.12-cpu", "--platform=linux-aarch64", "--packed")
    account.envkit("add", "jax-0.12-cpu", "six")
    enter = (
        f"export ENVKIT_TMPDIR={account.scratch}; . {account.environment('jax-0.12-cpu')}/activate"
    )
    code = "import jax, platform, six; print(platform.machine(), jax.numpy.ones(3).sum())"
    assert on_arm_node(account, f"{enter}; python -c '{code}'") == "aarch64 3.0\n"
