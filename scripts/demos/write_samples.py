"""Writes one made-up motion in each binary format, with the format's own library and layout.

`tests/cli/demos.rs` runs it in an empty folder. Every sample has episodes of 30 and 40 rows whose
first learned column is the row's number over 100.
"""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

EPISODES = [np.arange(rows)[:, None] / 100 + np.arange(3) / 10 for rows in (30, 40)]
JOINED = np.concatenate(EPISODES)
MODEL = """<mujoco><worldbody><body><joint name="robot0_joint1"/>
<joint name="gripper0_finger_joint1" type="slide"/><joint name="gripper0_finger_joint2" type="slide"/>
</body></worldbody><actuator><motor joint="robot0_joint1"/></actuator></mujoco>"""


def robomimic(name: str, arguments: dict[str, Any], has_model: bool) -> None:
    with h5py.File(name, "w", libver="latest") as file:
        file["mask/train"] = np.array([b"demo_9", b"demo_10"])
        file.create_group("data").attrs["env_args"] = json.dumps({"type": 1, "env_kwargs": arguments})
        for number, joints in zip((9, 10), EPISODES, strict=True):
            demo = file.create_group(f"data/demo_{number}")
            rows = len(joints)
            demo["actions"] = -joints
            demo["rewards"] = np.zeros(rows)
            demo["dones"] = np.zeros(rows, int)
            for group in ("obs", "next_obs"):
                demo.create_dataset(f"{group}/robot0_joint_pos", data=joints, compression="gzip")
                demo[f"{group}/robot0_joint_pos_cos"] = np.cos(joints)
                demo[f"{group}/agentview_image"] = np.zeros((rows, 4, 4, 3), np.uint8)
            if has_model:
                demo.attrs["model_file"] = MODEL
                rest = np.tile([0.04, -0.04, 0, 0, 0], (rows, 1))
                demo["states"] = np.column_stack([np.arange(rows) / 20, joints[:, 0], rest])


def isaac_lab() -> None:
    with h5py.File("isaac.hdf5", "w") as file:
        arguments = {"env_name": "Isaac-Reach-UR10-v0", "sim_args": {"dt": 0.01, "decimation": 5}}
        file.create_group("data").attrs["env_args"] = json.dumps(arguments)
        for number, joints in enumerate(EPISODES):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"] = -joints
            demo["states/articulation/robot/joint_position"] = joints
            demo["states/articulation/cabinet/joint_position"] = 2 * joints
            demo["initial_state/articulation/robot/joint_position"] = joints[:1]


def d4rl() -> None:
    arrays = {"actions": JOINED, "observations": -JOINED, "next_observations": -JOINED}
    flags = {"terminals": np.zeros(70, bool), "timeouts": np.arange(70) == 29}
    np.savez_compressed("d4rl.npz", allow_pickle=False, **arrays, **flags)
    with h5py.File("d4rl.hdf5", "w") as file:
        for name, values in {**arrays, **flags, "metadata/policy/fc0/weight": np.ones((5, 5))}.items():
            file.create_dataset(name, data=values, compression="gzip")
        file["metadata/algorithm"] = "SAC"
    with h5py.File("absurd.hdf5", "w") as file:
        file.create_dataset("actions", shape=(10**12, 7), dtype="f4", chunks=(1, 7))
    with h5py.File("blosc.hdf5", "w") as file:
        packed = file.create_dataset(
            "actions", (70, 3), "f8", chunks=(70, 3), compression=32001, allow_unknown_filter=True
        )
        packed.id.write_direct_chunk((0, 0), bytes(16))


def minari() -> None:
    Path("minari/data").mkdir(parents=True)
    metadata = {"dataset_id": "arm/wave-v0", "author": ["Ada"], "total_episodes": 2}
    Path("minari/data/metadata.json").write_text(json.dumps(metadata))
    with h5py.File("minari/data/main_data.hdf5", "w", track_order=True) as file:
        for number, joints in enumerate(EPISODES):
            episode = file.create_group(f"episode_{number}")
            episode["observations/observation"] = -joints
            episode["observations/desired_goal"] = joints
            episode["actions"] = joints[:-1]
            episode["rewards"] = np.zeros(len(joints) - 1)
            episode["terminations"] = episode["truncations"] = np.zeros(len(joints) - 1, bool)


def lerobot_table(number: int, joints: NDArray[Any], vector: pa.DataType) -> pa.Table:
    frames = np.arange(len(joints))
    columns = {
        "observation.state": pa.array(joints.tolist(), vector),
        "action": pa.array((-joints).tolist(), vector),
        "observation.image": [{"bytes": b"png", "path": "frame.png"}] * len(joints),
        "timestamp": (frames / 20).astype(np.float32),
        "frame_index": frames,
        "episode_index": np.full(len(joints), number),
        "next.done": frames == frames[-1],
    }
    return pa.table(columns)


def lerobot(version: int) -> None:
    root = Path(f"lerobot-{version}")
    names = ["shoulder.pos", "elbow.pos", "gripper.pos"]
    for folder in ("data/chunk-000", "meta/episodes/chunk-000"):
        (root / folder).mkdir(parents=True)
    feature = {"dtype": "float32", "shape": [3], "names": names if version == 3 else {"motors": names}}
    info = {"codebase_version": f"v{version}.0", "fps": 20, "total_episodes": 2}
    info["features"] = {"observation.state": feature, "action": feature}
    (root / "meta/info.json").write_text(json.dumps(info))
    (root / "README.md").write_text("---\nlicense: apache-2.0\n---\n")
    vector = pa.list_(pa.float32(), 3 if version == 3 else -1)
    tables = [lerobot_table(number, joints, vector) for number, joints in enumerate(EPISODES)]
    if version == 3:
        pq.write_table(pa.concat_tables(tables), root / "data/chunk-000/file-000.parquet", row_group_size=25)
        pq.write_table(pa.table({"length": [30, 40]}), root / "meta/episodes/chunk-000/file-000.parquet")
        return
    for number, table in enumerate(tables):
        pq.write_table(table, root / f"data/chunk-000/episode_{number:06}.parquet", compression="zstd")


def numpy_arrays() -> None:
    Path("arrays").mkdir()
    np.save("arrays/0.npy", np.asfortranarray(EPISODES[0]))
    np.save("arrays/1.npy", EPISODES[1].astype(">f4"))
    np.savez("episodes.npz", *EPISODES)
    np.savez("named.npz", qpos=JOINED, time=np.arange(70) / 20, episode_ends=[30, 70])
    np.save("stacked.npy", np.stack([EPISODES[0]] * 4).astype(np.float16))
    np.save("pickled.npy", np.array(EPISODES, dtype=object))


if __name__ == "__main__":
    robomimic("robomimic.hdf5", {}, has_model=True)
    robomimic("real.hdf5", {"control_freq": 20}, has_model=False)
    robomimic("no-clock.hdf5", {}, has_model=False)
    isaac_lab()
    d4rl()
    minari()
    lerobot(2)
    lerobot(3)
    numpy_arrays()
