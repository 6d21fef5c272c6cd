"""Filters bindgen's output down to the constants and fields that sim/src/mujoco names.

MuJoCo's structs have hundreds of fields that nothing reads. Each run of them that shares a type
becomes one array, which keeps every other field at its offset.
"""

import re
import sys
from itertools import groupby
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[2] / "sim/src/mujoco"
CODE = "".join(path.read_text() for path in SOURCES.rglob("*.rs") if path.name != "bindings.rs")
USED = set(re.findall(r"\w+", CODE))


def unused_type(line: str) -> str | None:
    """Returns the type of a field that is not used. All pointers have one size, and so count as one type."""
    field = re.fullmatch(r"    pub (\w+): (.+),", line)
    if not field or field[1] in USED:
        return None
    return "*mut ::std::os::raw::c_void" if field[2].startswith("*") else field[2]


def main() -> None:
    # The library is loaded at run time, so a macro turns the declarations into a table of its functions.
    text = sys.stdin.read().replace('unsafe extern "C-unwind" {', "super::table::functions! {")
    text = re.sub(r"pub const (\w+):.*\n", lambda constant: constant[0] if constant[1] in USED else "", text)
    for number, (kind, run) in enumerate(groupby(text.splitlines(), unused_type)):
        lines = list(run)
        print(
            f"    _unused{number}: [{kind}; {len(lines)}]," if kind and len(lines) > 1 else "\n".join(lines)
        )


if __name__ == "__main__":
    main()
