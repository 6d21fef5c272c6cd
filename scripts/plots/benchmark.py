"""Times `zpolicy plot` against TensorBoard's Python reader with matplotlib, on the same event files.

Usage: python scripts/plots/benchmark.py target/release/zpolicy [--files 100] [--points 100000]

Both draw four groups of seeds as a mean with a band, in a PNG at 300 dots to the inch. The peer's band
is the standard error, which costs less than our bootstrap. Needs tensorboard, matplotlib and numpy.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GROUPS = 4
TAG = "episode_return"


def write_runs(folder: Path, files: int, points: int) -> None:
    """Packs records with NumPy, since TensorBoard's writer would take longer than the benchmark."""
    import numpy as np
    from numpy.typing import NDArray
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import CRC_TABLE
    from tensorboard.summary.writer.record_writer import RecordWriter

    table = np.array(CRC_TABLE, dtype=np.uint32)

    def as_bytes(values: NDArray[np.generic], kind: str) -> NDArray[np.uint8]:
        return values.astype(kind).view(np.uint8).reshape(points, -1)

    def repeated(data: bytes) -> NDArray[np.uint8]:
        return np.tile(np.frombuffer(data, dtype=np.uint8), (points, 1))

    def with_checksum(rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
        crc = np.full(points, 0xFFFFFFFF, dtype=np.uint32)
        for column in rows.T:
            crc = table[(crc ^ column) & 0xFF] ^ (crc >> 8)
        crc = ~crc
        return np.hstack([rows, as_bytes(((crc >> 15) | (crc << 17)) + np.uint32(0xA282EAD8), "<u4")])

    steps = 100 * np.arange(1, points + 1)
    step_varints = np.stack([(steps >> 7 * at) & 0x7F | (0x80 if at < 4 else 0) for at in range(5)], axis=1)
    entry = b"\x0a" + bytes([len(TAG)]) + TAG.encode() + b"\x15"
    summary_start = bytes([0x2A, len(entry) + 6, 0x0A, len(entry) + 4]) + entry
    random = np.random.default_rng(0)
    for index in range(files):
        group = index % GROUPS
        rise = 1 - np.exp(-(2 + group) * random.uniform(0.7, 1.3) * steps / steps[-1])
        values = (70 + 10 * group) * rise + random.normal(0, 3, points)
        clock = [repeated(b"\x09"), as_bytes(1.7e9 + steps / 1000, "<f8")]
        step = [repeated(b"\x10"), step_varints.astype(np.uint8)]
        events = np.hstack([*clock, *step, repeated(summary_start), as_bytes(values, "<f4")])
        lengths = repeated(events.shape[1].to_bytes(8, "little"))
        run = folder / f"method_{'abcd'[group]}" / f"seed_{index // GROUPS}"
        run.mkdir(parents=True)
        with (run / "events.out.tfevents.1700000000.host").open("wb") as file:
            RecordWriter(file).write(Event(wall_time=1.7e9, file_version="brain.Event:2").SerializeToString())
            file.write(np.hstack([with_checksum(lengths), with_checksum(events)]).tobytes())


def plot_with_peer(folder: Path, out: Path) -> None:
    """Prints each group's last mean."""
    import numpy as np
    from matplotlib.figure import Figure
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    figure = Figure(figsize=(4.9, 3.4), layout="constrained")
    axes = figure.subplots()
    last = []
    for group in sorted(folder.iterdir()):
        runs = []
        for run in sorted(group.iterdir()):
            scalars = EventAccumulator(str(run), size_guidance={"scalars": 0}).Reload().Scalars(TAG)
            steps = np.array([scalar.step for scalar in scalars])
            runs.append(np.array([scalar.value for scalar in scalars]))
        mean = np.mean(runs, axis=0)
        error = np.std(runs, axis=0) / np.sqrt(len(runs))
        axes.plot(steps, mean, label=group.name)
        axes.fill_between(steps, mean - 2 * error, mean + 2 * error, alpha=0.2)
        last.append(float(mean[-1]))
    axes.legend(loc="lower right")
    figure.savefig(out, dpi=300)
    print(json.dumps(last))


def measure(command: list[str]) -> tuple[float, float, str]:
    """Returns the seconds, the peak megabytes and the output of one process."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * bytes_per_unit / 1e6, output


def compare(program: str, files: int, points: int) -> None:
    # A child's peak memory starts at its parent's, so this process imports and holds nothing large.
    script = [sys.executable, __file__, program, f"--files={files}", f"--points={points}"]
    with tempfile.TemporaryDirectory() as folder:
        runs = f"{folder}/runs"
        measure([*script, "--write", runs])
        ours = measure([program, "plot", runs, "--metric", TAG, "--out", f"{folder}/ours.png", "--json"])
        peer = measure([*script, "--peer", runs])
    our_last = [curve["last"] for curve in json.loads(ours[2])["curves"]]
    if any(abs(a - b) > 1e-6 for a, b in zip(our_last, json.loads(peer[2]), strict=True)):
        sys.exit(f"the last means differ: {our_last} against {peer[2]}")
    print(f"{files} files of {points} points, {os.cpu_count()} cores")
    for name, (seconds, megabytes, _) in [("zpolicy", ours), ("TensorBoard and matplotlib", peer)]:
        print(f"{name:<28}{seconds:9.2f} s{megabytes:8.0f} MB")
    print(f"zpolicy is {peer[0] / ours[0]:.1f} times sooner")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("--files", type=int, default=100)
    parser.add_argument("--points", type=int, default=100_000)
    parser.add_argument("--write", type=Path, metavar="FOLDER", help="only write the event files")
    parser.add_argument("--peer", type=Path, metavar="FOLDER", help="only plot them with the peer")
    arguments = parser.parse_args()
    if arguments.write:
        write_runs(arguments.write, arguments.files, arguments.points)
    elif arguments.peer:
        plot_with_peer(arguments.peer, arguments.peer.with_name("peer.png"))
    else:
        compare(arguments.program, arguments.files, arguments.points)


if __name__ == "__main__":
    main()
