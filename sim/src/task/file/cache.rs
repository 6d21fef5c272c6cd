//! Shares a model's files, and so what was compiled from them, among the tasks that a run builds.

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::urdf;
use crate::mujoco::ModelFiles;
use crate::threads::lock;

const CAPACITY: usize = 2;

/// Holds the files as they were read, and then as they are compiled. Those differ if the model was converted.
type Entry = [Arc<ModelFiles>; 2];

/// The newest entry comes first.
static RECENT: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

fn find_or(fits: impl Fn(&Entry) -> bool, make: impl FnOnce() -> Result<Entry>) -> Result<Arc<ModelFiles>> {
    let mut recent = lock(&RECENT);
    let found = recent.iter().position(fits).map_or_else(make, |index| Ok(recent.remove(index)))?;
    recent.insert(0, found);
    recent.truncate(CAPACITY);
    Ok(recent[0][1].clone())
}

/// Compiles a model from the disk, unless every one of its files still has the bytes last compiled.
pub fn read(main: &Path) -> Result<Arc<ModelFiles>> {
    let main = ModelFiles::resolve(main)?;
    let is_same = |(path, bytes): (&String, &Vec<u8>)| std::fs::read(path).is_ok_and(|now| now == *bytes);
    let make = || match urdf::convert(&main)? {
        Some(converted) => Ok(converted.map(Arc::new)),
        None => Ok(unconverted(ModelFiles::read(main.as_ref())?.into())),
    };
    let files = find_or(|[sources, _]| sources.main == main && sources.contents.iter().all(is_same), make)?;
    files.compile("")?;
    Ok(files)
}

/// Returns the same files, as they are already known if they are.
pub fn shared(files: Arc<ModelFiles>) -> Result<Arc<ModelFiles>> {
    find_or(
        |[_, known]| known.main == files.main && known.contents == files.contents,
        || Ok(unconverted(files.clone())),
    )
}

fn unconverted(files: Arc<ModelFiles>) -> Entry {
    [files.clone(), files]
}
