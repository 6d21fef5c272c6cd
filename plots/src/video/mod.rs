//! Frames to GIF and MP4, and the strip drawn under them.

mod frames;
mod gif;
mod insets;
mod mp4;
mod palette;
mod strip;

use std::path::Path;

use anyhow::{Context, Result};
use zpolicy_files::{cannot_write, write_atomically};

use crate::output::check_output;
use crate::render::Frame;
pub use gif::encode_gif;
pub use insets::Insets;
pub use strip::{StripStep, add_strips};

const FORMATS: [&str; 2] = ["gif", "mp4"];

/// Refuses a path, or a scene's width and height, that [`write_video`] would refuse once the strip is
/// added, so that nothing is rendered in vain.
pub fn check_video(path: &Path, (width, height): (usize, usize)) -> Result<()> {
    match check_output(path, &FORMATS)? {
        "gif" => Ok(()),
        _ => mp4::check_size(width, height + strip::tallest(width)).context("with the strip under the scene"),
    }
}

/// Writes a GIF or an MP4, by the path's extension.
pub fn write_video(path: &Path, frames: &[Frame], frames_per_second: f64) -> Result<()> {
    let bytes = match check_output(path, &FORMATS)? {
        "gif" => encode_gif(frames, frames_per_second),
        _ => mp4::encode_mp4(frames, frames_per_second),
    };
    write_atomically(path, &bytes.with_context(|| cannot_write(path))?)
}
