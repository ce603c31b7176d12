"""Growing past one machine: a store that replicas share, and jobs on Dask workers."""
