//! Frames on disk, so that a data set's pictures need not fit in memory.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};

const ADVICE: &str =
    "cannot keep the frames in the temporary folder. Free some space, set TMPDIR, or lower task.image_size";

/// Holds frames of one size. The file has no name, and so cannot outlive the program.
#[derive(Debug)]
pub struct FrameFile {
    file: File,
    frame_bytes: usize,
    count: AtomicU64,
}

/// Stands for all the images of one moment, end to end.
#[derive(Clone, Debug)]
pub struct Frame {
    file: Arc<FrameFile>,
    start: u64,
}

impl FrameFile {
    pub fn new(frame_bytes: usize) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            file: tempfile::tempfile().context(ADVICE)?,
            frame_bytes,
            count: AtomicU64::new(0),
        }))
    }

    /// Makes room for a frame, which is then written.
    pub fn new_frame(self: &Arc<Self>) -> Frame {
        Frame {
            file: self.clone(),
            start: self.count.fetch_add(1, Ordering::Relaxed) * self.frame_bytes as u64,
        }
    }

    pub fn add(self: &Arc<Self>, bytes: &[u8]) -> Result<Frame> {
        let frame = self.new_frame();
        frame.write(0, bytes).map(|()| frame)
    }
}

impl Frame {
    /// Writes the bytes from `offset` on.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.file.file.write_all_at(bytes, self.start + offset as u64).context(ADVICE)
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.file.frame_bytes];
        self.file.file.read_exact_at(&mut bytes, self.start)?;
        Ok(bytes)
    }
}
