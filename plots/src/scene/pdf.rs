//! A scene as a one-page vector PDF, with the letters that it uses embedded as a TrueType font.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use miniz_oxide::deflate::compress_to_vec_zlib;
use pdf_writer::types::{CidFontType, FontFlags, LineJoinStyle, SystemInfo, UnicodeCmap};
use pdf_writer::{Content, Filter, Finish, Name, Pdf, Rect, Ref, Str};
use subsetter::GlyphRemapper;
use ttf_parser::GlyphId;

use super::font::{self, FACE};
use super::{Color, Position, Scene, Shape, Text};

const FONT: Name = Name(b"F");
const GLYPH_ORDER: SystemInfo =
    SystemInfo { registry: Str(b"Adobe"), ordering: Str(b"Identity"), supplement: 0 };
/// PDF measures glyphs in thousandths of the font's size.
const GLYPH_UNITS: f32 = 1000.0;

pub fn pdf(scene: &Scene) -> Result<Vec<u8>> {
    let mut painter = Painter {
        content: Content::new(),
        glyphs: GlyphRemapper::new(),
        letters: BTreeMap::new(),
        opacities: BTreeSet::new(),
    };
    painter.content.transform([1.0, 0.0, 0.0, -1.0, 0.0, scene.height]);
    painter.content.set_line_join(LineJoinStyle::RoundJoin);
    painter.draw(&scene.shapes);

    let mut next = Ref::new(1);
    let [catalog, pages, page_id, contents, font] = [(); 5].map(|()| next.bump());
    let mut file = Pdf::new();
    // Older releases of pdfTeX warn of any later version.
    file.set_version(1, 4);
    file.catalog(catalog).pages(pages);
    file.pages(pages).kids([page_id]).count(1);
    embed_font(&mut file, font, &mut next, &painter)?;

    let mut page = file.page(page_id);
    page.parent(pages).media_box(Rect::new(0.0, 0.0, scene.width, scene.height)).contents(contents);
    let mut resources = page.resources();
    resources.fonts().pair(FONT, font);
    let mut states = resources.ext_g_states();
    for &percent in &painter.opacities {
        let opacity = f32::from(percent) / 100.0;
        let mut state = states.insert(Name(state_name(percent).as_bytes())).dict();
        state.pair(Name(b"CA"), opacity).pair(Name(b"ca"), opacity);
    }
    states.finish();
    resources.finish();
    page.finish();
    file.stream(contents, &compress_to_vec_zlib(&painter.content.finish(), 6)).filter(Filter::FlateDecode);
    Ok(file.finish())
}

fn state_name(opacity_percent: u8) -> String {
    format!("O{opacity_percent}")
}

struct Painter {
    content: Content,
    glyphs: GlyphRemapper,
    /// What each glyph of the subset stands for, which makes the text searchable.
    letters: BTreeMap<u16, char>,
    opacities: BTreeSet<u8>,
}

impl Painter {
    fn draw(&mut self, shapes: &[Shape]) {
        for shape in shapes {
            self.content.save_state();
            match shape {
                Shape::Line(points, pen) => {
                    self.choose(pen.color);
                    self.content.set_line_width(pen.width).set_dash_pattern(pen.dashes.iter().copied(), 0.0);
                    self.trace(points).stroke();
                }
                Shape::Polygon(points, color) => {
                    self.choose(*color);
                    self.trace(points).fill_nonzero();
                }
                Shape::Text(text) => self.write(text),
                Shape::Clipped(area, shapes) => {
                    self.trace(&area.corners()).close_path().clip_nonzero().end_path();
                    self.draw(shapes);
                }
            }
            self.content.restore_state();
        }
    }

    fn choose(&mut self, color: Color) {
        let [red, green, blue] = color.rgb.map(|level| f32::from(level) / 255.0);
        self.content.set_fill_rgb(red, green, blue).set_stroke_rgb(red, green, blue);
        if color.opacity < 1.0 {
            let percent = (color.opacity * 100.0).round() as u8;
            self.opacities.insert(percent);
            self.content.set_parameters(Name(state_name(percent).as_bytes()));
        }
    }

    fn trace(&mut self, points: &[Position]) -> &mut Content {
        for (index, &(x, y)) in points.iter().enumerate() {
            let [x, y] = [x, y].map(|length| (length * 100.0).round() / 100.0);
            if index == 0 {
                self.content.move_to(x, y)
            } else {
                self.content.line_to(x, y)
            };
        }
        &mut self.content
    }

    fn write(&mut self, text: &Text) {
        self.choose(text.style.color);
        let (x, y) = text.origin();
        let matrix =
            if text.style.upward { [0.0, -1.0, -1.0, 0.0, x, y] } else { [1.0, 0.0, 0.0, -1.0, x, y] };
        self.content.begin_text().set_font(FONT, text.style.size).set_text_matrix(matrix);
        let mut line = self.content.show_positioned();
        let mut items = line.items();
        let mut reached = 0.0;
        for (glyph, letter) in font::layout(&text.content).into_iter().zip(text.content.chars()) {
            if glyph.offset != reached {
                items.adjust(((reached - glyph.offset) * GLYPH_UNITS).round());
            }
            reached = glyph.offset + glyph.advance;
            let code = self.glyphs.remap(glyph.id.0);
            self.letters.insert(code, if glyph.id.0 == 0 { char::REPLACEMENT_CHARACTER } else { letter });
            items.show(Str(&code.to_be_bytes()));
        }
        items.finish();
        line.finish();
        self.content.end_text();
    }
}

fn embed_font(file: &mut Pdf, font: Ref, next: &mut Ref, painter: &Painter) -> Result<()> {
    let [glyph_font, descriptor, program, letters] = [(); 4].map(|()| next.bump());
    let subset = subsetter::subset(dejavu::sans::regular(), 0, &painter.glyphs)
        .map_err(|error| anyhow!("cannot embed the font: {error}"))?;
    // Subsets that differ need different tags, or a paper with several figures may mix them up.
    let checksum = crc32c::crc32c(&subset);
    let tag: String =
        (0..6).map(|place| char::from(b'A' + (checksum / 26_u32.pow(place) % 26) as u8)).collect();
    let name = format!("{tag}+DejaVuSans");
    let name = Name(name.as_bytes());
    let units = |length: i16| font::in_ems(length) * GLYPH_UNITS;

    file.type0_font(font)
        .base_font(name)
        .encoding_predefined(Name(b"Identity-H"))
        .descendant_font(glyph_font)
        .to_unicode(letters);
    let advances = painter.glyphs.remapped_gids().map(|id| FACE.glyph_hor_advance(GlyphId(id)).unwrap_or(0));
    file.cid_font(glyph_font)
        .subtype(CidFontType::Type2)
        .base_font(name)
        .system_info(GLYPH_ORDER)
        .font_descriptor(descriptor)
        .cid_to_gid_map_predefined(Name(b"Identity"))
        .widths()
        .consecutive(0, advances.map(|advance| font::in_ems(advance) * GLYPH_UNITS));
    let bounds = FACE.global_bounding_box();
    file.font_descriptor(descriptor)
        .name(name)
        .flags(FontFlags::SYMBOLIC)
        .bbox(Rect::new(units(bounds.x_min), units(bounds.y_min), units(bounds.x_max), units(bounds.y_max)))
        .italic_angle(0.0)
        .ascent(units(FACE.ascender()))
        .descent(units(FACE.descender()))
        .cap_height(font::DIGIT_HEIGHT * GLYPH_UNITS)
        .stem_v(90.0)
        .font_file2(program);
    file.stream(program, &compress_to_vec_zlib(&subset, 6))
        .filter(Filter::FlateDecode)
        .pair(Name(b"Length1"), subset.len() as i32);

    let mut meanings = UnicodeCmap::new(Name(b"Letters"), GLYPH_ORDER);
    painter.letters.iter().for_each(|(&code, &letter)| meanings.pair(code, letter));
    file.cmap(letters, &meanings.finish());
    Ok(())
}
