"""Select features on a SLURM cluster. Needs dask-jobqueue, and a store on a shared file system.

deploy/with-tls.sh ~/distsel-tls python deploy/slurm.py genes.zarr -k 50 --jobs 8

The cluster starts with no jobs, and submits as many as the store is worth, up to --jobs.
"""

import argparse
import shlex
import sys
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Client, Security

import distsel


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("-k", type=int, required=True)
    parser.add_argument("--jobs", type=int, default=4, help="the most jobs to run")
    parser.add_argument("--min-jobs", type=int, default=0, help="jobs to wait for, and to keep")
    parser.add_argument("--cores", type=int, default=8, help="for each job")
    parser.add_argument("--memory", default="32GB", help="for each job")
    parser.add_argument("--walltime", default="02:00:00")
    parser.add_argument("--queue")
    parser.add_argument("--interface", help="the network to use, such as ib0")
    parser.add_argument("--checkpoint-dir")
    parser.add_argument("--dry-run", action="store_true", help="print the job script and stop")
    arguments = parser.parse_args()
    if not 0 <= arguments.min_jobs <= arguments.jobs or arguments.jobs < 1:
        parser.error("--jobs must be at least 1, and --min-jobs between 0 and --jobs")
    if not Security().require_encryption:
        parser.error("run this through with-tls.sh: others on the network could use the scheduler")
    return arguments


def make_cluster(arguments):
    security = Security()
    launcher = [
        Path(__file__).resolve().with_name("with-tls.sh"),
        Path(security.tls_ca_file).parent,
    ]
    return SLURMCluster(
        cores=arguments.cores,
        processes=1,
        memory=arguments.memory,
        walltime=arguments.walltime,
        queue=arguments.queue,
        interface=arguments.interface,
        security=security,
        protocol="tls://",
        python=shlex.join([*map(str, launcher), sys.executable]),
        scheduler_options={"dashboard_address": "127.0.0.1:8787"},
        worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
    )


def main():
    arguments = parse_arguments()
    with make_cluster(arguments) as cluster, Client(cluster) as client:
        if arguments.dry_run:
            print(cluster.job_script())
            return
        matrix = distsel.open_matrix(arguments.store)
        cluster.adapt(minimum_jobs=arguments.min_jobs, maximum_jobs=arguments.jobs)
        if arguments.min_jobs:
            client.wait_for_workers(arguments.min_jobs)
        selector = distsel.ForwardSVMSelector(
            arguments.k, checkpoint_dir=arguments.checkpoint_dir, verbose=True
        ).fit(matrix, matrix.labels)
    print(*selector.get_feature_names_out(), sep="\n")


if __name__ == "__main__":
    main()
