//! Frames to GIF and MP4, and the strip drawn under them.

mod gif;
mod insets;
mod mp4;
mod palette;
mod strip;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::output::{check_output, write_atomically};
pub use crate::render::Frame;
pub(crate) use gif::encode_gif;
pub use insets::Insets;
pub use strip::{StripStep, add_strips};

const FORMATS: [&str; 2] = ["gif", "mp4"];
const LONGEST_SIDE: usize = 8192;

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
    write_atomically(path, &bytes.with_context(|| format!("cannot write {}", path.display()))?)
}

/// Returns the width and height that all frames share.
fn check_frames(frames: &[Frame], frames_per_second: f64) -> Result<(usize, usize)> {
    ensure!(
        (0.01..=1000.0).contains(&frames_per_second),
        "a video takes 0.01 to 1000 frames a second, not {frames_per_second}"
    );
    let Some(&Frame { width, height, .. }) = frames.first() else { bail!("the video has no frames") };
    ensure!(
        [width, height].iter().all(|side| (1..=LONGEST_SIDE).contains(side)),
        "a frame's sides must be 1 to {LONGEST_SIDE} pixels, not {width} by {height}"
    );
    for (index, frame) in frames.iter().enumerate() {
        ensure!(
            (frame.width, frame.height, frame.pixels.len()) == (width, height, 3 * width * height),
            "frame {index} does not hold {width} by {height} RGB pixels"
        );
    }
    Ok((width, height))
}
