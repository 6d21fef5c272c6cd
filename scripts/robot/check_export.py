"""Compares a run's ONNX file with `zpolicy.Policy` over whole episodes, and times a segment of each.

Set RAYON_NUM_THREADS=1 for one core. Both get every picture doubled to 640 by 480.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy
import onnxruntime
import zpolicy
from lerobot_robot_so101_sim.env import make
from lerobot_robot_so101_sim.episode import FIRST_SEEDS, STATE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("onnx", type=Path)
    parser.add_argument("--episodes", type=int, default=3)
    arguments = parser.parse_args()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(arguments.onnx, options)
    size = next(given.shape for given in session.get_inputs() if given.name == "memory")
    policy = zpolicy.Policy(arguments.run)
    env = make(look_every=policy.chunk)
    largest = 0.0
    milliseconds: dict[str, list[float]] = {"ours": [], "onnx": []}
    for seed in range(FIRST_SEEDS["test"], FIRST_SEEDS["test"] + arguments.episodes):
        frame, _ = env.reset(seed=seed)
        policy.reset()
        memory = numpy.zeros(size, numpy.float32)
        for step in range(env.max_episode_steps):
            pictures = {name: frame[name].repeat(2, 0).repeat(2, 1) for name in policy.cameras}
            started = time.perf_counter()
            ours = policy.act({STATE: frame[STATE]} | pictures)
            between = time.perf_counter()
            theirs, memory, *_ = session.run(None, {"observation": frame[STATE], "memory": memory} | pictures)
            if step % policy.chunk == 0:
                milliseconds["ours"].append(1e3 * (between - started))
                milliseconds["onnx"].append(1e3 * (time.perf_counter() - between))
            largest = max(largest, float(numpy.abs(ours - theirs).max()))
            frame, _, has_succeeded, *_ = env.step(theirs)
            if has_succeeded:
                break
    env.close()
    medians = {f"{name}_segment_ms": round(statistics.median(own), 3) for name, own in milliseconds.items()}
    print(json.dumps({"largest_difference": largest} | medians))


if __name__ == "__main__":
    main()
