"""Device time per call, from replays of a graph of calls."""

import statistics
from collections.abc import Callable

import torch

REPLAYS = 9
REPLAY_MICROSECONDS = 3000


def replay_microseconds(call: Callable[[], object], calls: int, replays: int) -> float:
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        graph.capture_begin()
        for _ in range(calls):
            call()
        graph.capture_end()
    # The first replay uploads the graph, and keeps the GPU busy while the timed ones are queued behind it.
    graph.replay()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    marks[0].record()
    for mark in marks[1:]:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    times: list[float] = [marks[i].elapsed_time(marks[i + 1]) for i in range(replays)]
    return 1000 * statistics.median(times) / calls


def microseconds(call: Callable[[], object]) -> float:
    """The median over several replays, each long enough that starting it does not count."""
    call()
    estimate = replay_microseconds(call, 1, 1)
    return replay_microseconds(call, min(max(round(REPLAY_MICROSECONDS / estimate), 2), 200), REPLAYS)
