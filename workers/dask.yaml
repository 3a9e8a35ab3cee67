# Dask settings for a cluster that runs dclassify. Point DASK_CONFIG at this file wherever the
# scheduler and the workers start; workers/launch.py and the image do so.
distributed:
  scheduler:
    # A task is sent to the worker that holds its blocks, and is of no use on another.
    work-stealing: false
    # The client waits for every worker in each round, so a silent one must be dropped soon.
    worker-ttl: 60s
  worker:
    memory:
      # dclassify moves its own blocks to disk. A paused worker would only hold up the round.
      pause: false
    profile:
      enabled: false
  nanny:
    pre-spawn-environ:
      # Dask's default returns every large array to the system at once, so that each temporary
      # array is paid for in page faults.
      MALLOC_TRIM_THRESHOLD_: 67108864
      MALLOC_MMAP_THRESHOLD_: 33554432
      OMP_NUM_THREADS: 1
      MKL_NUM_THREADS: 1
      OPENBLAS_NUM_THREADS: 1
