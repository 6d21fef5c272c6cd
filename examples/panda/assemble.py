"""Writes scene.xml here: robosuite's Panda with its gripper, on a table with a cube.

    pip download --no-deps robosuite==1.5.2
    python examples/panda/assemble.py robosuite-1.5.2-py3-none-any.whl

The wheel (MIT) keeps the arm and the gripper in two files, which MJCF alone cannot join.
"""

import sys
import zipfile
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

ASSETS = PurePosixPath("robosuite/models/assets")
SCENE = """
<mujoco model="panda-table">
  <compiler angle="radian" inertiagrouprange="0 0"/>
  <option timestep="0.002" cone="elliptic" impratio="20"/>
  <worldbody>
    <geom name="table" type="plane" size="0 0 1" rgba="0.8 0.76 0.68 1" group="1"/>
    <body name="cube" pos="0.5 0 0.021">
      <freejoint name="cube"/>
      <geom type="box" size="0.021 0.021 0.021" friction="1 0.005 0.0001"/>
      <geom type="box" size="0.021 0.021 0.021" rgba="0.8 0.2 0.17 1" group="1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
</mujoco>
"""


def unpack(wheel: zipfile.ZipFile, name: str, folder: Path) -> ElementTree.Element:
    """Returns one of the wheel's models, and copies out its meshes."""
    model = ElementTree.fromstring(wheel.read(str(ASSETS / name)))
    for mesh in model.iter("mesh"):
        inside = (ASSETS / name).parent / mesh.attrib["file"]
        mesh.set("file", f"meshes/{inside.name}")
        (folder / "meshes" / inside.name).write_bytes(wheel.read(str(inside)))
    return model


def main() -> None:
    folder = Path(sys.argv[2]) if len(sys.argv) > 2 else Path(__file__).parent
    (folder / "meshes").mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(sys.argv[1]) as wheel:
        arm = unpack(wheel, "robots/panda/robot.xml", folder)
        gripper = unpack(wheel, "grippers/panda_gripper.xml", folder)
    for flange in arm.iterfind(".//body[@name='right_hand']"):
        flange.extend(gripper.iterfind("worldbody/body"))
    scene = ElementTree.fromstring(SCENE)
    scene.extend([*arm, *(section for section in gripper if section.tag != "worldbody")])
    ElementTree.ElementTree(scene).write(folder / "scene.xml")


if __name__ == "__main__":
    main()
