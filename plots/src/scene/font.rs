//! DejaVu Sans, built into the program: where each glyph goes and how wide a text is.

use std::sync::LazyLock;

use ttf_parser::{Face, GlyphId};

/// The height of a digit, as a share of the font's size.
pub const DIGIT_HEIGHT: f32 = 0.73;

pub static FACE: LazyLock<Face<'static>> =
    LazyLock::new(|| Face::parse(dejavu::sans::regular(), 0).expect("the built-in font is valid"));

/// Lengths are shares of the font's size.
pub struct Glyph {
    pub id: GlyphId,
    /// The distance from the start of the text.
    pub offset: f32,
    pub advance: f32,
}

pub fn in_ems(font_units: impl Into<f32>) -> f32 {
    font_units.into() / f32::from(FACE.units_per_em())
}

/// One kerned glyph for each character; an empty box stands for one that the font lacks.
pub fn layout(text: &str) -> Vec<Glyph> {
    let mut glyphs: Vec<Glyph> = Vec::new();
    for character in text.chars() {
        let id = FACE.glyph_index(character).unwrap_or_default();
        let offset = glyphs.last().map_or(0.0, |last| last.offset + last.advance + kerning(last.id, id));
        glyphs.push(Glyph { id, offset, advance: in_ems(FACE.glyph_hor_advance(id).unwrap_or(0)) });
    }
    glyphs
}

pub fn has_letters(text: &str) -> bool {
    text.chars().all(|character| FACE.glyph_index(character).is_some())
}

fn kerning(left: GlyphId, right: GlyphId) -> f32 {
    let tables = FACE.tables().kern.into_iter().flat_map(|kern| kern.subtables);
    tables
        .filter(|table| table.horizontal)
        .find_map(|table| table.glyphs_kerning(left, right))
        .map_or(0.0, in_ems)
}

pub fn width(text: &str, size: f32) -> f32 {
    layout(text).last().map_or(0.0, |last| (last.offset + last.advance) * size)
}

/// Turns control characters, which have no glyph and which XML forbids, into spaces.
pub fn printable(text: &str) -> String {
    text.replace(
        |character: char| character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}'),
        " ",
    )
}

/// Breaks `text` into lines no wider than `room`, after a space or a separator where there is one.
pub fn wrap(text: &str, size: f32, room: f32) -> Vec<String> {
    let characters: Vec<char> = printable(text).chars().collect();
    let glyphs = layout(&printable(text));
    let mut lines = Vec::new();
    let mut start = 0;
    while start < glyphs.len() {
        let fits = |glyph: &&Glyph| (glyph.offset + glyph.advance - glyphs[start].offset) * size <= room;
        let mut end = start + glyphs[start..].iter().take_while(fits).count().max(1);
        if end < glyphs.len() {
            let last = |marks: &str| characters[start..end].iter().rposition(|&mark| marks.contains(mark));
            end = last(" ").or_else(|| last("/_-,")).map_or(end, |mark| start + mark + 1);
        }
        lines.push(characters[start..end].iter().collect::<String>().trim_end().to_owned());
        start = end;
    }
    lines
}

/// Cuts `text` short with an ellipsis if it is wider than `room`.
pub fn shorten(text: &str, size: f32, room: f32) -> String {
    if width(text, size) <= room {
        return text.to_owned();
    }
    let room = room - width("…", size);
    let kept = layout(text).iter().take_while(|glyph| (glyph.offset + glyph.advance) * size <= room).count();
    text.chars().take(kept).chain(['…']).collect()
}
