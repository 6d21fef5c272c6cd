"""Writes tests/fixtures/stores with the libraries that users write such files with.

Usage: python scripts/demos/write_stores.py FOLDER    (needs zarr 3, rosbags and Pillow)
Each holds the joints base, shoulder and elbow, where joint j of row r is at r / 100 + j.
Those of pictures also have `front`, whose row r has the colour (4 r, 100, 0).
"""

import io
import sys
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.dtype import VariableLengthBytes

NAMES = ["base", "shoulder", "elbow"]
KIND = "sensor_msgs/msg/JointState"
POSITIONS = np.arange(60)[:, None] / 100 + np.arange(3)


def write_zarr(path: Path, version: Any, chunks: tuple[int, int], **packing: Any) -> None:
    with zarr.storage.ZipStore(path, mode="w") as store:
        root = zarr.open_group(store, mode="w", zarr_format=version)
        root.create_array("data/qpos", data=POSITIONS.astype("f4"), chunks=chunks, **packing)
        root.create_array("data/image", data=np.zeros((60, 2, 2, 3), "u1"))
        root.create_array("meta/episode_ends", data=np.array([20, 60]))


def write_pictures(path: Path, version: Any, are_files: bool) -> None:
    pictures = np.zeros((60, 8, 8, 3), "u1")
    pictures[..., 0] = 4 * np.arange(60)[:, None, None]
    pictures[..., 1] = 100
    with zarr.storage.ZipStore(path, mode="w") as store:
        root: Any = zarr.open_group(store, mode="w", zarr_format=version)
        root.create_array("data/qpos", data=POSITIONS.astype("f4"))
        if not are_files:
            root.create_array("data/front", data=pictures, chunks=(10, 8, 8, 3), shards=(40, 8, 8, 3))
            return
        files = np.empty(60, object)
        for row, picture in enumerate(pictures):
            Image.fromarray(picture).save(file := io.BytesIO(), "png")
            files[row] = file.getvalue()
        root.create_array("data/front", shape=(60,), chunks=(25,), dtype=VariableLengthBytes())[:] = files


def write_bag(path: Path, storage: str, compression: str) -> None:
    bag = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    bag.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with bag:
        write_messages(bag, ["/arm/joint_states"], False)


def write_messages(writer: Any, topics: list[str], is_ros1: bool) -> None:
    types: Any = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    for scale, topic in enumerate(topics, 1):
        connection = writer.add_connection(topic, KIND, typestore=types)
        for row, position in enumerate(POSITIONS):
            time = 1_700_000_000 * 10**9 + row * 20_000_000
            stamp = types.types["builtin_interfaces/msg/Time"](*divmod(time, 10**9))
            header = types.types["std_msgs/msg/Header"](*[row] * is_ros1, stamp, "arm")
            message = types.types[KIND](header, NAMES, scale * position, np.zeros(3), np.zeros(0))
            serialize = types.serialize_ros1 if is_ros1 else types.serialize_cdr
            writer.write(connection, time + 900, serialize(message, KIND))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_zarr(folder / "bits.zarr.zip", 2, (40, 2), compressors=numcodecs.Blosc("zstd", shuffle=2))
    write_zarr(folder / "odd-bits.zarr.zip", 2, (161, 3), compressors=numcodecs.Blosc("zstd", shuffle=2))
    write_zarr(
        folder / "columns.zarr.zip", 2, (50, 2), compressors=numcodecs.Blosc("lz4", shuffle=1), order="F"
    )
    write_zarr(folder / "three.zarr.zip", 3, (25, 2))
    write_zarr(
        folder / "shards.zarr.zip", 3, (8, 2), shards=(32, 2), compressors=[BloscCodec(), Crc32cCodec()]
    )
    write_pictures(folder / "sharded-pictures.zarr.zip", 3, False)
    write_pictures(folder / "png-2.zarr.zip", 2, True)
    write_pictures(folder / "png-3.zarr.zip", 3, True)
    old = rosbag1.Writer(folder / "arm.bag")
    old.set_compression(old.CompressionFormat.LZ4)
    with old:
        write_messages(old, ["/joint_states", "/commands"], True)
    write_bag(folder / "ros2", "MCAP", "STORAGE")
    write_bag(folder / "mcap-by-message", "MCAP", "MESSAGE")
    write_bag(folder / "sqlite-by-file", "SQLITE3", "FILE")
