//! A ROS 2 bag: a folder with `metadata.yaml`, and one recording in one or more parts. Each is SQLite or MCAP,
//! and may be compressed by zstd.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rusqlite::{Connection, OpenFlags};
use zpolicy_files::natural_order;

use super::bags::{Topics, read_mcap, take};
use super::file::{damaged, first_bytes, read_companion};
use super::ros_message::{KINDS, Message, ZSTD};
use crate::demos::Intake;

const METADATA: &str = "metadata.yaml";
const MCAP: &[u8] = b"\x89MCAP";
const SQLITE: &[u8] = b"SQLite format";
const MESSAGES: &str = "SELECT name, serialization_format, timestamp, data FROM messages \
    CROSS JOIN topics ON topics.id = topic_id WHERE type IN (?, ?) ORDER BY messages.id";

pub fn is_bag(folder: &Path) -> bool {
    let start = first_bytes(&folder.join(METADATA)).unwrap_or_default();
    memchr::memmem::find(&start, b"rosbag2_bagfile_information").is_some()
}

/// Whether a file that starts with these bytes can be a part of a bag.
pub fn is_part(start: &[u8]) -> bool {
    [MCAP, SQLITE, ZSTD].iter().any(|signature| start.starts_with(signature))
}

pub fn read_file(path: &Path, intake: &mut Intake) -> Result<()> {
    let mut topics = Topics::new();
    intake.format = read_part(path, &mut topics)?;
    take(topics, intake)
}

pub fn read_folder(folder: &Path, intake: &mut Intake) -> Result<()> {
    let mut topics = Topics::new();
    for part in parts(folder)? {
        intake.format = read_part(&folder.join(&part), &mut topics).context(part)?;
    }
    take(topics, intake)
}

/// The parts are found by their endings, since people rename them and leave the metadata as it was.
fn parts(folder: &Path) -> Result<Vec<String>> {
    let mut parts = Vec::new();
    for entry in folder.read_dir()? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let plain = name.strip_suffix(".zstd").unwrap_or(&name);
        // Playing a bag leaves each part unpacked beside itself.
        let is_twin = plain != name && folder.join(plain).is_file();
        if (plain.ends_with(".db3") || plain.ends_with(".mcap")) && !name.starts_with('.') && !is_twin {
            parts.push(name);
        }
    }
    parts.sort_by(|a, b| natural_order(a, b));
    let metadata = read_companion(&folder.join(METADATA)).context(METADATA)?;
    let lines = metadata.lines().map(str::trim).skip_while(|line| *line != "relative_file_paths:");
    let listed = lines.skip(1).take_while(|line| line.starts_with("- ")).count().max(1);
    ensure!(
        parts.len() >= listed,
        "it is a ROS 2 bag with {} of its {listed} .db3 or .mcap files. Copy the whole folder from its source",
        parts.len()
    );
    Ok(parts)
}

/// Returns the name of the part's format.
fn read_part(path: &Path, topics: &mut Topics) -> Result<&'static str> {
    let is_packed = first_bytes(path)?.starts_with(ZSTD);
    let file = File::open(path)?;
    let mut file: Box<dyn Read> =
        if is_packed { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) };
    let mut start = Vec::new();
    file.by_ref().take(SQLITE.len() as u64).read_to_end(&mut start).map_err(damaged)?;
    let mut whole = start.chain(file);
    if start.starts_with(MCAP) {
        read_mcap(whole, topics)?;
        return Ok("mcap");
    }
    if is_packed {
        ensure!(start == SQLITE, "it is compressed by zstd, and is no ROS 2 bag. Unpack it first");
        let mut unpacked = tempfile::NamedTempFile::new()?;
        io::copy(&mut whole, &mut unpacked).context("it cannot be unpacked. Copy it again from its source, or free some space in the temporary folder")?;
        read_sqlite(unpacked.path(), topics)?;
    } else {
        ensure!(start == SQLITE, damaged("it is neither SQLite nor MCAP"));
        read_sqlite(path, topics)?;
    }
    Ok("rosbag2")
}

fn read_sqlite(path: &Path, topics: &mut Topics) -> Result<()> {
    let database = open(path)?;
    let count_tables =
        "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name IN ('messages', 'topics')";
    let tables: i64 = database.query_row(count_tables, [], |row| row.get(0)).map_err(damaged)?;
    ensure!(tables == 2, "it is an SQLite database, but no ROS 2 bag. Save its table as CSV");
    read_messages(&database, topics).map_err(damaged)
}

fn read_messages(database: &Connection, topics: &mut Topics) -> rusqlite::Result<()> {
    let mut query = database.prepare(MESSAGES)?;
    let mut rows = query.query(KINDS)?;
    while let Some(row) = rows.next()? {
        let (topic, format, arrival, bytes): (_, String, i64, _) = row.try_into()?;
        topics.entry(topic).or_default().push(Message {
            arrival: arrival as u64,
            is_cdr: format == "cdr",
            bytes,
        });
    }
    Ok(())
}

/// As `immutable`, SQLite takes no lock and writes nothing beside the file. It then passes over the log in
/// which a recorder that was killed leaves its last messages, so that case is opened as usual.
fn open(path: &Path) -> Result<Connection> {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    let has_log = std::fs::metadata(log).is_ok_and(|log| log.len() > 0);
    let escaped = std::path::absolute(path)?
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .map(|byte| format!("%{byte:02X}"))
        .join("");
    let address = format!("file:{escaped}?immutable={}", u8::from(!has_log));
    Connection::open_with_flags(address, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)
        .map_err(damaged)
}
