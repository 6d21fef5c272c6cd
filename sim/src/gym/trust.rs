//! Which Python code a task may run. Runs and checkpoints store a task's name, and people share
//! them, so a name that imports a module or passes it keywords counts only once this user has given it.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use zpolicy_files::StateStore;

use crate::config::TaskConfig;
use crate::threads::lock;

/// This variable marks a process whose command line comes from stored settings, and not from the user.
pub const STORED_SETTINGS: &str = "ZPOLICY_STORED_SETTINGS";

/// An id gives the folder in which it was last named, and an id with a folder gives that folder.
const NAMED: StateStore = StateStore("named-tasks");
/// This process's own record serves a user whose state folder cannot be written.
static NAMED_NOW: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// Holds each id together with the arguments that the user gave it.
const CALLS: StateStore = StateStore("named-arguments");
static ARGUMENTS_NOW: Mutex<Vec<Vec<String>>> = Mutex::new(Vec::new());

fn in_folder(id: &str, folder: &Path) -> Vec<u8> {
    [id.as_bytes(), folder.as_os_str().as_encoded_bytes()].join(&0)
}

/// Records that the user gave this id in the working folder.
pub fn trust_id(id: &str) {
    if std::env::var_os(STORED_SETTINGS).is_some() {
        return;
    }
    lock(&NAMED_NOW).push(id.to_owned());
    if let Ok(folder) = std::env::current_dir() {
        for key in [id.as_bytes(), &in_folder(id, &folder)] {
            NAMED.set(key, &folder.to_string_lossy());
        }
    }
}

/// Records that the user gave these `task.arguments`. Their task may come from another layer of settings.
pub fn name_arguments(arguments: Vec<String>) {
    if std::env::var_os(STORED_SETTINGS).is_none() {
        lock(&ARGUMENTS_NOW).push(arguments);
    }
}

/// Returns whether the user has given this task these arguments. If they did so in this process, that is
/// kept for later ones.
pub fn approve_arguments(TaskConfig { name, arguments, .. }: &TaskConfig) -> bool {
    if arguments.is_empty() {
        return true;
    }
    let call = serde_json::json!([name, arguments]).to_string();
    let is_named = lock(&ARGUMENTS_NOW).contains(arguments);
    if is_named {
        CALLS.set(call.as_bytes(), "");
    }
    is_named || CALLS.get(call.as_bytes()).is_some()
}

/// Returns the folder to import and run the task's module in: the working one if the user has named it there,
/// and otherwise the one where they last did. `None` means that it needs none.
pub fn folder_for(id: &str, config: &TaskConfig) -> Result<Option<PathBuf>> {
    let here = std::env::current_dir().unwrap_or_default();
    let now = lock(&NAMED_NOW).iter().any(|named| named == id).then(|| here.clone());
    let earlier = || NAMED.get(&in_folder(id, &here)).or_else(|| NAMED.get(id.as_bytes())).map(PathBuf::from);
    let folder = now.or_else(earlier);
    // A stored name must not move a robot either.
    if !id.contains(':') && !id.starts_with("lerobot/") && config.arguments.is_empty() {
        return Ok(folder);
    }
    let (keywords, setting) = match &config.arguments[..] {
        [] => (String::new(), ""),
        given => (format!(" with {given:?}"), " task.arguments=LIST"),
    };
    folder.filter(|_| approve_arguments(config)).map(Some).with_context(|| {
        format!(
            "these stored settings would run the Python code {id:?}{keywords}, which you have not named. \
             If you trust it, name it once by `zpolicy config gym:ID{setting}`, filled in from that, in the folder that holds it"
        )
    })
}
