"""Runs our side and a peer in turn, each in a process of its own, and compares them."""

import contextlib
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np

ROUNDS = 3


class Job(NamedTuple):
    """`run` does `rows` rows' work. `flops` counts the weights' products, padding left out.

    A round takes the median time of `repeats` runs.
    """

    run: Callable[[], object]
    rows: int
    flops: float = 0.0
    note: str = ""
    repeats: int = 1


# Gives named jobs. It is called in the side's own process, so it must be picklable.
Side = Callable[[], Mapping[str, Job]]


def compare(ours: Side, peer: Side) -> None:
    """Prints, for each job, both median rates and the median of the rounds' ratios."""
    # As the apps set them.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    ceiling = matmul_rate()
    print(f"{len(os.sched_getaffinity(0))} cores; matrix products at {ceiling / 1e9:.0f} GFLOP/s")
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        pipes, jobs = [], []
        for side in (ours, peer):
            near, far = context.Pipe()
            process = context.Process(target=_serve, args=(side, far))
            process.start()
            far.close()
            stack.callback(process.kill)
            pipes.append(near)
            jobs.append(near.recv())
        for name, job in jobs[0].items():
            # The first round warms up.
            _, *rounds = ([_ask(pipe, name) for pipe in pipes] for _ in range(ROUNDS + 1))
            own, theirs = (
                job.rows / statistics.median(times) for times in zip(*rounds, strict=True)
            )
            ratios = [their_time / own_time for own_time, their_time in rounds]
            share = own * job.flops / job.rows / ceiling
            print(
                f"{name}: ours {own:,.2f} rows/s, the peer {theirs:,.2f}; "
                f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
                *([f"{share:.0%} of the matrix rate"] if job.flops else []),
                *(
                    f"{who} {each[name].note}"
                    for who, each in zip(("ours", "peer"), jobs, strict=True)
                    if job.note
                ),
                sep="; ",
                flush=True,
            )
        print(
            "Peak memory: ours {:.1f} GB, the peer {:.1f}".format(*(_ask(p, None) for p in pipes))
        )


def matmul_rate() -> float:
    """The best float32 FLOP/s of NumPy on large matrices."""
    matrix = np.random.default_rng(0).random((2048, 2048), "float32")
    return 2 * 2048**3 / min(_seconds(lambda: matrix @ matrix) for _ in range(8))


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _ask(pipe: Connection, name: str | None) -> float:
    pipe.send(name)
    return pipe.recv()


def _serve(side: Side, pipe: Connection) -> None:
    jobs = side()
    pipe.send({name: job._replace(run=int) for name, job in jobs.items()})
    while name := pipe.recv():
        job = jobs[name]
        pipe.send(statistics.median(_seconds(job.run) for _ in range(job.repeats)))
    pipe.send(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
