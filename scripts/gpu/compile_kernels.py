"""Compiles the CUDA kernels for sm_90 with NVRTC, and checks that each one that Rust launches is there."""

import argparse
import ctypes
import re
from pathlib import Path

KERNELS = Path(__file__).resolve().parents[2] / "kernels"
ARCHITECTURE = "sm_90"


def launched_kernels() -> set[str]:
    """Returns the names that the `kernel!` macro is given, and those that are launched by name."""
    source = "\n".join(path.read_text() for path in (KERNELS / "src").rglob("*.rs"))
    source = re.sub(r"//.*", "", source)
    names = re.findall(r"\bkernel!\s*[{(\[]\s*(?:pub\(\w+\)\s+)?fn\s+(\w+)", source)
    if not names or len(set(names)) != len(re.findall(r"\bkernel!", source)):
        raise SystemExit("each use of kernel! must begin with `fn NAME`, and no two may share a name")
    return set(names) | set(re.findall(r'(?:launch|function|on_gpu)\([^"\n]*"(\w+)"', source))


def cuda_source() -> bytes:
    """Joins the files that Rust includes, in its order."""
    names = re.findall(r"cuda/\w+\.cu(?=\")", (KERNELS / "src/gpu/mod.rs").read_text())
    return b"".join((KERNELS / name).read_bytes() for name in names)


class Program:
    """Holds the source in NVRTC."""

    def __init__(self, libraries: Path, text: bytes) -> None:
        # NVRTC opens its built-ins by name, which finds them only if they are loaded already.
        ctypes.CDLL(str(libraries / "libnvrtc-builtins.so.13.0"))
        self.nvrtc = ctypes.CDLL(str(libraries / "libnvrtc.so.13"))
        self.handle = ctypes.c_void_p()
        if self.nvrtc.nvrtcCreateProgram(ctypes.byref(self.handle), text, b"kernels.cu", 0, None, None):
            raise SystemExit("NVRTC cannot take the source")

    def compile(self) -> str:
        """Returns the PTX. A real architecture makes NVRTC assemble it too. A warning counts as an error."""
        options = (ctypes.c_char_p * 1)(f"--gpu-architecture={ARCHITECTURE}".encode())
        status = self.nvrtc.nvrtcCompileProgram(self.handle, len(options), options)
        log = self.read("ProgramLog").strip()
        if status or log:
            raise SystemExit(f"NVRTC does not compile the kernels cleanly (status {status}):\n{log}")
        return self.read("PTX")

    def read(self, part: str) -> str:
        size = ctypes.c_size_t()
        status = self.nvrtc[f"nvrtcGet{part}Size"](self.handle, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        if status or self.nvrtc[f"nvrtcGet{part}"](self.handle, text):
            raise SystemExit(f"NVRTC cannot give its {part}")
        return text.value.decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", type=Path, help="the folder that holds NVRTC 13.0")
    ptx = Program(parser.parse_args().libraries, cuda_source()).compile()
    compiled = set(re.findall(r"\.entry\s+(\w+)", ptx))
    launched = launched_kernels()
    if missing := launched - compiled:
        raise SystemExit(f"Rust launches kernels that the PTX lacks: {', '.join(sorted(missing))}")
    if unused := compiled - launched:
        raise SystemExit(f"the PTX has kernels that Rust never launches: {', '.join(sorted(unused))}")
    print(f"NVRTC compiled all {len(launched)} kernels for {ARCHITECTURE}")


if __name__ == "__main__":
    main()
