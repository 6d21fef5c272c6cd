"""Steps a model's worlds through a segment on MuJoCo Warp. It keeps nothing from one segment to the next.

The shared file holds these arrays of floats, the last of which is the answer:
    states    [worlds, state], as `STATE` lays them out
    modes     [worlds], which is 1 where the commands of position targets are the targets themselves
    commands  [worlds, steps, 2, actions]: each command or NaN, and the noise on its measured pose
    rows      [worlds, steps, state + 1]: the state after each step, and 1 if it has blown up
"""

import json
import threading
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy
import warp as wp
from zpolicy_worker import SharedFile, UnusableError

# These are the parts of `Simulation::moving_state`.
PARTS = "TIME", "QPOS", "QVEL", "ACT", "HISTORY", "WARMSTART", "CTRL", "MOCAP_POS", "MOCAP_QUAT"
STATE = sum(int(mjw.State[part]) for part in PARTS)
Overflow = mjw.OverflowType
CONTACTS = Overflow.BROADPHASE | Overflow.NARROWPHASE | Overflow.CCD
CONSTRAINTS = Overflow.NEFC | Overflow.NJMAX_NNZ
# Native MuJoCo does not report these either.
HARMLESS = Overflow.ITERATIONS | Overflow.LS_ITERATIONS
# A world may have this many contacts, and as many constraints.
MAX_ROOM = 16384
COMPILING = "MuJoCo Warp is compiling kernels for this model. That takes a few minutes, and is cached"


@wp.struct
class Wire:
    """Is described in `mod.rs`."""

    action: int
    control: int
    position: int
    reach: float
    low: float
    high: float
    gain: float
    bias: float


@wp.kernel(enable_backward=False)
def drive(wires: Any, modes: Any, commands: Any, step: int, qpos: Any, ctrl: Any):  # type: ignore[no-untyped-def]
    """Does what `Tracker::step` and `Drive::apply` do between two steps."""
    world, index = wp.tid()
    wire = wires[index]
    value = commands[world, step, 0, wire.action]
    if wp.isnan(value):
        return
    if wire.position < 0:
        value = wp.clamp(value, -1.0, 1.0)
    else:
        pose = qpos[world, wire.position] + commands[world, step, 1, wire.action]
        if modes[world] > 0.0:
            value = (value - pose) / wire.reach
        value = wp.clamp(pose + wire.reach * wp.clamp(value, -1.0, 1.0), wire.low, wire.high)
    ctrl[world, wire.control] = wire.bias + wire.gain * value


def wire_of(fields: dict[str, Any]) -> Any:
    wire = Wire()
    for name, value in fields.items():
        setattr(wire, name, value)
    return wire


class Batch:
    """Holds a fixed number of worlds. Their work is captured as graphs, which launch in microseconds."""

    def __init__(self, model: Any, data: Any, recipe: dict[str, Any]) -> None:
        self.data = data
        self.substeps = recipe["substeps"]
        self.wires = wp.array([wire_of(fields) for fields in recipe["wires"]], Wire)
        self.state = wp.zeros((data.nworld, recipe["state"]), float)
        notice = threading.Timer(30, print, [COMPILING])
        notice.start()
        with wp.ScopedCapture() as self.start:
            # A world that blew up has left NaN behind.
            mjw.reset_data(model, data)
            mjw.set_state(model, data, self.state, STATE)
        with wp.ScopedCapture() as self.step:
            mjw.step(model, data)
        with wp.ScopedCapture() as self.record:
            mjw.get_state(model, data, self.state, STATE)
        notice.cancel()

    def simulate(self, *given: Any) -> tuple[Any, Any]:
        """Returns the states [worlds, steps, state], and the overflow flags so far [worlds, steps]."""
        (worlds, steps) = given[2].shape[:2]
        data = self.data
        # Spare worlds repeat the last one.
        chosen = numpy.minimum(numpy.arange(data.nworld), worlds - 1)
        start, modes, commands = (wp.array(array[chosen], float) for array in given)
        states = wp.empty((steps, *start.shape), float)
        flags = wp.empty((steps, data.nworld), int)
        wp.copy(self.state, start)
        wp.capture_launch(self.start.graph)
        for step in range(steps):
            inputs = [self.wires, modes, commands, step, data.qpos, data.ctrl]
            wp.launch(drive, (data.nworld, len(self.wires)), inputs)
            for capture in [self.step] * self.substeps + [self.record]:
                wp.capture_launch(capture.graph)
            wp.copy(states[step], self.state)
            wp.copy(flags[step], data.overflow)
        return states.numpy().swapaxes(0, 1)[:worlds], flags.numpy().T[:worlds]


class Worlds:
    def __init__(self, recipe: dict[str, Any]) -> None:
        self.shared = SharedFile(recipe["shared"])
        self.recipe = recipe
        self.batches: dict[int, Batch] = {}
        self.room: dict[str, int] = {}
        wp.config.log_level = wp.LOG_WARNING

    def load(self, listed: list[Any]) -> bytes:
        """The shared file holds the model's files end to end, and each is listed by its name and size."""
        sizes = dict(listed)
        ends = numpy.cumsum(list(sizes.values()))
        with mujoco.MjVfs() as files:
            for name, part in zip(sizes, numpy.split(self.shared.bytes(), ends), strict=False):
                files[name] = part.tobytes()
            try:
                self.native = mujoco.MjModel.from_xml_path(self.recipe["main"], vfs=files)
                self.model = mjw.put_model(self.native)
            except (NotImplementedError, ValueError) as error:
                raise UnusableError(f"MuJoCo Warp rejects the model: {error}") from None
        if self.native.opt.enableflags & mjw.EnableBit.SLEEP:
            raise UnusableError(
                'Sleeping bodies cannot be sent to MuJoCo Warp. Remove <flag sleep="enable"/>'
            )
        if mujoco.mj_stateSize(self.native, STATE) != self.recipe["state"]:
            raise UnusableError(f"MuJoCo Warp's MuJoCo {mujoco.__version__} gives this model another state")
        self.model.opt.deterministic = True
        self.model.opt.warn_overflow = Overflow.ALL & ~(CONTACTS | CONSTRAINTS | HARMLESS | Overflow.BADQACC)
        if self.recipe["warns"] and wp.get_device().is_cpu:
            print("warning: MuJoCo Warp found no GPU. On a CPU it is slower than task.simulator=mujoco")
        return json.dumps({module.__name__: module.__version__ for module in (mujoco, mjw, wp)}).encode()

    def batch(self, count: int) -> Batch:
        """Episodes end at different times, so a few sizes must serve every count."""
        size = 1 << (count - 1).bit_length()
        usual = self.recipe["worlds"] or 0
        size = min(size, usual) if count <= usual else size
        if size not in self.batches:
            data = mjw.make_data(self.native, size, **self.room)
            self.room = {"nconmax": data.naconmax // size, "njmax": data.njmax}
            self.batches[size] = Batch(self.model, data, self.recipe)
        return self.batches[size]

    def step(self, shape: list[int]) -> bytes:
        (worlds, steps) = shape
        state = self.recipe["state"]
        actions = self.recipe["actions"]
        *given, rows = self.shared.arrays(
            (worlds, state), (worlds,), (worlds, steps, 2, actions), (worlds, steps, state + 1)
        )
        while True:
            states, flags = self.batch(worlds).simulate(*given)
            has_blown_up = flags & Overflow.BADQACC > 0
            rows[..., :-1] = states
            rows[..., -1] = has_blown_up
            # Warp drops what does not fit, so the segment is taken again with more room.
            lacking = numpy.bitwise_or.reduce(flags[~(has_blown_up | numpy.isnan(given[2][..., 0, 0]))])
            keys = [key for key, kinds in [("nconmax", CONTACTS), ("njmax", CONSTRAINTS)] if lacking & kinds]
            if not keys:
                return b""
            if any(self.room[key] >= MAX_ROOM for key in keys):
                raise UnusableError(
                    f"a world has over {MAX_ROOM} contacts or constraints. Simplify the model"
                )
            self.room |= {key: 2 * self.room[key] for key in keys}
            self.batches.clear()

    def close(self) -> None:
        pass
