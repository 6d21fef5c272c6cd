//! Finds the files of a data set, and reads them side by side.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use walkdir::WalkDir;
use zpolicy_files::{natural_order, without_folder};

use super::summary::Origin;
use super::{Intake, Summary, Wanted, formats, is_builtin};

/// Files read before their results are joined, which bounds the work that an error wastes.
const FILES_AT_ONCE: usize = 128;
const MAX_DEPTH: usize = 16;
/// A folder's data set is its files of the first of these kinds that it has.
const ENDINGS: [&str; 5] = ["hdf5 h5 hdf", "parquet", "npz npy", "bag mcap db3", "csv tsv txt dat rec log "];
const ROS: usize = 3;
const TEXT: usize = 4;
/// Files with two endings, and the kind of each.
const PACKED: [(&str, usize); 3] = [(".zarr.zip", 0), (".db3.zstd", ROS), (".mcap.zstd", ROS)];
const NO_ROWS: &str = "it is a LeRobot data set whose `data` folder is missing or holds no Parquet file. Download \
    that folder too";
const NOT_DATA: [&str; 6] = ["readme", "license", "licence", "notes", "changelog", "requirements"];

/// Tells whether a file has the ending of a data set. Plain text may as well be settings.
pub fn is_named_as_data(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let mut endings =
        ENDINGS.iter().flat_map(|kind| kind.split_whitespace()).filter(|&ending| ending != "txt");
    endings.any(|ending| name.ends_with(&format!(".{ending}")))
        || PACKED.iter().any(|(ending, _)| name.ends_with(ending))
}

/// Reads every path into the empty `all`.
pub fn gather(paths: &[PathBuf], mut all: Intake) -> Result<Summary> {
    let cannot_read = |paths: &[PathBuf]| {
        format!("cannot read the demonstrations in {}", paths.iter().map(|path| path.display()).join(", "))
    };
    if let [path] = paths {
        return read_path(path, all).and_then(Intake::finish).with_context(|| cannot_read(paths));
    }
    for path in paths {
        read_path(path, all.part())
            .and_then(|found| all.absorb(found, without_folder(&path.to_string_lossy())))
            .with_context(|| cannot_read(std::slice::from_ref(path)))?;
    }
    all.finish().with_context(|| cannot_read(paths))
}

fn read_path<'a>(path: &Path, mut intake: Intake<'a>) -> Result<Intake<'a>> {
    if path.is_dir() && !formats::is_one_store(path) {
        read_folder(path, &mut intake)?;
    } else {
        ensure!(is_builtin(path) || path.exists(), "there is no such file or folder. Check the path");
        formats::read(path, &mut intake)?;
    }
    intake.wanted.map_or(Ok(()), Wanted::settle)?;
    let episodes = intake.batch.rows.len();
    if let Some(promised) = intake.promised_episodes.take().filter(|&promised| promised > episodes as u64) {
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
    let name = |file| within(folder, file);
    let files = data_files(folder, intake)?;
    if let [file] = &files[..] {
        return formats::read(file, intake).with_context(|| name(file));
    }
    let mut skipped = Vec::new();
    for files in files.chunks(FILES_AT_ONCE) {
        let read = |file: &PathBuf| {
            let mut part = intake.part();
            formats::read(file, &mut part).map(|()| part)
        };
        for (file, part) in files.iter().zip(files.par_iter().map(read).collect::<Vec<_>>()) {
            match part.and_then(|part| intake.absorb(part, &name(file))).with_context(|| name(file)) {
                Err(error) if intake.config.skip_bad => skipped.push(error),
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

fn within(folder: &Path, file: &Path) -> String {
    file.strip_prefix(folder).unwrap_or(file).display().to_string()
}

/// Returns the files to read, in natural order. Warns of those that might have been data too.
fn data_files(folder: &Path, intake: &mut Intake) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut lerobots = Vec::new();
    let mut tfrecord = None;
    let mut walk = WalkDir::new(folder).follow_links(true).max_depth(MAX_DEPTH).into_iter();
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Err(error) if error.loop_ancestor().is_some() => continue,
            entry => entry.context("check the folder's links and permissions")?,
        };
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().to_lowercase();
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
            } else if let Some(own) = own {
                found.push((0, own));
                walk.skip_current_dir();
            } else if formats::is_one_store(path) {
                found.push((if formats::is_zarr(path) { 0 } else { ROS }, path.to_owned()));
                walk.skip_current_dir();
            } else if path.join(formats::LEROBOT_INFO).is_file() {
                lerobots.push(path.to_owned());
            }
        } else if !is_hidden && formats::is_tfrecord(path) {
            tfrecord.get_or_insert(entry.into_path());
        } else if !is_hidden && !NOT_DATA.iter().any(|start| name.starts_with(start)) {
            let ending = Path::new(&name).extension().unwrap_or_default();
            let kind = ENDINGS.iter().position(|endings| endings.split(' ').any(|known| known == ending));
            let kind =
                kind.or(PACKED.iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, kind)| *kind));
            found.extend(kind.map(|kind| (kind, entry.into_path())));
        }
    }
    found.sort_by(|a, b| natural_order(&a.1.to_string_lossy(), &b.1.to_string_lossy()));
    lerobots.retain(|root| !found.iter().any(|(kind, file)| *kind != TEXT && file.starts_with(root)));
    // These data sets are known for what they are, and cannot be read.
    let unread = lerobots.iter().zip(std::iter::repeat(NO_ROWS)).chain(tfrecord.iter().zip([formats::RLDS]));
    for (path, cause) in unread {
        let fault = match within(folder, path) {
            name if name.is_empty() => anyhow!(cause),
            name => anyhow!(cause).context(name),
        };
        // The text beside such a data set is its notes.
        if found.iter().all(|(kind, _)| *kind == TEXT) {
            return Err(fault);
        }
        intake.warn(format!("left out {fault:#}"));
    }
    let best = found.iter().map(|(kind, _)| *kind).min().context(
        "it holds no HDF5, Zarr, Parquet, NumPy, ROS or text files of demonstrations. Give the file itself, whatever its name",
    )?;
    let others = found.extract_if(.., |(kind, _)| *kind != best).map(|(_, file)| within(folder, &file));
    intake.leave_out("files of other kinds", &others.collect_vec());
    Ok(found.into_iter().map(|(_, file)| file).collect())
}
