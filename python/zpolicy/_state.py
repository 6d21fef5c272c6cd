"""Saves an object's attributes as arrays and JSON. Unlike a pickle, loading them runs no code of theirs."""

import dataclasses
import io
import json
import sys
from collections import deque
from collections.abc import Mapping, MutableMapping
from typing import Any

import numpy as np

from ._arrays import Setup
from ._native import Error

COLLECTIONS: dict[str, type] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "deque": deque,
}
# A function or a `Setup` is made anew, and stays as it is.
KEPT = ["kept", None]


def save(owner: Any) -> bytes:
    packer = Packer()
    own = packer.pack(owner.state_dict(), "state_dict()") if hasattr(owner, "state_dict") else None
    attributes = {name: packer.pack(value, name) for name, value in _public(owner).items()}
    layout = json.dumps([own, attributes, len(packer.arrays)]).encode()
    file = io.BytesIO()
    for array in [np.frombuffer(layout, np.uint8), *packer.arrays]:
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def load(owner: Any, saved: bytes) -> None:
    file = io.BytesIO(saved)
    own, attributes, count = json.loads(np.load(file, allow_pickle=False).tobytes())
    unpacker = Unpacker([np.load(file, allow_pickle=False) for _ in range(count)])
    if hasattr(owner, "load_state_dict"):
        owner.load_state_dict(unpacker.unpack(own, None))
    for name, packed in attributes.items():
        # A stored name must not replace a method.
        if not name.startswith("_") and not callable(getattr(type(owner), name, None)):
            setattr(owner, name, unpacker.unpack(packed, getattr(owner, name, None)))


def _public(owner: Any) -> dict[str, Any]:
    return {name: value for name, value in getattr(owner, "__dict__", {}).items() if not name.startswith("_")}


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_of_jax(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


class Packer:
    """Turns a value into itself if JSON has it, and otherwise into a kind and its contents."""

    def __init__(self) -> None:
        self.arrays: list[Any] = []

    def add(self, kind: str, array: Any, *more: str) -> list[Any]:
        self.arrays.append(array)
        return [kind, [len(self.arrays) - 1, *more]]

    def pack(self, value: Any, place: str) -> Any:
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return self.add("array" if isinstance(value, np.ndarray) else "scalar", np.asarray(value))
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, bytes):
            return self.add("bytes", np.frombuffer(value, np.uint8))
        if is_tensor(value):
            kind = str(value.dtype).removeprefix("torch.")
            # NumPy lacks this one, which fits in 32 bits exactly.
            widened = value.float() if kind == "bfloat16" else value
            return self.add("tensor", widened.numpy(force=True), kind)
        if _is_of_jax(value):
            jax = sys.modules["jax"]
            if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
                return self.add(
                    "key", np.asarray(jax.random.key_data(value)), str(jax.random.key_impl(value))
                )
            widened = value.astype("float32") if value.dtype == "bfloat16" else value
            return self.add("jax", np.asarray(widened), str(value.dtype))
        if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
            return ["object", self.pack(value.state_dict(), place)]
        if isinstance(value, np.random.Generator):
            return ["generator", self.pack(value.bit_generator.state, place)]
        if isinstance(value, Mapping):
            pairs = [
                [self.pack(key, place), self.pack(own, f"{place}[{key!r}]")] for key, own in value.items()
            ]
            return ["dict", pairs]
        for kind, collection in COLLECTIONS.items():
            if isinstance(value, collection):
                items: Any = value
                return [kind, [self.pack(own, f"{place}[{index}]") for index, own in enumerate(items)]]
        if isinstance(value, Setup):
            return KEPT
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = [field.name for field in dataclasses.fields(value) if field.init]
            return ["fields", {name: self.pack(getattr(value, name), f"{place}.{name}") for name in names}]
        if callable(value) or type(value).__name__ in ("device", "dtype"):
            return KEPT
        raise Error(
            f"a checkpoint cannot hold self.{place}, which is a {type(value).__name__}. Give that "
            "state_dict and load_state_dict, or leave the attribute out by starting its name with _"
        )


@dataclasses.dataclass
class Unpacker:
    """Fills the `present` value in place where others may refer to it, and takes its type for a container."""

    arrays: list[Any]

    def unpack(self, packed: Any, present: Any) -> Any:
        if not isinstance(packed, list):
            return packed
        kind, contents = packed
        match kind:
            case "kept":
                return present
            case "object":
                self.needed(present).load_state_dict(self.unpack(contents, None))
                return present
            case "generator":
                generator = np.random.default_rng() if present is None else present
                generator.bit_generator.state = self.unpack(contents, None)
                return generator
            case "fields":
                fields = {
                    name: self.unpack(own, getattr(present, name, None)) for name, own in contents.items()
                }
                return dataclasses.replace(self.needed(present), **fields)
            case "dict":
                return self.mapping(contents, present)
            case _ if kind in COLLECTIONS:
                return self.collection(COLLECTIONS[kind], contents, present)
        return self.array(kind, self.arrays[contents[0]], contents[1:], present)

    @staticmethod
    def needed(present: Any) -> Any:
        if present is None:
            raise Error(
                "the checkpoint has a network or an optimiser that is not there. Make each in __init__"
            )
        return present

    def mapping(self, pairs: list[Any], present: Any) -> Any:
        known = present if isinstance(present, Mapping) else {}
        keyed = ((self.unpack(key, None), own) for key, own in pairs)
        found = {key: self.unpack(own, known.get(key)) for key, own in keyed}
        if not isinstance(known, MutableMapping):
            return type(present)(found)
        known.clear()
        # A `Counter` would add to its counts in `update`.
        for key, value in found.items():
            known[key] = value
        return known

    def collection(self, kind: type, contents: list[Any], present: Any) -> Any:
        known = list(present) if isinstance(present, list | tuple) else []
        known += [None] * len(contents)
        items = [self.unpack(own, earlier) for own, earlier in zip(contents, known, strict=False)]
        if kind is tuple and hasattr(present, "_fields"):
            return type(present)(*items)
        return deque(items, getattr(present, "maxlen", None)) if kind is deque else kind(items)

    @staticmethod
    def array(kind: str, array: Any, more: list[str], present: Any) -> Any:
        match kind:
            case "scalar":
                return array[()]
            case "bytes":
                return array.tobytes()
            case "key":
                return sys.modules["jax"].random.wrap_key_data(array, impl=more[0])
            case "jax":
                return sys.modules["jax"].numpy.asarray(array, more[0])
            case "tensor":
                torch = sys.modules["torch"]
                tensor = torch.from_numpy(array).to(getattr(torch, more[0]))
                if not is_tensor(present):
                    return tensor
                present.data = tensor.to(present.device)
                return present
        return array
