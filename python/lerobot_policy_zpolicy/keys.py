"""What LeRobot calls the parts of an observation. It renames those of a Gymnasium environment."""

STATE = "observation.state"
PREFIX = "observation."


def vector_key(part: str) -> str:
    if part in ("observation", "agent_pos"):
        return STATE
    return part if part.startswith(PREFIX) else PREFIX + part


def picture_key(camera: str) -> str:
    if camera in ("observation", "pixels"):
        return "observation.image"
    name = camera.replace("/", ".").removeprefix("pixels.")
    return name if name.startswith("observation.image") else f"observation.images.{name}"
