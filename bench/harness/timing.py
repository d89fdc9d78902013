"""Device time per call, from replays of a graph of calls."""

import functools
import statistics
from collections.abc import Callable

import torch

REPLAYS = 9
REPLAY_MICROSECONDS = 3000
SUSTAINED_TURNS = 3
SUSTAINED_MICROSECONDS = 40_000


@functools.cache
def capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


class Graph:
    def __init__(self, call: Callable[[], object], calls: int) -> None:
        self.graph = torch.cuda.CUDAGraph()
        self.calls = calls
        torch.cuda.synchronize()
        with torch.cuda.stream(capture_stream()):
            self.graph.capture_begin()
            try:
                for _ in range(calls):
                    call()
            finally:
                self.graph.capture_end()

    def time(self, replays: int, untimed: int = 1) -> list[float]:
        """Per call. The first replay uploads the graph, and keeps the GPU busy while the others are queued."""
        for _ in range(untimed):
            self.graph.replay()
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
        marks[0].record()
        for mark in marks[1:]:
            self.graph.replay()
            mark.record()
        torch.cuda.synchronize()
        return [1000 * marks[i].elapsed_time(marks[i + 1]) / self.calls for i in range(replays)]


def long_graph(call: Callable[[], object]) -> tuple[Graph, float]:
    """One that takes so long that starting it does not count, and roughly its time."""
    torch.cuda.synchronize()
    with torch.cuda.stream(capture_stream()):  # cuBLAS allocates on its first call in a stream
        call()
    estimate = Graph(call, 1).time(1)[0]
    calls = min(max(round(REPLAY_MICROSECONDS / estimate), 2), 200)
    return Graph(call, calls), calls * estimate


def microseconds(call: Callable[[], object]) -> float:
    return statistics.median(long_graph(call)[0].time(REPLAYS))


def kernel_microseconds(call: Callable[[], object]) -> float:
    """For a call that no graph can hold: its kernels and copies alone, without the gaps in which the host works."""
    call()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(REPLAYS):
            call()
        torch.cuda.synchronize()
    on_device = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    if not on_device:
        raise RuntimeError("PyTorch's profiler saw no kernel")
    return sum(event.time_range.elapsed_us() for event in on_device) / REPLAYS


def sustained_microseconds(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """For work that reaches the power limit, where the clock depends on what ran just before.

    The calls take turns of equal length. The first half of a turn lets the clock settle, and the second is timed.
    """
    graphs = {name: long_graph(call) for name, call in calls.items()}
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(SUSTAINED_TURNS):
        for name, (graph, length) in graphs.items():
            replays = max(round(SUSTAINED_MICROSECONDS / length), 1)
            times[name] += graph.time(replays, untimed=replays)
    return {name: statistics.median(samples) for name, samples in times.items()}
