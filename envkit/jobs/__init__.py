"""Job scripts, schedulers, watching a job, and Dask."""
