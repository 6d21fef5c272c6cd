//! One reader for each format, chosen by a file's content.

mod archive;
mod arrays;
mod bags;
mod builtin;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, bail};
use itertools::Itertools;
use zpolicy_files::read_text;

use super::{Budget, Intake};
use file::{Zip, damaged, first_bytes};
use zarr_store::Store;

mod encoded;
mod env_args;
mod file;
mod flat;
mod hdf5;
mod hdf5_array;
mod joint_states;
mod lerobot;
mod lerobot_pictures;
mod masks;
mod mime;
mod mjcf;
mod numbers;
mod numpy;
mod parquet;
mod robosuite;
mod ros_message;
mod rosbag2;
mod rostopic;
mod stored;
mod table;
mod video;
mod zarr;
mod zarr_store;

pub use archive::write as write_archive;
pub use builtin::{HUMAN_LIFTS, is_builtin};
pub use env_args::env_args;
pub use lerobot::INFO as LEROBOT_INFO;
pub use mime::JOINTS as MIME_JOINTS;
pub use zarr::is_zarr;

pub const RLDS: &str = "it is RLDS or other TFRecord data, which cannot be read. Convert it to a LeRobot data set, or \
    load it with tensorflow_datasets and save each episode's arrays with numpy.savez";

/// TFRecord has no signature, and a shard's number may follow its ending.
pub fn is_tfrecord(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.to_string_lossy().to_lowercase().starts_with("tfrecord"))
}

/// Whether a folder is read as one file is.
pub fn is_one_store(folder: &Path) -> bool {
    is_zarr(folder) || rosbag2::is_bag(folder)
}

pub fn read(path: &Path, intake: &mut Intake) -> Result<()> {
    if is_builtin(path) {
        return builtin::read(path, intake);
    }
    if is_zarr(path) {
        return zarr::read_folder(path, intake);
    }
    if rosbag2::is_bag(path) {
        return rosbag2::read_folder(path, intake);
    }
    let start = first_bytes(path)?;
    intake.budget = Budget::of_file(path.metadata()?.len());
    if let Some(superblock) = hdf5::superblock(&start) {
        return hdf5::read(path, superblock, intake);
    }
    match start[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => numpy::read_npy(path, intake),
        [b'P', b'K', 3, 4, ..] => read_zip(path, intake),
        [b'P', b'A', b'R', b'1', ..] => lerobot::read(path, intake),
        [0x80, 2..=5, ..] => {
            bail!("it is a Python pickle, which only Python can open. Save its arrays with numpy.savez")
        }
        _ if start.starts_with(b"#ROSBAG") => bags::read_bag(path, intake),
        _ if rosbag2::is_part(&start) => rosbag2::read_file(path, intake),
        _ if is_tfrecord(path) => bail!(RLDS),
        _ => {
            let text = read_text(path, "an HDF5, Parquet or NumPy file, or a table")?;
            if mime::is_dictionaries(&text) {
                mime::read(path, &text, intake)
            } else {
                table::read(text, intake)
            }
        }
    }
}

fn read_zip(path: &Path, intake: &mut Intake) -> Result<()> {
    let mut zip = Zip::new(BufReader::new(File::open(path)?)).map_err(damaged)?;
    let descriptions =
        zip.file_names().flatten().filter(|name| zarr::is_description(name)).map_into().collect_vec();
    if zip.by_name(archive::MANIFEST).is_ok() {
        archive::read(&mut zip, intake)
    } else if descriptions.is_empty() {
        numpy::read_npz(zip, intake)
    } else {
        zarr::read(descriptions, Store::Zip(zip.into()), intake)
    }
}
