//! Which Python code a task, a learner or a reward may run. Runs and checkpoints store a task's name, and people share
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

/// Records that the user gave these `task.arguments` or `task.reset_options`. Their task may come from another layer of settings.
pub fn name_arguments(arguments: Vec<String>) {
    if std::env::var_os(STORED_SETTINGS).is_none() {
        lock(&ARGUMENTS_NOW).push(arguments);
    }
}

/// Returns whether the user has given this task these arguments. If they did so in this process, that is
/// kept for later ones.
pub fn approve_arguments(TaskConfig { name, arguments, reset_options, .. }: &TaskConfig) -> bool {
    approve(name, arguments) & approve(name, reset_options)
}

fn approve(name: &str, arguments: &Vec<String>) -> bool {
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

/// Whether the user has given this id in the working folder.
pub fn is_named_here(id: &str) -> bool {
    lock(&NAMED_NOW).iter().any(|named| named == id)
        || NAMED.get(&in_folder(id, &std::env::current_dir().unwrap_or_default())).is_some()
}

/// Returns the working folder if the user has given this id there, and otherwise the one where they last did.
pub fn folder_where_named(id: &str) -> Option<PathBuf> {
    match is_named_here(id) {
        true => Some(std::env::current_dir().unwrap_or_default()),
        false => NAMED.get(id.as_bytes()).map(PathBuf::from),
    }
}

/// Returns the folder to import and run the task's module in. `None` means that it needs none.
pub fn folder_for(id: &str, config: &TaskConfig) -> Result<Option<PathBuf>> {
    let folder = folder_where_named(id);
    // A stored name must not move a robot either.
    if !id.contains(':')
        && !id.starts_with("lerobot/")
        && config.arguments.is_empty()
        && config.reset_options.is_empty()
    {
        return Ok(folder);
    }
    let mut keywords = String::new();
    let mut setting = String::new();
    for (key, given) in [("arguments", &config.arguments), ("reset_options", &config.reset_options)] {
        if !given.is_empty() {
            keywords += &format!(" with {given:?}");
            setting += &format!(" task.{key}=LIST");
        }
    }
    folder.filter(|_| approve_arguments(config)).map(Some).with_context(|| {
        format!(
            "these stored settings would run the Python code {id:?}{keywords}, which you have not named. \
             If you trust it, name it once by `zpolicy config gym:ID{setting}`, filled in from that, in the folder that holds it"
        )
    })
}
