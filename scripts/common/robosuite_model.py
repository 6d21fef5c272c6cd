"""Loads the model that robosuite 0.3.0 saved with one of its sets of demonstrations."""

import xml.etree.ElementTree as ElementTree
from pathlib import Path

import mujoco
import numpy as np

# The arms start at these joint angles, the right arm's first.
BAXTER_HOME = [
    *(0.535, -0.093, 0.038, 0.166, 0.643, 1.96, -1.297),
    *(-0.518, -0.026, -0.076, 0.175, -0.748, 1.641, -0.158),
]
# These index the lift's positions, in our model and in robosuite's. The first two index its velocities too.
ARMS = np.r_[1:8, 10:17]
FINGERS = np.r_[8:10, 17:19]
POT = slice(19, 26)
HANDS = ("right_wrist", "left_wrist")
# The peg has the middle of the radii that robosuite samples. The second number is its half length.
PEG_SIZE = "0.0225 0.13"


def load(folder: Path, fast: bool = False) -> mujoco.MjModel:
    """Drops the meshes. With `fast`, Baxter takes 20 ms implicit steps and only hands and wrists collide."""
    root = ElementTree.parse(folder / "models/model_1.xml").getroot()
    for parent in list(root.iter()):
        parent.attrib.pop("material", None)
        for child in list(parent):
            if child.tag in ("size", "asset") or "mesh" in child.attrib:
                parent.remove(child)
    for peg in root.findall(".//geom[@name='cylinder']"):
        peg.set("size", PEG_SIZE)
    if root.find(".//body[@name='right_l0']") is not None:
        # Sawyer's first link is tangent to its base, and rounding decides whether they rub.
        ElementTree.SubElement(
            next(root.iter("contact")), "exclude", body1="right_arm_base_link", body2="right_l0"
        )
    if fast:
        next(root.iter("option")).attrib.update(timestep="0.02", integrator="implicitfast")
        for joint in root.iter("joint"):
            if "finger" in joint.get("name", ""):
                joint.set("armature", "2")
        robot = next(body for body in root.iter("body") if body.get("name") == "base")
        kept = {
            geom for body in robot.iter("body") if body.get("name") in HANDS for geom in body.iter("geom")
        }
        for geom in set(robot.iter("geom")) - kept:
            geom.attrib.update(contype="0", conaffinity="0")
    return mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))
