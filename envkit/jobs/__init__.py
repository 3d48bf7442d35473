"""Write, submit and watch jobs, and set up Dask's workers."""
