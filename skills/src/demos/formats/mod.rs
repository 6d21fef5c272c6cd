//! One reader for each format, chosen by a file's content.

mod archive;
mod arrays;
mod bags;
mod builtin;
mod controller_state;
mod encoded;
mod env_args;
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

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use zpolicy_files::{check_not_pointer, read_text};

use super::intake::Intake;
use super::is_builtin;
pub use archive::write as write_archive;
pub use builtin::HUMAN_LIFTS;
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
    if let Some(superblock) = hdf5::superblock(&start) {
        return hdf5::read(path, superblock, intake);
    }
    match start[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => numpy::read_npy(path, intake),
        [b'P', b'K', 3, 4, ..] => numpy::read_npz(path, intake),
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

/// Refuses what stands where a file's data should be.
fn first_bytes(path: &Path) -> Result<Vec<u8>> {
    ensure!(path.is_file(), "it is not a regular file. Save the data to one first");
    let mut start = Vec::with_capacity(4096);
    File::open(path)?.take(4096).read_to_end(&mut start)?;
    ensure!(!start.is_empty(), "it is empty. Copy it again from its source");
    check_not_pointer(path)?;
    Ok(start)
}

/// A text file that goes with the one being read.
fn read_companion(path: &Path) -> Result<String> {
    first_bytes(path)?;
    read_text(path, "the data set's own file")
}

fn damaged(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("the file is cut off or damaged ({error}). Copy it again from its source")
}
