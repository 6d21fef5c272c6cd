//! What both encoders ask of their frames.

use anyhow::{Result, bail, ensure};

use crate::render::Frame;

const LONGEST_SIDE: usize = 8192;

/// Returns the width and height that all frames share.
pub fn check_frames(frames: &[Frame], frames_per_second: f64) -> Result<(usize, usize)> {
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
