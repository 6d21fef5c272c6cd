"""Builds the MuJoCo model: the makers' arm on a desk, with a camera on its wrist."""

from pathlib import Path
from typing import Any

import fast_simplification
import mujoco
import numpy

ARM_FILE = "so101_new_calib.xml"
VISUAL_GROUP = 2
# The makers' parts have up to 54,000 triangles each, and drawing time grows with them.
TRIANGLES = 500
WELD_METRES = 0.001
STL_HEADER_BYTES = 84
STL_TRIANGLE = numpy.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
# Metres in the gripper's frame, where the jaws point along -z and open along x.
WRIST_EYE = numpy.array([0.008, 0.065, -0.015])
WRIST_TARGET = numpy.array([0.008, 0.0, -0.12])
WRIST_FOV_DEGREES = 65


def add_coarse_mesh(arm: Any, name: str, stl: Path) -> None:
    corners = numpy.fromfile(stl, STL_TRIANGLE, offset=STL_HEADER_BYTES)["corners"].reshape(-1, 3)
    # The simplifier stalls on the parts' slivers, so corners that share a cell are welded first.
    cells = numpy.round(corners / WELD_METRES).astype("<i4")
    _, firsts, faces = numpy.unique(cells.view("V12").ravel(), return_index=True, return_inverse=True)
    faces = faces.reshape(-1, 3)
    faces = faces[(faces != numpy.roll(faces, 1, axis=1)).all(axis=1)]
    points = corners[firsts].astype(float)
    if len(faces) > TRIANGLES:
        points, faces = fast_simplification.simplify(points, faces, target_count=TRIANGLES)
    arm.add_mesh(name=name, uservert=points.ravel(), userface=faces.ravel())


def coarsen(arm: Any, assets: Path) -> None:
    """Changes only what is drawn. Contacts keep the makers' meshes."""
    visuals = [geom for geom in arm.geoms if geom.group == VISUAL_GROUP]
    for part in sorted({geom.meshname for geom in visuals}):
        add_coarse_mesh(arm, f"{part}_coarse", assets / f"{part}.stl")
    for geom in visuals:
        geom.meshname += "_coarse"


def add_wrist_camera(arm: Any) -> None:
    right = numpy.array([1.0, 0.0, 0.0])
    up = numpy.cross(WRIST_EYE - WRIST_TARGET, right)
    arm.body("gripper").add_camera(name="wrist", pos=WRIST_EYE, xyaxes=[*right, *up], fovy=WRIST_FOV_DEGREES)


def build_model(folder: Path) -> Any:
    """`folder` is Simulation/SO101 of TheRobotStudio/SO-ARM100."""
    if not (folder / ARM_FILE).is_file():
        raise FileNotFoundError(
            f"{folder} has no {ARM_FILE}. Give Simulation/SO101 of TheRobotStudio/SO-ARM100"
        )
    arm = mujoco.MjSpec.from_file(str(folder.resolve() / ARM_FILE))
    coarsen(arm, folder / "assets")
    add_wrist_camera(arm)
    desk = mujoco.MjSpec.from_file(str(Path(__file__).with_name("desk.xml")))
    desk.attach(arm, prefix="arm/", frame=desk.worldbody.add_frame())
    return desk.compile()
