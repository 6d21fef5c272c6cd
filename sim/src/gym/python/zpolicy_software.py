"""Names the code that an environment runs, so that a later run can tell whether it has changed."""

import contextlib
import hashlib
import importlib.metadata
import platform
import sys
from pathlib import Path

INSTALLED = {"site-packages", "dist-packages"}


def version_of(package: str) -> str | None:
    declared = getattr(sys.modules.get(package), "__dict__", {}).get("__version__")
    if isinstance(declared, str):
        return declared
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return None


def software() -> dict[str, str]:
    """Returns the version of each installed package that is loaded, and a hash of each of the user's own."""
    found = {"python": platform.python_version()}
    files: dict[str, list[Path]] = {}
    for name, module in sorted(sys.modules.copy().items()):
        package, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        is_ours = package.startswith(("_", "zpolicy_")) or package in {
            *sys.stdlib_module_names,
            "sitecustomize",
        }
        if isinstance(file, str) and not is_ours:
            files.setdefault(package, []).append(Path(file))
    for package, own in files.items():
        if not INSTALLED.intersection(own[0].parts):
            contents = b"".join(file.read_bytes() for file in own if file.is_file())
            found[package] = f"sha256:{hashlib.sha256(contents).hexdigest()[:16]}"
        elif version := version_of(package):
            found[package] = version
    return found
