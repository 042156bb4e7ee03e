import pytest

import pointprior
from pointprior.execution import memory_budget

LIMIT = 512 * 2**20


@pytest.fixture
def cgroup_root(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_budget, "_CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr(memory_budget, "_CGROUP_ROOT", tmp_path)
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": LIMIT}),
        ("0::/user.slice/run.scope", {"user.slice/run.scope/memory.max": "max", "user.slice/memory.max": LIMIT}),
        ("0::/run.scope", {"run.scope/memory.max": "max", "run.scope/memory.high": LIMIT}),
        (
            "5:cpu,cpuacct:/\n4:memory:/slurm/job_7/step_0",
            {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/slurm/job_7/memory.limit_in_bytes": LIMIT},
        ),
        ("4:memory:/docker/0123abcd", {"memory/memory.limit_in_bytes": LIMIT}),
    ],
    ids=["container", "systemd ancestor", "systemd throttle", "v1 SLURM", "v1 container"],
)
def test_cgroup_limit_is_found(membership, files, cgroup_root):
    (cgroup_root / "membership").write_text(membership + "\n")
    for name, value in files.items():
        (cgroup_root / name).parent.mkdir(parents=True, exist_ok=True)
        (cgroup_root / name).write_text(f"{value}\n")
    assert memory_budget.get_available_memory() == LIMIT


@pytest.mark.usefixtures("cgroup_root")
@pytest.mark.parametrize(
    "variables",
    [{"SLURM_MEM_PER_NODE": "512"}, {"SLURM_MEM_PER_NODE": "0", "SLURM_MEM_PER_CPU": "128", "SLURM_CPUS_ON_NODE": "4"}],
)
def test_slurm_allocation_is_found(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert memory_budget.get_available_memory() == LIMIT


def test_memory_below_one_tile_is_refused(unlabelled_cloud):
    with pytest.raises(pointprior.InputError, match=r"`memory` is 0\.1 GB.*`tile_points`"):
        pointprior.refine(unlabelled_cloud, memory="100MB", tile_points=10_000)
