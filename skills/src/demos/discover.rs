//! Finds the files of a data set, and reads them side by side.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use walkdir::WalkDir;
use zpolicy_files::{natural_order, without_folder};

use super::choose::listed;
use super::intake::{Intake, Keep, Wanted};
use super::summary::Origin;
use super::{DemosConfig, formats, is_builtin};

/// Files read before their results are joined, which bounds the work that an error wastes.
const FILES_AT_ONCE: usize = 128;
const MAX_DEPTH: usize = 16;
/// A folder's data set is its files of the first of these kinds that it has.
const ENDINGS: [&str; 5] = ["hdf5 h5 hdf", "parquet", "npz npy", "bag mcap db3", "csv tsv txt dat rec log "];
const NOT_DATA: [&str; 6] = ["readme", "license", "licence", "notes", "changelog", "requirements"];

pub fn gather<'a>(
    paths: &[PathBuf],
    config: &'a DemosConfig,
    keep: Keep,
    wanted: Option<&'a Wanted>,
) -> Result<Intake<'a>> {
    let cannot_read = |paths: &[PathBuf]| {
        let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        format!("cannot read the demonstrations in {}", names.join(", "))
    };
    let mut all = Intake::new(config, keep, wanted);
    for path in paths {
        let mut add = || {
            let found = read_path(path, Intake::new(config, keep, wanted))?;
            if paths.len() > 1 {
                return all.absorb(found, without_folder(&path.to_string_lossy()));
            }
            all = found;
            Ok(())
        };
        add().with_context(|| cannot_read(std::slice::from_ref(path)))?;
    }
    all.finish().with_context(|| cannot_read(paths))?;
    Ok(all)
}

fn read_path<'a>(path: &Path, mut intake: Intake<'a>) -> Result<Intake<'a>> {
    if path.is_dir() && !formats::is_zarr(path) {
        read_folder(path, &mut intake)?;
    } else {
        ensure!(is_builtin(path) || path.exists(), "there is no such file or folder. Check the path");
        formats::read(path, &mut intake)?;
    }
    let episodes = intake.batch.rows.len();
    if let Some(promised) = intake.promised_episodes.take().filter(|&promised| promised > episodes) {
        intake.warn(format!("its metadata lists {promised} episodes, and {episodes} were found"));
    }
    for episode in intake.batch.episodes.iter_mut().filter(|episode| episode.name.is_empty()) {
        episode.name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    }
    if intake.sources.is_empty() {
        intake.sources.push(Origin {
            path: path.display().to_string(),
            format: intake.format.into(),
            episodes,
        });
    }
    Ok(intake)
}

fn read_folder(folder: &Path, intake: &mut Intake) -> Result<()> {
    let name = |file: &Path| file.strip_prefix(folder).unwrap_or(file).display().to_string();
    let (files, others) = data_files(folder)?;
    if !others.is_empty() {
        intake.warn(format!(
            "files of other kinds are left out: {}",
            listed(others.iter().map(|file| name(file)))
        ));
    }
    if let [file] = &files[..] {
        return formats::read(file, intake).with_context(|| name(file));
    }
    let (config, keep, wanted, mut skipped) = (intake.config, intake.keep, intake.wanted, Vec::new());
    for files in files.chunks(FILES_AT_ONCE) {
        let read = |file: &PathBuf| {
            let mut part = Intake::new(config, keep, wanted);
            formats::read(file, &mut part).map(|()| part)
        };
        for (file, part) in files.iter().zip(files.par_iter().map(read).collect::<Vec<_>>()) {
            match part.and_then(|part| intake.absorb(part, &name(file))).with_context(|| name(file)) {
                Err(error) if config.skip_bad => skipped.push(error),
                outcome => outcome?,
            }
        }
    }
    if skipped.len() == files.len() {
        return Err(skipped.swap_remove(0));
    }
    if !skipped.is_empty() {
        intake.warn(format!("{} of {} files cannot be read, and are left out", skipped.len(), files.len()));
    }
    skipped.iter().take(10).for_each(|error| intake.warn(format!("left out {error:#}")));
    Ok(())
}

/// The files to read, in natural order, and those that might have been data too.
fn data_files(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let mut found = Vec::new();
    let mut walk = WalkDir::new(folder).follow_links(true).max_depth(MAX_DEPTH).into_iter();
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Err(error) if error.loop_ancestor().is_some() => continue,
            entry => entry.context("check the folder's links and permissions")?,
        };
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
        let is_hidden = entry.depth() > 0 && (name.starts_with(['.', '~']) || name == "__macosx");
        if entry.file_type().is_dir() {
            // robosuite's and MIME's folders hold one file that leads to the rest.
            let own = ["demo.hdf5", formats::MIME_JOINTS]
                .iter()
                .map(|own| path.join(own))
                .find(|own| own.is_file());
            let is_beside_lerobots_data =
                entry.depth() > 0 && name != "data" && path.with_file_name(formats::LEROBOT_INFO).is_file();
            if is_hidden || is_beside_lerobots_data {
                walk.skip_current_dir();
            } else if let Some(own) = own.or_else(|| formats::is_zarr(path).then(|| path.to_owned())) {
                found.push((0, own));
                walk.skip_current_dir();
            }
        } else if !is_hidden && !NOT_DATA.iter().any(|start| name.starts_with(start)) {
            let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
            let kind = ENDINGS.iter().position(|endings| endings.split(' ').any(|known| known == ending));
            let kind = kind.or(name.ends_with(".zarr.zip").then_some(0));
            found.extend(kind.map(|kind| (kind, entry.into_path())));
        }
    }
    found.sort_by(|a, b| natural_order(&a.1.to_string_lossy(), &b.1.to_string_lossy()));
    let best = found.iter().map(|(kind, _)| *kind).min().context(
        "it holds no HDF5, Zarr, Parquet, NumPy, ROS or text files of demonstrations. Give the file itself, whatever its name",
    )?;
    let (files, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|(kind, _)| *kind == best);
    let paths = |found: Vec<(usize, PathBuf)>| found.into_iter().map(|(_, path)| path).collect();
    Ok((paths(files), paths(others)))
}
