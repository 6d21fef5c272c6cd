//! Writes scalars and videos for TensorBoard.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use prost::Message;

use super::message::{Event, Image, Summary, Value};
use super::record;
use crate::video::{Frame, encode_gif};

/// Stands where other writers put the host's name, and tells our files from theirs.
pub(crate) const WRITER_MARK: &str = ".zpolicy.";

/// One event file. Every call reaches the file at once, so a live TensorBoard sees it.
pub struct EventWriter {
    file: File,
    path: PathBuf,
}

impl EventWriter {
    /// Starts a new event file in `folder`, creating the folder if need be.
    pub fn create(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let path = folder.join(fresh_file_name());
        let file = File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Self::begin(file, path, now())
    }

    /// Logs one number. TensorBoard keeps it in single precision.
    pub fn scalar(&mut self, tag: &str, step: u64, value: f64) -> Result<()> {
        self.scalars(now(), step, [(tag, value)])
    }

    /// Logs an animated GIF, which TensorBoard plays on its Images tab.
    pub fn video(&mut self, tag: &str, step: u64, frames: &[Frame], frames_per_second: f64) -> Result<()> {
        let encoded = encode_gif(frames, frames_per_second)?;
        let (width, height) = (frames[0].width as i32, frames[0].height as i32);
        let image = Some(Box::new(Image { height, width, colorspace: 3, encoded }));
        self.summary(now(), step, vec![Value { tag: tag.to_owned(), image, ..Value::default() }])
    }

    /// Takes an empty file that is, or will be, at `path`.
    pub(crate) fn begin(file: File, path: PathBuf, wall_time: f64) -> Result<Self> {
        let mut writer = Self { file, path };
        let file_version = Some("brain.Event:2".to_owned());
        writer.append(&Event { wall_time, file_version, ..Event::default() })?;
        Ok(writer)
    }

    pub(crate) fn scalars<'a>(
        &mut self,
        wall_time: f64,
        step: u64,
        scalars: impl IntoIterator<Item = (&'a str, f64)>,
    ) -> Result<()> {
        let values = scalars.into_iter().map(|(tag, value)| Value {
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
        self.file
            .write_all(&record::frame(&event.encode_to_vec()))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// A name that sorts after those made before it, since TensorBoard reads files in that order.
pub(crate) fn fresh_file_name() -> String {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    format!(
        "events.out.tfevents.{:010}{WRITER_MARK}{:06}.{}.{}",
        time.as_secs(),
        time.subsec_micros(),
        std::process::id(),
        MADE.fetch_add(1, Ordering::Relaxed)
    )
}

/// Seconds since 1970.
pub(crate) fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}
