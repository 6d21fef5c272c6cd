//! Loads the embedded library, and turns its fatal errors into ordinary ones.

use std::ffi::CStr;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail, ensure};

use super::bindings::*;

pub const MUJOCO_VERSION: &str = env!("MUJOCO_VERSION");
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libmujoco"));

/// This must come before any call into MuJoCo.
pub fn load_once() -> Result<()> {
    static LOADED: LazyLock<Result<()>> = LazyLock::new(load);
    LOADED.as_ref().copied().map_err(|error| anyhow!("{error:#}"))
}

/// Tries several folders, since clusters often forbid running code from one of them.
fn load() -> Result<()> {
    let folders = [Some(std::env::temp_dir()), Some("/dev/shm".into()), std::env::home_dir()];
    let mut failures = Vec::new();
    for folder in folders.into_iter().flatten() {
        match load_through(&folder) {
            Ok(()) => return prepare(),
            Err(error) => failures.push(format!("{}: {error:#}", folder.display())),
        }
    }
    bail!(
        "cannot load MuJoCo ({}). Set TMPDIR to a writable folder that allows programs",
        failures.join("; ")
    )
}

/// The copy is private and is deleted once mapped, so no cache can go stale.
fn load_through(folder: &Path) -> Result<()> {
    let mut file = tempfile::Builder::new().prefix(".zpolicy-mujoco-").tempfile_in(folder)?;
    file.write_all(EMBEDDED)?;
    // SAFETY: the file is the library that the build checked, or that the user supplied as it.
    unsafe { link(file.into_temp_path().as_os_str()) }
}

fn prepare() -> Result<()> {
    // SAFETY: every MuJoCo returns a static C string here.
    let version = unsafe { CStr::from_ptr(mj_versionString()) }.to_string_lossy();
    ensure!(
        version == MUJOCO_VERSION,
        "this build holds MuJoCo {version} but needs {MUJOCO_VERSION}. Rebuild without ZPOLICY_MUJOCO"
    );
    // SAFETY: the handler is thread-safe and never calls back into MuJoCo.
    unsafe { mju_setLogHandler(Some(on_message)) };
    Ok(())
}

struct FatalError(String);

/// MuJoCo's own handler exits the process and writes a log file. It must not be returned to after
/// an error, so this one unwinds to [`guarded`]. Warnings are read from `mjData` instead.
unsafe extern "C-unwind" fn on_message(message: *const mjLogMessage) {
    // SAFETY: MuJoCo passes a valid message, whose subject is a C string.
    let message = unsafe { &*message };
    if message.level == mjLOG_ERROR as i32 {
        let subject = unsafe { CStr::from_ptr(message.subject.as_ptr()) };
        resume_unwind(Box::new(FatalError(subject.to_string_lossy().into_owned())));
    }
}

/// Runs MuJoCo calls that may raise a fatal error.
pub fn guarded<T>(calls: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(calls)).map_err(|payload| match payload.downcast::<FatalError>() {
        Ok(error) => anyhow!("MuJoCo failed: {}", error.0),
        Err(other) => resume_unwind(other),
    })
}
