# Dask settings for a cluster that runs dclassify. Point DASK_CONFIG at this file wherever the
# scheduler and the workers start; workers/launch.py and the image do so.
distributed:
  scheduler:
    # A fit leaves a silent worker behind sooner. This is when Dask drops it, so that it is replaced.
    worker-ttl: 60s
  worker:
    memory:
      # dclassify moves its own blocks to disk. A pause would only send them to other workers.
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
