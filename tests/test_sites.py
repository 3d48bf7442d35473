"""Profiles, recognising a site, and what `create` takes from it."""

import datetime
import shutil

import pytest
from support import CHECKOUT, need, need_root

from envkit.sites.loading import load_site, shipped_names
from envkit.sites.module_names import cuda_candidates, cudnn_candidates
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.slurm_survey import read_sinfo

PLAN = ("create", "tf-2.4-gpu", "--dry-run")


@pytest.mark.parametrize("name", shipped_names())
def test_each_profile_is_dated_and_its_gpus_are_known(name):
    site = load_site(name)
    assert site.name == name
    assert site.as_of
    assert site.is_generic or (site.sources and site.jobs.gpu_partition in site.partition)
    assert all(kind.gpu.facts for kind in site.gpu_kinds)
    assert f"`{name}`" in (CHECKOUT / "docs/sites.md").read_text()


@pytest.mark.parametrize("scheduler", SCHEDULERS.values(), ids=list(SCHEDULERS))
def test_each_scheduler_has_a_generic_profile_under_all_its_names(scheduler):
    for name in (scheduler.name, *scheduler.aliases):
        site = load_site(name)
        assert (site.name, site.title, site.is_generic) == (scheduler.name, scheduler.title, True)


@pytest.mark.parametrize(
    ("site", "job_id", "example"), [("slurm", "12.a", "123_4"), ("gridengine", "12_3", "123.4")]
)
def test_a_job_id_has_its_schedulers_form(account, site, job_id, example):
    assert example in account.json("watch", job_id, "--site", site, status=2)["hint"]


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"SHERLOCK": "2"}, "sherlock"),
        ({"IDRPROJ": "abc"}, "jean-zay"),
        ({"SGE_CLUSTER_NAME": "Apocrita"}, "apocrita"),
        ({"SHERLOCK": "2", "ENVKIT_SITE": "Jean Zay"}, "jean-zay"),
        ({}, "local"),
    ],
)
def test_recognised_by_variables(account, variables, name):
    unset = {"ENVKIT_SITE": None, "PATH": "/nowhere"}
    assert account.json("site", **unset | variables)["name"] == name


@pytest.mark.parametrize(
    ("host", "name"),
    [("ARGO-1.orc.gmu.edu", "argo"), ("scc1.bu.edu", "bu-scc"), ("hopper.example.org", "local")],
)
def test_recognised_by_host(account, host, name):
    need_root()
    rename = f'{need("hostname")} {host} && PATH=/nowhere exec "$@"'
    account.command = [need("unshare"), "--uts", "/bin/sh", "-c", rename, "sh", *account.command]
    assert account.json("site", ENVKIT_SITE=None)["name"] == name


def test_create_takes_prefix_and_kind_from_the_site(account):
    group = account.folder / "group"
    group.mkdir()
    account.variables |= {"SCRATCH": account.scratch, "GROUP_HOME": group, "USER": "someone"}
    plan = account.json(*PLAN, "--site", "sherlock")
    assert (plan["path"], plan["kind"]) == (f"{group}/someone/envkit/envs/tf-2.4-gpu", "venv")
    assert "deletes files" not in account.envkit(*PLAN, "--site", "sherlock").stderr
    (account.folder / "link").symlink_to(account.scratch)
    warned = account.envkit(
        *PLAN, "--site", "sherlock", "--prefix", account.folder / "link/x"
    ).stderr
    assert "deletes files 90 days after they were last changed" in warned
    assert f"{group}/someone is not purged" in warned


def test_create_takes_its_gpus_from_the_site(account):
    chosen = account.json("create", "tf-gpu", "--site", "argo", "--dry-run")["entry"]
    assert chosen == account.json("create", "tf-gpu", "--gpu", "k80", "--dry-run")["entry"]
    assert "K80" in account.json("create", "tf-2.22-gpu", "--site", "argo", status=1)["error"]
    # A job can keep off Apocrita's K80s.
    mixed = account.envkit("create", "tf-2.22-gpu", "--site", "apocrita", "--dry-run")
    assert "no code for K80" in mixed.stderr
    assert "GPU" not in account.envkit("create", "tf-2.4-cpu", "--site", "argo", "--dry-run").stderr
    assert account.json("matrix", "check", "tf-2.22-gpu", "--site", "argo", status=1)["nearest"]


def test_a_lab_extends_and_overrides(account):
    (account.folder / "lab").mkdir()
    shutil.copy(CHECKOUT / "tests/stored/v1/site.toml", account.folder / "lab/base.toml")
    own = 'version = 1\r\nextends = "base.toml"\r\n\r\n[storage.scratch]\r\npurge_days = 7\r\n'
    (account.folder / "lab/mine.toml").write_bytes(own.encode("utf-16"))
    site = account.json("site", "show", account.folder / "lab/mine.toml")
    assert (site["name"], site["jobs"]["account"]) == ("sherlock", "our-lab")
    assert site["storage"]["scratch"] == {"path": "$SCRATCH", "purge_days": 7}
    assert list(site["partition"]) == ["gpu", "ours"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "argo"\n[jobs]\nacount = "x"', "Did you mean account"),
        ('extends = "argo"\njobs.time = "soon"', "'soon' is not a time"),
        ('extends = "argo"\nprefix = ["scrach"]', "Did you mean scratch"),
        ('extends = "argo"\njobs.gpu_request = "whole"', "gres or gpus"),
        ('scheduler = "local"\njobs.gpu_request = "some"', "gres or gpus or whole or per-core"),
        ('scheduler = "lsf"', "one of slurm, gridengine, pbs, local"),
        ('extends = "argo"\njobs.directives = ["-a\\nrm x"]', "jobs.directives"),
        ('extends = "sherlok"', "Did you mean sherlock"),
        ('extends = "site.toml"', "extends itself"),
        ('index_url = "x"', "The keys there are version, name, title"),
        ('[mirrors]\nwheelhouse = "x"', "The keys there are pypi, conda, files."),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_a_mistake_in_a_profile_is_named(account, text, message):
    (account.folder / "site.toml").write_text(f"version = 1\n{text}\n")
    error = account.json("site", "show", account.folder / "site.toml", status=2)
    assert message in f"{error['error']} {error['hint']}"


def test_a_mistake_in_a_profile_stops_only_what_needs_it(made):
    (made.folder / "site.toml").write_text("version = 1\nacount = 1\n")
    made.envkit("run", "tiny-1.0-gpu", "--", "true", ENVKIT_SITE=made.folder / "site.toml")
    made.envkit(*PLAN, status=2, ENVKIT_SITE=made.folder / "site.toml")


def test_sinfo_as_sites_fill_it_in():
    partitions = read_sinfo(
        "sinfo: a warning\n"
        "normal*|up|7-00:00:00|(null)|CPU_GEN:RME,7.9\n"
        "gpu|up|infinite|gpu:4(S:0-1)|GPU_GEN:VLT,GPU_CC:7.0,GPU_SKU:V100_SXM2,GPU_MEM:32GB\n"
        "gpu|up|infinite|gpu:nvidia_a100_1g.10gb:7(S:0),shard:8|amd\n"
        "gpu|up|infinite|gpu:tesla:no_consume:2|ib,pascal\n"
        "closed|up|0:00|(null)|(null)\n"
        "old|down|30:00|gpu:k80:4|(null)\n"
    ).partitions
    assert {name: each.max_time for name, each in partitions.items()} == {
        "normal": "7-00:00:00",
        "gpu": None,
        "closed": None,
    }
    assert [(k.model, k.type, k.constraint) for k in partitions["gpu"].gpus] == [
        ("V100", None, "GPU_SKU:V100_SXM2"),
        ("A100", "nvidia_a100_1g.10gb", None),
        ("Pascal", "tesla", "pascal"),
    ]


def test_modules_are_tried_nearest_first():
    names = [
        "cuda/12.2",
        "cuda/11.8.0",
        "CUDA/11.2.2",
        "cuda/11.0",
        "cuda-11.2.0-gcc-9.3.0-ab3defg",
    ]
    names += ["cuda112/toolkit/11.2.1", "barracuda/11.2", "openmpi/4.1-cuda11.2", "cudatext/11.2"]
    assert cuda_candidates(names, "11.2") == [
        *("cuda112/toolkit/11.2.1", "CUDA/11.2.2", "cuda-11.2.0-gcc-9.3.0-ab3defg"),
        *("cuda/11.8.0", "cuda/11.0"),
    ]
    names = [
        "cudnn/8.9.7-cuda12",
        "cudnn/8.1.1-cuda11.2",
        "cudnn/8.6.0-11.8",
        "cudnn/7.6.5-cuda11.2",
    ]
    assert cudnn_candidates(names, "8.1.0", "11.2") == ["cudnn/8.1.1-cuda11.2", "cudnn/8.6.0-11.8"]


@pytest.mark.parametrize(("days", "driver"), [(179, "535.54.03"), (181, None)])
def test_stored_nodes_count_for_half_a_year(account, days, driver):
    text = (CHECKOUT / "tests/stored/v1/nodes.json").read_text()
    (account.home / ".local/state/envkit").mkdir(parents=True)
    date = str(datetime.date.today() - datetime.timedelta(days))
    (account.home / ".local/state/envkit/nodes.json").write_text(text.replace("2026-12-25", date))
    assert account.json("matrix", "check", "tf-2.4-gpu", "--gpu", "v100")["driver"] == driver
