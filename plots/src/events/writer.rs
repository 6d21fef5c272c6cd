//! Writes scalars and videos for TensorBoard.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use prost::Message;
use zpolicy_files::cannot_write;

use super::message::{Event, Image, Summary, Value};
use super::record;
use crate::render::Frame;
use crate::video::encode_gif;

/// Stands where other writers put the host's name, and tells our files from theirs.
const WRITER_MARK: &str = ".zpolicy.";

/// One event file. Every call reaches the file at once, so a live TensorBoard sees it.
pub struct EventWriter {
    file: File,
    path: PathBuf,
}

impl EventWriter {
    /// Starts a new event file in `folder`, creating the folder if need be.
    pub fn create(folder: &Path) -> Result<Self> {
        let path = folder.join(fresh_file_name());
        let file = fs::create_dir_all(folder).and_then(|()| File::create_new(&path));
        Self::begin(file.with_context(|| cannot_write(&path))?, path, now())
    }

    /// Logs one number. TensorBoard keeps it in single precision.
    pub fn scalar(&mut self, tag: &str, step: u64, value: f64) -> Result<()> {
        self.scalars(now(), step, &[(tag, value)])
    }

    /// Logs an animated GIF, which TensorBoard plays on its Images tab.
    pub fn video(&mut self, tag: &str, step: u64, frames: &[Frame], frames_per_second: f64) -> Result<()> {
        let encoded = encode_gif(frames, frames_per_second)?;
        let Frame { width, height, .. } = frames[0];
        let image =
            Some(Box::new(Image { height: height as i32, width: width as i32, colorspace: 3, encoded }));
        self.summary(now(), step, vec![Value { tag: tag.to_owned(), image, ..Value::default() }])
    }

    /// Takes an empty file that is, or will be, at `path`.
    pub fn begin(file: File, path: PathBuf, wall_time: f64) -> Result<Self> {
        let mut writer = Self { file, path };
        let file_version = Some("brain.Event:2".to_owned());
        writer.append(&Event { wall_time, file_version, ..Event::default() })?;
        Ok(writer)
    }

    pub fn scalars(&mut self, wall_time: f64, step: u64, scalars: &[(&str, f64)]) -> Result<()> {
        let values = scalars.iter().map(|&(tag, value)| Value {
            tag: tag.to_owned(),
            simple_value: Some(value as f32),
            ..Value::default()
        });
        self.summary(wall_time, step, values.collect())
    }

    fn summary(&mut self, wall_time: f64, step: u64, values: Vec<Value>) -> Result<()> {
        let step = i64::try_from(step).unwrap_or(i64::MAX);
        self.append(&Event { wall_time, step, summary: Some(Summary { values }), ..Event::default() })
    }

    fn append(&mut self, event: &Event) -> Result<()> {
        self.file.write_all(&record::frame(&event.encode_to_vec())).with_context(|| cannot_write(&self.path))
    }
}

/// A name that sorts after those made before it, since TensorBoard reads files in that order.
pub fn fresh_file_name() -> String {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    let time = UNIX_EPOCH.elapsed().unwrap_or_default();
    format!(
        "events.out.tfevents.{:010}{WRITER_MARK}{:06}.{}.{}",
        time.as_secs(),
        time.subsec_micros(),
        std::process::id(),
        MADE.fetch_add(1, Ordering::Relaxed)
    )
}

/// Lists the event files that we wrote in `folder`.
pub fn our_event_files(folder: &Path) -> Vec<PathBuf> {
    let is_ours = |name: &str| name.starts_with("events.out.tfevents.") && name.contains(WRITER_MARK);
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| is_ours(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect()
}

/// Seconds since 1970.
pub fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
