//! What a policy sees, in the corner of a video.

use itertools::iproduct;
use plotters::style::text_anchor::HPos;

use crate::render::style::TEXT_COLOR;
use crate::render::{Canvas, Frame, font};

/// A caption is laid out for an inset of this side, and scaled to the real one's.
const SIDE: f32 = 120.0;
const CAPTION_HEIGHT: f32 = 16.0;
const TEXT_SIZE: f32 = 11.5;
const MARGIN: f32 = 4.0;

/// Lays pictures along the bottom of frames of one size, each under its name.
pub struct Insets {
    side: usize,
    /// Each has a caption, and its picture's height, width and channels.
    each: Vec<(Frame, [usize; 3])>,
}

impl Insets {
    pub fn new(pictures: &[(&str, [usize; 3])], (width, height): (usize, usize)) -> Self {
        let side = (height / 3).min(width / 2 / pictures.len().max(1));
        let caption = |name: &str| {
            let mut canvas = Canvas::default();
            let text = font::shorten(&format!("sees: {name}"), TEXT_SIZE, SIDE - 2.0 * MARGIN);
            canvas.text(
                &text,
                (MARGIN, CAPTION_HEIGHT / 2.0),
                &font::style(TEXT_SIZE, TEXT_COLOR),
                HPos::Left,
            );
            canvas.finish(SIDE, CAPTION_HEIGHT).pixels(side as f32 / SIDE).expect("a caption is valid SVG")
        };
        Self { side, each: pictures.iter().map(|&(name, shape)| (caption(name), shape)).collect() }
    }

    /// `bytes` holds the pictures end to end. They are enlarged without smoothing.
    pub fn add_to(&self, frame: &mut Frame, mut bytes: &[u8]) {
        let side = self.side;
        for (index, (caption, [height, width, channels])) in self.each.iter().enumerate() {
            let rows = caption.height + side;
            for (row, column) in iproduct!(0..rows, 0..side) {
                let colour = [0, 1, 2].map(|channel| match row.checked_sub(caption.height) {
                    _ if column + 1 == side => 0,
                    None => caption.pixels[3 * (row * side + column) + channel],
                    Some(row) => {
                        bytes[(row * height / side * width + column * width / side) * channels
                            + channel % channels]
                    }
                });
                frame.pixels[3 * ((frame.height - rows + row) * frame.width + index * side + column)..][..3]
                    .copy_from_slice(&colour);
            }
            bytes = &bytes[height * width * channels..];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_picture_fills_its_square_under_a_caption() {
        let mut frame = Frame { width: 480, height: 360, pixels: vec![7; 480 * 360 * 3] };
        Insets::new(&[("a", [1, 1, 3]), ("b:depth", [1, 2, 1])], (480, 360))
            .add_to(&mut frame, &[1, 2, 3, 40, 50]);
        let at = |row: usize, column: usize| &frame.pixels[3 * (row * 480 + column)..][..3];
        assert_eq!(
            [at(240, 0), at(359, 120), at(359, 238), at(359, 240)],
            [[1, 2, 3], [40; 3], [50; 3], [7; 3]]
        );
        assert_eq!([at(223, 0), at(224, 0)], [[7; 3], [255; 3]]);
        assert!((4..60).any(|column| at(232, column)[0] < 128));
    }
}
