"""Draws the two cameras' pictures. With no display, set MUJOCO_GL=egl."""

from typing import Any

import mujoco

from .joints import Array

# Each camera's name in the model.
CAMERAS = {"front": "front", "wrist": "arm/wrist"}
# Height, width and RGB.
PICTURE_SHAPE = (240, 320, 3)


class Cameras:
    def __init__(self, model: Any) -> None:
        self.renderer = mujoco.Renderer(model, *PICTURE_SHAPE[:2])
        # Shadows and reflections would each draw the scene again.
        self.renderer.scene.flags[:] = 0
        self.renderer.scene.flags[mujoco.mjtRndFlag.mjRND_CULL_FACE] = 1

    def draw(self, data: Any, camera: str) -> Array:
        self.renderer.update_scene(data, CAMERAS[camera])
        return self.renderer.render()

    def close(self) -> None:
        self.renderer.close()
