"""Serving requests on a Dask cluster.

On the client, `engine` advances the root job. `workers` follows who is there, `loading` places the
blocks, `stretches` hands work to a lead worker, and `children` submits whole jobs as Dask tasks.
`listing` lets other clients see the job and cancel it.

On the workers, `table` holds the blocks, `lead` advances a stretch, and `peers` has the calls that
workers make to each other.
"""
