//! One file for each command, and the arguments that several share.

mod actor;
mod bench;
mod benchmark;
mod compare;
mod config;
mod demos;
mod eval;
mod export;
mod machine;
mod map;
mod multiply;
mod play;
mod plot;
mod population;
pub mod program;
mod record;
mod replay;
mod report;
mod serve;
mod skills;
mod sweep;
mod task;
mod train;

use std::path::Path;

/// A word with an `=` is a setting, unless a file has that name.
fn paths_and_settings(words: Vec<String>) -> (Vec<String>, Vec<String>) {
    words.into_iter().partition(|word| !word.contains('=') || Path::new(word).exists())
}
