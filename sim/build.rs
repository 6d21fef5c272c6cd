//! Fetches MuJoCo's C library from its makers' wheel and leaves it in `OUT_DIR`, to be embedded.

#[path = "src/package/wheel.rs"]
mod wheel;

use std::io::{Cursor, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, bail};

const VERSION: &str = "3.17.0";
const LOCAL_COPY: &str = "ZPOLICY_MUJOCO";

/// Each row has an operating system, a processor, pip's platform tag and the CPython 3.11 wheel's SHA-256.
const WHEELS: [[&str; 4]; 3] = [
    [
        "linux",
        "x86_64",
        "manylinux_2_28_x86_64",
        "d66928d86a2d1b601bbaa4dc11db50214d17d5301bb8afd84721313b67ff0874",
    ],
    [
        "linux",
        "aarch64",
        "manylinux_2_28_aarch64",
        "91a70ed9979c383ff1f5c03f25cc2e1280a8254c1a8e558d5dd7f4184f01efc9",
    ],
    [
        "macos",
        "aarch64",
        "macosx_11_0_arm64",
        "6c324addca24a24a7b0beff2ec49300e9d4481fd8ccd611514ba7ea8e4a5e870",
    ],
];

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed={LOCAL_COPY}");
    println!("cargo::rustc-env=MUJOCO_VERSION={VERSION}");
    let Err(error) = provide_library() else { return ExitCode::SUCCESS };
    eprintln!(
        "zpolicy could not get MuJoCo {VERSION}: {error:#}\n\n\
         To supply it by hand, run this on a like machine that has a network:\n    \
         python3 -m pip download --no-deps mujoco=={VERSION}\n\
         Then build with {LOCAL_COPY} set to the full path of that wheel, or of a libmujoco {VERSION}."
    );
    ExitCode::FAILURE
}

fn provide_library() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let bytes = match env::var_os(LOCAL_COPY).filter(|path| !path.is_empty()) {
        Some(path) => {
            println!("cargo::rerun-if-changed={}", path.display());
            fs::read(&path).with_context(|| format!("cannot read {LOCAL_COPY}={}", path.display()))?
        }
        None => download_wheel()?,
    };
    let library = if bytes.starts_with(b"PK") { library_in_wheel(bytes)? } else { bytes };
    Ok(fs::write(out.join("libmujoco"), library)?)
}

fn download_wheel() -> Result<Vec<u8>> {
    let os = env::var("CARGO_CFG_TARGET_OS")?;
    let arch = env::var("CARGO_CFG_TARGET_ARCH")?;
    let Some([.., platform, sha256]) = WHEELS.iter().find(|wheel| wheel[0] == os && wheel[1] == arch) else {
        bail!("no wheel is known for {os} on {arch}");
    };
    wheel::download(&["--platform", platform, &format!("mujoco=={VERSION}")], sha256)
}

fn library_in_wheel(wheel: Vec<u8>) -> Result<Vec<u8>> {
    let mut archive = zip::ZipArchive::new(Cursor::new(wheel)).context("the wheel is damaged")?;
    for name in [format!("mujoco/libmujoco.so.{VERSION}"), format!("mujoco/libmujoco.{VERSION}.dylib")] {
        if let Ok(mut file) = archive.by_name(&name) {
            let mut library = Vec::new();
            file.read_to_end(&mut library).context("the wheel is damaged")?;
            return Ok(library);
        }
    }
    bail!("the wheel holds no libmujoco {VERSION}")
}
