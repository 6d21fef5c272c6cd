//! Shares compiled models. A run builds its task several times, and meshes are slow to compile.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use crate::mujoco::{Model, ModelFiles};

/// A task needs two entries at most: its model as written, and with its `fast` patch.
const CAPACITY: usize = 2;

#[derive(Clone)]
struct Compiled {
    patch: String,
    files: Arc<ModelFiles>,
    model: Arc<Model>,
}

/// The newest entry comes first.
static RECENT: Mutex<Vec<Compiled>> = Mutex::new(Vec::new());

fn find_or(fits: impl Fn(&Compiled) -> bool, make: impl FnOnce() -> Result<Compiled>) -> Result<Compiled> {
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    let found = recent.iter().position(fits).map_or_else(make, |index| Ok(recent.remove(index)))?;
    recent.insert(0, found.clone());
    recent.truncate(CAPACITY);
    Ok(found)
}

/// Compiles a model from the disk, unless every one of its files still has the bytes last compiled.
pub fn read(main: &Path) -> Result<Arc<ModelFiles>> {
    let main_path = ModelFiles::resolve(main)?;
    let is_same = |(path, bytes): (&String, &Vec<u8>)| std::fs::read(path).is_ok_and(|now| now == *bytes);
    let fits = |Compiled { patch, files, .. }: &Compiled| {
        patch.is_empty() && files.main == main_path && files.contents.iter().all(is_same)
    };
    let make = || {
        let (files, model) = ModelFiles::read(main)?;
        Ok(Compiled { patch: String::new(), files: Arc::new(files), model })
    };
    Ok(find_or(fits, make)?.files)
}

pub fn compile(files: &Arc<ModelFiles>, patch: &str) -> Result<Arc<Model>> {
    let make =
        || Ok(Compiled { patch: patch.to_owned(), files: files.clone(), model: files.compile(patch)? });
    Ok(find_or(|known| known.patch == patch && known.files == *files, make)?.model)
}
