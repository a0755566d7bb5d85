import logging
import os
from unittest.mock import patch

import dask
import pytest
from dask.distributed import Client, LocalCluster
from support.processes import CONTEXT, start_fork_server

SETTINGS = {
    "distributed.worker.multiprocessing-method": CONTEXT.get_start_method(),
    # Each process would sample its own stacks, clock and memory up to 100 times a second, for the dashboard.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "5s",
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    # Workers are forked from the server that has paid for the imports. Dask would start a bare one.
    start_fork_server()
    with (
        dask.config.set(SETTINGS),
        patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS in this process too.
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
