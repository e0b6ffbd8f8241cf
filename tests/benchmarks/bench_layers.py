"""The numba backend on layers that are drawn at random. Not a test: see docs/speed.md."""

import os
import random

from rich.console import Console

from poolcert.conformance.cli.bench.command import bench
from poolcert.conformance.cli.bench.layers import Group, Pooling, all_work
from poolcert.conformance.cli.bench.timing import Clock
from poolcert.reports.benchmark_terminal import print_benchmark

LAYERS = 10
ELEMENTS = 2_000_000


def drawn_layer(dice):
    size = dice.choice((13, 14, 17, 19, 27, 28, 35, 40, 56, 64, 75, 112))
    channels = dice.choice((24, 32, 48, 64, 96, 128, 192, 256, 384, 512))
    batch = max(ELEMENTS // (channels * size * size), 1)
    kernel = dice.choice((2, 3, 3, 4, 5, 7, 9))
    window = kernel, dice.randint(1, min(kernel, 4)), dice.choice((0, (kernel - 1) // 2))
    return Pooling(dice.choice(("max", "avg")), (batch, channels, size, size), window)


def test_drawn_layers(capsys):
    dice = random.Random(int(os.environ.get("LAYERS_SEED", "1")))
    layers = [drawn_layer(dice) for _ in range(LAYERS)]
    work = list(all_work([Group("drawn layers, {layout}", layers, directions=["forward"])]))
    result = bench([], {}, work, Clock(0.2))
    with capsys.disabled():
        print_benchmark(result, Console(width=140))

    assert not any(timing.failure for timing in result.timings)
