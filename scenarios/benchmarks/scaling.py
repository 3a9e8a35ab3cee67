"""What added workers gain, and what a round costs as they grow in number.

Name the parts to run; by default, all. Every worker is a process with one thread.
"""

import statistics
import time
from contextlib import ExitStack
from functools import partial

import dask
import distributed.comm.tcp
import numpy as np
from dask.utils import parse_bytes
from distributed.utils import nbytes

import dclassify as dc
from dclassify.data.table import Table
from dclassify.engine import on_lead, summarise
from scenarios.benchmarks.harness import make_parser, print_table, timed
from scenarios.processes import FORKS, Processes
from scenarios.synthetic import make_frame

N_COLUMNS = 28
REPEATS = 3
PARTITIONED = {"dclassify.strategy": "partition"}


def join(cluster, **options):
    return dc.connect(scheduler=cluster.address, set_as_default=False, **options)


def open_table(frame):
    return Table(frame, "target", task="classification")


def start_workers(n_workers):
    cluster = Processes(0)
    for _ in range(n_workers):
        cluster.add_worker(memory_limit=parse_bytes("16GB"))
    return cluster


def wait_for_all(table, n_workers):
    holders = partial(summarise, lambda block: {distributed.get_worker().address}, set.union)
    while len(table.run(holders())) < min(n_workers, table.rows.n_blocks):
        time.sleep(0.1)


def empty_rounds():
    seconds = []
    for _ in range(300):
        start = time.perf_counter()
        yield from summarise(len, max)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def latency(options):
    records = []
    for n_workers in (2, 4, 8):
        with (
            start_workers(n_workers) as cluster,
            join(cluster) as client,
            client.as_current(),
            dask.config.set({"dclassify.block-rows": 1}),
            Table(np.eye(n_workers)) as table,
        ):
            wait_for_all(table, n_workers)
            table.run(empty_rounds())
            records.append(
                {
                    "workers": n_workers,
                    "on the lead": 1000 * table.run(on_lead(empty_rounds)),
                    "from the client": 1000 * table.run(empty_rounds()),
                }
            )
    print_table("An empty round, median ms", records)


def boost(table, n_rounds, threads=1):
    """The seconds that boosting takes on an open table. Its bins are kept from the first time."""
    model = dc.BoostingClassifier(n_estimators=n_rounds, calibration=None, random_state=0)
    with dask.config.set({"dclassify.threads": threads}):
        return timed(table.run, model._train(table.rows))[0]


def boost_when_asked(n_rows, seed, pipe):
    with open_table(make_frame(n_rows, N_COLUMNS, seed=seed)) as table:
        while True:
            pipe.send(boost(table, pipe.recv()))


def independent_halves(stack, n_rows):
    """Two processes that never talk. The slower one counts."""
    owner, pipes = stack.enter_context(Processes(0)), []
    for seed in (1, 2):
        ours, theirs = FORKS.Pipe()
        owner.fork(boost_when_asked, n_rows // 2, seed, theirs)
        pipes.append(ours)

    def run(n_rounds):
        for pipe in pipes:
            pipe.send(n_rounds)
        return max([pipe.recv() for pipe in pipes])

    return run


def on_workers(stack, frame, n_workers):
    client = stack.enter_context(join(stack.enter_context(start_workers(n_workers))))
    with client.as_current():
        return partial(boost, stack.enter_context(open_table(frame)))


def boosting(options):
    """The ways take turns, so that a slow minute of the machine falls on all of them."""
    for millions in options.millions:
        n_rows, n_rounds = millions * options.million, max(10, 40 // millions)
        with ExitStack() as stack:
            ways = {"two independent processes": independent_halves(stack, n_rows)}
            frame = make_frame(n_rows, N_COLUMNS)
            local = stack.enter_context(open_table(frame))
            ways["two threads"] = partial(boost, local, threads=2)
            ways["two workers"] = on_workers(stack, frame, 2)
            if millions == 1:
                ways["one thread"] = partial(boost, local)
                ways["one worker"] = on_workers(stack, frame, 1)
            for run in ways.values():
                run(2)
            seconds = [[run(n_rounds) for run in ways.values()] for _ in range(REPEATS)]
        each = 1000 * np.median(seconds, axis=0) / n_rounds
        records = [
            {"on": name, "ms a round": ms, "speed, of the independent pair's": each[0] / ms}
            for name, ms in zip(ways, each.tolist(), strict=True)
        ]
        print_table(f"Boosting {n_rows:,} x {N_COLUMNS}, {n_rounds} rounds of depth 6", records)


def read_meter():
    """This process's messages in and out, bytes in, bytes out and CPU seconds, from the first call.

    It counts all that Dask's connections carry, heartbeats included.
    """
    tcp = distributed.comm.tcp
    if not hasattr(tcp, "counts"):
        tcp.counts, unpack, pack = np.zeros(3), tcp.from_frames, tcp.to_frames

        async def from_frames(frames, **options):
            tcp.counts += (1, sum(map(nbytes, frames)), 0)
            return await unpack(frames, **options)

        async def to_frames(message, **options):
            frames = await pack(message, **options)
            tcp.counts += (1, 0, sum(map(nbytes, frames)))
            return frames

        tcp.from_frames, tcp.to_frames = from_frames, to_frames
    return np.append(tcp.counts, time.process_time())


def metered(client, work):
    """What `work()` adds to the meters of the client, the scheduler and then each worker."""

    def read():
        workers = dict(sorted(client.run(read_meter).items()))
        return np.array([read_meter(), client.run_on_scheduler(read_meter), *workers.values()])

    before = read()
    work()
    return read() - before


def traffic(options):
    frame, records = make_frame(options.million, N_COLUMNS), []
    model = dc.BaggingClassifier(
        dc.DecisionTreeClassifier(max_depth=8), 16, calibration=None, random_state=0
    )
    for n_workers in (2, 4, 8):
        with (
            start_workers(n_workers) as cluster,
            join(cluster, direct_to_workers=True) as client,
            client.as_current(),
            dask.config.set(PARTITIONED),
            open_table(frame) as table,
        ):
            wait_for_all(table, n_workers)
            received = metered(client, partial(table.run, model._train(table.rows)))[:, 1] / 1e6
        places = {
            "client": received[0],
            "scheduler": received[1],
            "busiest worker": max(received[2:]),
        }
        records.append({"workers": n_workers} | places)
    print_table(f"MB received for 16 trees of depth 8 on {len(frame):,} x {N_COLUMNS}", records)


def growth(options):
    """Each worker has one block. A fit of 2 rounds is taken from one of 8, which leaves 6."""
    records, block_rows = [], 2**16
    for n_workers in options.workers:
        with (
            start_workers(n_workers) as cluster,
            join(cluster) as client,
            client.as_current(),
            dask.config.set(PARTITIONED | {"dclassify.block-rows": block_rows}),
            dask.config.set({"dclassify.worker-timeout": "5 minutes"}),
            open_table(make_frame(n_workers * block_rows, N_COLUMNS)) as table,
        ):
            wait_for_all(table, n_workers)
            boost(table, 2)
            short, long = (metered(client, partial(boost, table, n)) for n in (2, 8))
        each = (long - short) / 6
        messages, bytes_in, bytes_out, seconds = each[2:].max(axis=0)
        records.append(
            {
                "workers": n_workers,
                "messages": messages,
                "MB in": bytes_in / 1e6,
                "MB out": bytes_out / 1e6,
                "CPU ms": 1000 * seconds,
                "client's kB": each[0, 1:3].sum() / 1e3,
                "client's CPU ms": 1000 * each[0, 3],
                "scheduler's CPU ms": 1000 * each[1, 3],
            }
        )
    print_table("A boosting round of depth 6, on the busiest worker", records)


def key(options):
    """Whole fits from a frame in memory, so that sending the table is counted."""
    frame = make_frame(options.million, N_COLUMNS)
    models = {
        "bagging, 8 of depth 10": dc.BaggingClassifier(
            dc.DecisionTreeClassifier(max_depth=10), 8, calibration=None, random_state=0
        ),
        "boosting, 40 rounds": dc.BoostingClassifier(
            n_estimators=40, calibration=None, random_state=0
        ),
    }
    plain = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    plain["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        dc.connect(workers=2, set_as_default=False) as keyed,
        distributed.LocalCluster(n_workers=2, **plain) as cluster,  # with the same settings
        distributed.Client(cluster, set_as_default=False, direct_to_workers=True) as unkeyed,
    ):

        def fit(model, client, rows=frame):
            with client.as_current():
                return timed(model.fit, rows, "target")[0]

        records = []
        for name, model in models.items():
            for client in (keyed, unkeyed):
                fit(model, client, frame[:3000])
            seconds = [[fit(model, client) for client in (keyed, unkeyed)] for _ in range(REPEATS)]
            with_key, without = np.median(seconds, axis=0).tolist()
            records.append({"fit": name, "with a key": with_key, "without": without})
    print_table(f"Seconds on two local workers, {len(frame):,} x {N_COLUMNS}", records)


PARTS = {part.__name__: part for part in (latency, boosting, traffic, growth, key)}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 8], help="for boosting")
    parser.add_argument(
        "--workers", type=int, nargs="+", default=[2, 4, 8, 16, 32], help="for growth"
    )
    parser.add_argument("--million", type=int, default=10**6, help="fewer rows, for a trial run")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part named {min(unknown)}")
    for name in options.parts or PARTS:
        PARTS[name](options)


if __name__ == "__main__":
    main()
