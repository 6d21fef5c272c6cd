//! Animated GIF in which each frame holds only the pixels that changed.

use anyhow::Result;

use super::frames::check_frames;
use super::palette::Palette;
use crate::render::Frame;

const UNCHANGED: u8 = 255;
/// Browsers slow a frame of under two hundredths of a second down to a tenth.
const SHORTEST_DELAY: u64 = 2;

pub fn encode_gif(frames: &[Frame], frames_per_second: f64) -> Result<Vec<u8>> {
    let (width, height) = check_frames(frames, frames_per_second)?;
    let mut palette = Palette::fit(frames, usize::from(UNCHANGED));
    let mut table = palette.colors.concat();
    table.resize(3 * 256, 0);
    let mut encoder = gif::Encoder::new(Vec::new(), width as u16, height as u16, &table)?;
    encoder.set_repeat(gif::Repeat::Infinite)?;

    let mut shown = vec![UNCHANGED; width * height];
    let mut previous: &[[u8; 3]] = &[];
    let mut clock = 0;
    for (index, frame) in frames.iter().enumerate() {
        // Delays are whole hundredths of a second; rounding the clock keeps the pace true.
        let end = ((index + 1) as f64 * 100.0 / frames_per_second).round() as u64;
        let delay = end.saturating_sub(clock);
        if delay < SHORTEST_DELAY && index + 1 < frames.len() {
            continue;
        }
        clock = end;

        let colors = frame.pixels.as_chunks::<3>().0;
        let mut changes = vec![UNCHANGED; shown.len()];
        for (at, color) in colors.iter().enumerate().filter(|&(at, color)| previous.get(at) != Some(color)) {
            let entry = palette.index_of(*color);
            if std::mem::replace(&mut shown[at], entry) != entry {
                changes[at] = entry;
            }
        }
        previous = colors;
        encoder.write_frame(&gif::Frame {
            delay: delay.max(SHORTEST_DELAY) as u16,
            ..cropped(&changes, width)
        })?;
    }
    Ok(encoder.into_inner()?)
}

/// The smallest rectangle that holds every change, or one clear pixel if there is none.
fn cropped(changes: &[u8], width: usize) -> gif::Frame<'static> {
    let changed = changes.iter().enumerate().filter(|(_, entry)| **entry != UNCHANGED);
    let (left, top, right, bottom) = changed
        .map(|(at, _)| (at % width, at / width, at % width, at / width))
        .reduce(|a, b| (a.0.min(b.0), a.1.min(b.1), a.2.max(b.2), a.3.max(b.3)))
        .unwrap_or_default();
    gif::Frame {
        left: left as u16,
        top: top as u16,
        width: (right - left + 1) as u16,
        height: (bottom - top + 1) as u16,
        dispose: gif::DisposalMethod::Keep,
        transparent: Some(UNCHANGED),
        buffer: (top..=bottom).flat_map(|row| &changes[row * width..][left..=right]).copied().collect(),
        ..gif::Frame::default()
    }
}
