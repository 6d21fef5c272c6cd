"""Scores a policy on the simulated SO-101, through the `Robot` interface, and prints JSON."""

import argparse
import json
from pathlib import Path

import numpy
from lerobot_robot_so101_sim import SO101Sim, SO101SimConfig
from lerobot_robot_so101_sim.cameras import CAMERAS, PICTURE_SHAPE
from lerobot_robot_so101_sim.episode import FIRST_SEEDS, MAX_STEPS, as_frame
from lerobot_robot_so101_sim.joints import KEYS, Array, named
from policies import Policy, act_policy, served_policy

BLANK_PICTURES = dict.fromkeys(CAMERAS, numpy.full(PICTURE_SHAPE, 128, numpy.uint8))


def play(robot: SO101Sim, policy: Policy, is_blank: bool) -> Array:
    """Returns the commands, as [steps, joints], up to the first success or the time limit."""
    commands: list[Array] = []
    while True:
        observation = robot.read_joints() | BLANK_PICTURES if is_blank else robot.get_observation()
        chunk = policy(as_frame(observation), not commands)
        if chunk.shape[1:] != (len(KEYS),) or not len(chunk):
            raise ValueError(
                f"the actions have the shape {chunk.shape}. Give one or more rows of {len(KEYS)}"
            )
        for action in chunk:
            robot.send_action(named(action))
            commands.append(action)
            if robot.succeeded or len(commands) == MAX_STEPS:
                return numpy.array(commands, float)


def score(robot: SO101Sim, policy: Policy, seeds: range, is_blank: bool) -> dict[str, object]:
    successes = 0
    steps = 0
    largest = numpy.zeros(len(KEYS))
    for seed in seeds:
        robot.reset(seed)
        commands = play(robot, policy, is_blank)
        successes += robot.succeeded
        steps += len(commands)
        largest = numpy.maximum(largest, abs(numpy.diff(commands, axis=0)).max(axis=0, initial=0))
    return {
        "success": successes / len(seeds),
        "episodes": len(seeds),
        "mean_steps": steps / len(seeds),
        # In the robot's units, between two steps of one episode.
        "largest_change": named(largest.round(2)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--port", type=int, help="of an openpi server on 127.0.0.1")
    source.add_argument("--act", type=Path, metavar="FOLDER", help="a LeRobot checkpoint of ACT")
    parser.add_argument("--api-key", help="the server's key")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--split", choices=FIRST_SEEDS, default="val")
    parser.add_argument("--blank", action="store_true", help="show the policy grey pictures")
    options = parser.parse_args()
    if options.episodes < 1:
        parser.error("--episodes must be at least 1")
    # LeRobot would take any other path for a name on the model hub.
    if options.act and not options.act.is_dir():
        parser.error(f"--act {options.act} is not a folder")
    policy = act_policy(options.act) if options.act else served_policy(options.port, options.api_key)
    first = FIRST_SEEDS[options.split]
    with SO101Sim(SO101SimConfig()) as robot:
        print(json.dumps(score(robot, policy, range(first, first + options.episodes), options.blank)))


if __name__ == "__main__":
    main()
