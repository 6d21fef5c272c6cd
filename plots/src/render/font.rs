//! DejaVu Sans, built into the program.
//!
//! Text is measured here because plotters only guesses widths without system fonts, and never wraps a line.

use std::sync::LazyLock;

use plotters::style::{Color, IntoFont, RGBAColor, TextStyle};
use ttf_parser::Face;

use super::units;
use crate::output::escape::printable;

/// The height of a digit, as a share of the font's size.
pub const DIGIT_HEIGHT: f32 = 0.73;
/// Plotters' SVG backend divides each font size by this.
const SIZE_FACTOR: f64 = 1.24;

static FACE: LazyLock<Face<'static>> =
    LazyLock::new(|| Face::parse(dejavu::sans::regular(), 0).expect("the built-in font is valid"));

pub fn style(size: f32, color: RGBAColor) -> TextStyle<'static> {
    let font = ("DejaVu Sans, Verdana, sans-serif", f64::from(units(size)) * SIZE_FACTOR).into_font();
    TextStyle { color: color.to_backend_color(), ..font.into() }
}

/// Plotters centres a text a quarter of its size above the baseline. Moved down by this, digits are centred.
pub fn centring_shift(style: &TextStyle) -> i32 {
    (f64::from(DIGIT_HEIGHT / 2.0 - 0.25) * style.font.get_size() / SIZE_FACTOR) as i32
}

pub fn has_letters(text: &str) -> bool {
    text.chars().all(|letter| FACE.glyph_index(letter).is_some())
}

/// Kerning is left out, so the drawn text may be a little narrower.
pub fn width(text: &str, size: f32) -> f32 {
    let advance = |letter| FACE.glyph_hor_advance(FACE.glyph_index(letter).unwrap_or_default());
    text.chars().filter_map(advance).map(f32::from).sum::<f32>() * size / f32::from(FACE.units_per_em())
}

/// The longest start of `text` that is no wider than `room`, with one letter at least.
fn fitting(text: &str, size: f32, room: f32) -> &str {
    let mut used = 0.0;
    let overflows = |&(at, letter): &(usize, &str)| {
        used += width(letter, size);
        at > 0 && used > room
    };
    &text[..text.match_indices(|_| true).find(overflows).map_or(text.len(), |(at, _)| at)]
}

/// Breaks `text` into lines no wider than `room`, after a space or a separator where there is one.
pub fn wrap(text: &str, size: f32, room: f32) -> Vec<String> {
    let mut rest = &*printable(text);
    let mut lines = Vec::new();
    while !rest.is_empty() {
        let line = fitting(rest, size, room);
        let mark = line.rfind(' ').or(line.rfind(['/', '_', '-', ','])).filter(|_| line.len() < rest.len());
        let (line, after) = rest.split_at(mark.map_or(line.len(), |mark| mark + 1));
        lines.push(line.trim_end().to_owned());
        rest = after;
    }
    lines
}

/// Cuts `text` short with an ellipsis if it is wider than `room`.
pub fn shorten(text: &str, size: f32, room: f32) -> String {
    if width(text, size) <= room {
        return text.to_owned();
    }
    format!("{}…", fitting(text, size, room - width("…", size)))
}
