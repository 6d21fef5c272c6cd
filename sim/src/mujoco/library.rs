//! Loads the embedded library, and turns its fatal errors into ordinary ones.

use std::ffi::CStr;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, anyhow, bail, ensure};

use super::MUJOCO_VERSION;
use super::bindings::{Mujoco, mjLOG_ERROR, mjLogMessage};

static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libmujoco"));

/// Turns bindgen's declarations into `Mujoco`, which has a method for each function of a loaded library.
macro_rules! functions {
    ($(pub fn $name:ident($($argument:ident: $kind:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        pub struct Mujoco {
            $($name: unsafe extern "C-unwind" fn($($kind),*) $(-> $result)?,)*
            _library: libloading::Library,
        }

        impl Mujoco {
            pub unsafe fn new(path: &std::ffi::OsStr) -> Result<Self, libloading::Error> {
                let library = libloading::Library::new(path)?;
                Ok(Self { $($name: *library.get(stringify!($name))?,)* _library: library })
            }

            $(pub unsafe fn $name(&self, $($argument: $kind),*) $(-> $result)? {
                (self.$name)($($argument),*)
            })*
        }
    };
}
pub(super) use functions;

pub fn library() -> Result<&'static Mujoco> {
    static LOADED: OnceLock<Result<Mujoco>> = OnceLock::new();
    LOADED.get_or_init(load).as_ref().map_err(|error| anyhow!("{error:#}"))
}

/// Tries several folders, since clusters often forbid running code from one of them.
fn load() -> Result<Mujoco> {
    let folders = [Some(std::env::temp_dir()), Some(PathBuf::from("/dev/shm")), std::env::home_dir()];
    let mut failures = Vec::new();
    for folder in folders.into_iter().flatten() {
        match load_through(&folder) {
            Ok(mujoco) => return prepare(mujoco),
            Err(error) => failures.push(format!("{}: {error:#}", folder.display())),
        }
    }
    bail!(
        "cannot load MuJoCo ({}). Set TMPDIR to a writable folder that allows programs",
        failures.join("; ")
    )
}

/// The copy is private and is deleted once mapped, so no cache can go stale.
fn load_through(folder: &Path) -> Result<Mujoco> {
    let mut file = tempfile::Builder::new().prefix(".zpolicy-mujoco-").tempfile_in(folder)?;
    file.write_all(EMBEDDED)?;
    let path = file.into_temp_path();
    // SAFETY: the file is the library that the build checked, or that the user supplied as it.
    Ok(unsafe { Mujoco::new(path.as_os_str()) }?)
}

fn prepare(mujoco: Mujoco) -> Result<Mujoco> {
    // SAFETY: every MuJoCo returns a static C string here.
    let version = unsafe { CStr::from_ptr(mujoco.mj_versionString()) }.to_string_lossy();
    ensure!(
        version == MUJOCO_VERSION,
        "this build holds MuJoCo {version} but needs {MUJOCO_VERSION}. Rebuild without ZPOLICY_MUJOCO"
    );
    // SAFETY: the handler is thread-safe and never calls back into MuJoCo.
    unsafe { mujoco.mju_setLogHandler(Some(on_message)) };
    Ok(mujoco)
}

struct FatalError(String);

/// MuJoCo's own handler exits the process and writes a log file. It must not be returned to after
/// an error, so this one unwinds to [`guarded`]. Warnings are read from `mjData` instead.
unsafe extern "C-unwind" fn on_message(message: *const mjLogMessage) {
    // SAFETY: MuJoCo passes a valid message, whose subject is a C string.
    let (level, subject) = unsafe { ((*message).level, CStr::from_ptr((*message).subject.as_ptr())) };
    if level == mjLOG_ERROR as i32 {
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
