"""A user's Dask sweep over batch sizes, with nothing said about the cluster."""

import json
import sys

import dask_jobqueue
from dask.distributed import Client

if __name__ == "__main__":
    with getattr(dask_jobqueue, sys.argv[1])() as cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2, timeout=120)
        client.upload_file(__file__.replace("sweep", "train"))
        from train import train

        print(json.dumps(client.gather(client.map(train, [16, 64]))))
