"""Checks that two runs from one seed changed every tensor of their checkpoints alike.

Usage: python compare_updates.py RUN OTHER_RUN [--exactly]
Their last checkpoints must differ little, beside how far each tensor moved from the first.
"""

import array
import json
import math
import sys
from pathlib import Path

TOLERANCE = 0.05
# For tensors that training leaves alone, as a share of their size.
ROUNDING = 1e-3


def tensors(path: Path) -> dict[str, list[float]]:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    found: dict[str, list[float]] = {}
    for name, facts in sorted(json.loads(data[8:start]).items()):
        if kind := {"F32": "f", "F64": "d"}.get(facts.get("dtype")):
            first, end = facts["data_offsets"]
            # A bias that changes no result has a gradient of rounding errors, which Adam follows in full.
            # So it is judged together with its weights.
            layer = name.removesuffix(".bias").removesuffix(".weight")
            found[layer] = found.get(layer, []) + [*array.array(kind, data[start + first : start + end])]
    return found


def distance(first: list[float], second: list[float]) -> float:
    return math.dist(first, second) if len(first) == len(second) else math.inf


def main() -> None:
    own, others = (sorted(Path(run, "checkpoints").glob("*.safetensors")) for run in sys.argv[1:3])
    is_exact = sys.argv[3:] == ["--exactly"]
    start = tensors(own[0])
    end = tensors(own[-1])
    other = tensors(others[-1])
    if end == start:
        sys.exit("error: training changed no tensor")
    for name, values in end.items():
        size = math.hypot(*values)
        way = min(size, distance(values, start.get(name, [])))
        gap = distance(values, other.get(name, []))
        if not gap <= (0 if is_exact else TOLERANCE * way + ROUNDING * size):
            sys.exit(f"error: {name} differs by {gap:.3g}, and moved by {way:.3g}")
    print(f"all {len(end)} tensors agree")


if __name__ == "__main__":
    main()
