"""Names the code that an environment runs, so that a later run can tell whether it has changed."""

import ast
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


def imported_beside(file: Path) -> list[Path]:
    """Returns the modules in its folder that it imports anywhere, since a step may load one later."""
    names = []
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module:
                names.append(node.module)
    paths = (file.with_name(name.partition(".")[0] + end) for name in names for end in ("", ".py"))
    return [path for path in paths if (path if path.suffix else path / "__init__.py").is_file()]


def software() -> dict[str, str]:
    """Returns the version of each installed package that is loaded, and a hash of each of the user's own."""
    found = {"python": platform.python_version()}
    own = []
    for name, module in sys.modules.copy().items():
        package = name.partition(".")[0]
        file = getattr(module, "__dict__", {}).get("__file__")
        is_plumbing = package.startswith(("_", "zpolicy_", "sitecustomize"))
        if not isinstance(file, str) or is_plumbing or package in sys.stdlib_module_names or package in found:
            continue
        if not INSTALLED.intersection(Path(file).parts) and Path(file).is_file():
            depth = name.count(".") + (Path(file).stem == "__init__")
            own += [path for path in [Path(file), *Path(file).parents][depth:][:1] if path.stem == package]
        elif name == package and (version := version_of(package)):
            found[package] = version
    while own:
        path = own.pop()
        if path.stem not in found and path.exists():
            files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
            contents = b"".join(file.read_bytes() for file in files if file.is_file())
            found[path.stem] = f"sha256:{hashlib.sha256(contents).hexdigest()[:16]}"
            own += imported_beside(path) if path.is_file() else []
    return found
