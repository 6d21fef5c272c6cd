//! Shares compiled models. A run builds its task several times, and meshes are slow to compile.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::urdf;
use crate::mujoco::{Model, ModelFiles};

/// A task needs two entries at most: its model as written, and with its `fast` patch.
const CAPACITY: usize = 2;

#[derive(Clone)]
struct Compiled {
    patch: String,
    files: Arc<ModelFiles>,
    model: Arc<Model>,
    /// These were read from the disk. They differ from `files` if the model was converted.
    sources: Arc<ModelFiles>,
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
    let fits = |Compiled { patch, sources, .. }: &Compiled| {
        patch.is_empty() && sources.main == main_path && sources.contents.iter().all(is_same)
    };
    let make = || {
        if let Some(urdf::Converted { files, sources }) = urdf::convert(&main_path)? {
            let model = files.compile("")?;
            return Ok(Compiled {
                patch: String::new(),
                files: files.into(),
                model,
                sources: sources.into(),
            });
        }
        let (files, model) = ModelFiles::read(main)?;
        let files = Arc::new(files);
        Ok(Compiled { patch: String::new(), sources: files.clone(), files, model })
    };
    Ok(find_or(fits, make)?.files)
}

pub fn compile(files: &Arc<ModelFiles>, patch: &str) -> Result<Arc<Model>> {
    let make = || {
        let model = files.compile(patch)?;
        Ok(Compiled { patch: patch.to_owned(), files: files.clone(), model, sources: files.clone() })
    };
    Ok(find_or(|known| known.patch == patch && known.files == *files, make)?.model)
}
