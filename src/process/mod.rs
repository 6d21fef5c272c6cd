//! This process's dealings with the outside: its console, its signals and how it was started.

pub mod console;
pub mod signals;

use std::ffi::OsString;
use std::sync::OnceLock;

/// The exit status of a sweep's or a population's run that diverged.
pub const DIVERGED: u8 = 3;

/// A command that starts this same program, and the arguments that it was given.
static STARTED: OnceLock<[Vec<OsString>; 2]> = OnceLock::new();

pub fn remember_start(launcher: Vec<OsString>, words: Vec<OsString>) {
    STARTED.get_or_init(|| [launcher, words]);
}

pub fn launcher() -> Vec<OsString> {
    STARTED.get().map_or(vec!["zpolicy".into()], |[launcher, _]| launcher.clone())
}

pub fn command_line() -> Vec<String> {
    let words = STARTED.get().into_iter().flat_map(|[_, words]| words);
    ["zpolicy".into()].into_iter().chain(words.map(|word| word.to_string_lossy().into_owned())).collect()
}
