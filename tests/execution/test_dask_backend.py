import subprocess
import sys
import time

import distributed
import pytest

import pointprior
from pointprior.execution import dask_backend
from pointprior.execution.batch_files import BatchFile
from pointprior.execution.manifest import BatchManifest
from pointprior.runtime.progress import Progress
from support.clouds import clear_labels
from support.surveys import TIMEOUT_SECONDS, read_directory, write_strips


def create_cluster(worker_count):
    """Return a scheduler on the loopback interface, with workers that are threads of this process."""
    return distributed.LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )


def test_result_equals_the_local_one_although_a_worker_is_killed(tmp_path):
    source = write_strips(tmp_path / "in", clear_labels(pointprior.simulate(60_000, seed=3)), 6)
    assert not pointprior.batch("classify", source, tmp_path / "expected").failed
    with create_cluster(0) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1"]
        workers = [subprocess.Popen([*command, "--nthreads", "1", "--no-nanny", "--no-dashboard"]) for _ in range(2)]
        fractions_at_kill = []

        def kill_first_worker(step, fraction):
            if step == "tiles" and fraction > 0 and not fractions_at_kill:
                workers[0].kill()
                fractions_at_kill.append(fraction)

        try:
            cluster.wait_for_workers(2, timeout=TIMEOUT_SECONDS)
            result = pointprior.batch(
                "classify", source, tmp_path / "out", scheduler=address, progress=kill_first_worker
            )
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert result.failed == []
    assert fractions_at_kill[0] < 1
    assert read_directory(tmp_path / "out") == read_directory(tmp_path / "expected")


def test_cancelled_run_stops_its_jobs_before_it_returns(tmp_path):
    def run_until_cancelled(file, context):
        file.input_path.write_text("running")
        try:
            while True:
                context.progress.report(0.0)
                time.sleep(0.01)
        finally:
            time.sleep(0.3)
            file.input_path.write_text("stopped")

    manifest = BatchManifest(tmp_path)
    token = manifest.create_token()
    jobs = {BatchFile(tmp_path / name, name): () for name in ("a", "b", "c")}
    progress = Progress(lambda step, fraction: not read_directory(tmp_path))
    with (
        create_cluster(1) as cluster,
        dask_backend.connect_dask_backend(cluster.scheduler_address, token) as backend,
        manifest.lock(token),
    ):
        with pytest.raises(pointprior.Cancelled):
            backend.run_jobs(run_until_cancelled, jobs, progress)
        assert list(read_directory(tmp_path).values()) == [b"stopped"]


def test_scheduler_without_workers_is_reported(tile_path, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(dask_backend, "WORKER_TIMEOUT_SECONDS", 0)
    with create_cluster(0) as cluster, pytest.raises(pointprior.PointpriorError, match="no workers"):
        pointprior.batch("refine", [tile_path], tmp_path, scheduler=cluster.scheduler_address)
    assert "has no workers" in caplog.text


def test_each_worker_of_a_host_gets_its_own_gpu():
    workers = {f"{host}:{port}": {"host": host, "name": f"{host}-{port}"} for host in "ab" for port in (3, 1, 2)}
    assert [dask_backend.assign_gpu(address, workers, 4) for address in workers] == [2, 0, 1] * 2
