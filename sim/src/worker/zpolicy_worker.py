"""What the modules that a worker runs have in common."""

import importlib
import os
import sys
from typing import Any

import numpy
from numpy.typing import NDArray


class UnusableError(Exception):
    """Reports a fault in the setup, for which a traceback would add nothing."""


class SharedFile:
    """Maps the file that `shared.rs` writes, which only ever grows."""

    def __init__(self, path: str) -> None:
        self.file = os.open(path, os.O_RDWR)
        self.mapped = numpy.zeros(0, numpy.uint8)
        # With no name, it cannot outlive a program that is killed.
        os.unlink(path)

    def bytes(self) -> NDArray[numpy.uint8]:
        if os.fstat(self.file).st_size != len(self.mapped):
            with open(self.file, "r+b", closefd=False) as file:
                self.mapped = numpy.asarray(numpy.memmap(file, numpy.uint8, "r+"))
        return self.mapped

    def arrays(self, *shapes: tuple[int, ...]) -> list[NDArray[Any]]:
        """Returns arrays of floats that lie end to end from the start."""
        ends = numpy.cumsum([4 * numpy.prod(shape) for shape in shapes])
        parts = numpy.split(self.bytes(), ends)
        return [part.view("<f4").reshape(shape) for part, shape in zip(parts, shapes, strict=False)]


def imported(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise UnusableError(
            f"{sys.executable} finds no module {error.name}. Run in the folder that holds it, "
            "install it there, or set ZPOLICY_PYTHON to a Python that has it"
        ) from None
