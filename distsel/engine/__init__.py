"""Plan, place, scan and gather: the only package that knows Dask's schedulers.

A method opens a `Job`, splits its source into regions, places them, and scans them once a round::

    with Job("select") as job:
        placement = job.place(source, job.split(source))
        results = placement.scan("rank features", function, state)

`function(slots, state)` runs once per worker thread, over that thread's blocks, on local threads
or on the current `distributed.Client`. Its answer must not depend on which blocks it is given
together, and it must be safe to run twice.

To follow a scan, read `_job`, then `_threads` or `_cluster`, which hand the blocks to threads, and
then `_cache`, which holds the blocks of one worker.
"""

import lazy_loader

# The names in __init__.pyi load on first use, so that a command imports only what it runs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
