"""How far reported energy lies from the exact integral. The tests hold the same bounds."""

from .harness import benchmark
from support import models
from support.curves import Curve


def compare(source, curve, run, targets):
    (batch,) = run.result["batches"]
    targets.at_most(f"{source}, % from the exact integral", curve.error(batch) * 100, 1)
    print(f"{source}, were the samples 200 ms out: {curve.error(batch, shift_s=0.2):.1%}")


with benchmark() as (bench, targets):
    flags = (models.relu(bench.folder / "relu.onnx"), "--min-seconds", "2")
    curve = Curve(5, 0.15)
    compare("10 Hz meter", curve, bench.run(*flags, "--power-command", curve.meter()), targets)
    curve = Curve(30, 0.1)
    with curve.counter(bench.sysroot, range_uj=50_000_000):
        compare("counter that wraps", curve, bench.run(*flags), targets)
