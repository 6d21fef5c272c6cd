"""Records the scripted demonstrator's successes on the simulated SO-101, as a LeRobot data set."""

import argparse
import json
from pathlib import Path

from demonstrator import Demonstrator
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.utils.feature_utils import hw_to_dataset_features
from lerobot_robot_so101_sim import SO101Sim, SO101SimConfig
from lerobot_robot_so101_sim.desk import CONTROL_HZ
from lerobot_robot_so101_sim.episode import FIRST_SEEDS, SENTENCE, as_frame
from lerobot_robot_so101_sim.joints import Array, named

# What lerobot-record writes for a real SO-101 follower.
ROBOT_TYPE = "so_follower"
AV1_PRESET = 12


def create_data_set(robot: SO101Sim, folder: Path) -> LeRobotDataset:
    actions = hw_to_dataset_features(robot.action_features, "action")
    observations = hw_to_dataset_features(robot.observation_features, "observation")
    return LeRobotDataset.create(
        f"local/{folder.name}",
        CONTROL_HZ,
        actions | observations,
        root=folder,
        robot_type=ROBOT_TYPE,
        rgb_encoder=RGBEncoderConfig(preset=AV1_PRESET),
        # Otherwise each frame is first written as a PNG.
        streaming_encoding=True,
        encoder_drop_on_full=False,
        encoder_threads=1,
    )


def rehearse(robot: SO101Sim, seed: int) -> list[Array]:
    """Plays an episode with no pictures, so that a failure costs little."""
    robot.reset(seed)
    actions = []
    for action in Demonstrator(robot.desk, seed).actions():
        robot.send_action(named(action))
        actions.append(action)
    return actions


def record(robot: SO101Sim, seed: int, actions: list[Array], data_set: LeRobotDataset) -> None:
    robot.reset(seed)
    for action in actions:
        data_set.add_frame({**as_frame(robot.get_observation()), "action": action, "task": SENTENCE})
        robot.send_action(named(action))
    if not robot.succeeded:
        raise RuntimeError(f"seed {seed} did not repeat its rehearsal")
    data_set.save_episode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    if options.episodes < 1:
        parser.error("--episodes must be at least 1")
    if not 0 <= options.first_seed < FIRST_SEEDS["val"]:
        parser.error("--first-seed must be from 0 to below 2**31, where the val seeds start")
    lengths: list[int] = []
    attempts = 0
    with SO101Sim(SO101SimConfig()) as robot:
        data_set = create_data_set(robot, options.out)
        for seed in range(options.first_seed, FIRST_SEEDS["val"]):
            actions = rehearse(robot, seed)
            attempts += 1
            if robot.succeeded:
                record(robot, seed, actions, data_set)
                lengths.append(len(actions))
            if len(lengths) == options.episodes:
                break
        data_set.finalize()
    print(json.dumps({"episodes": len(lengths), "attempts": attempts, "frames": sum(lengths)}))


if __name__ == "__main__":
    main()
