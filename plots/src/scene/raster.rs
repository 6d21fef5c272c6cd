//! A scene as pixels, and as PNG.

use anyhow::Result;
use tiny_skia::{FillRule, LineJoin, Mask, Paint, Path, PathBuilder, Pixmap, Stroke, StrokeDash, Transform};

use super::{Color, Position, Scene, Shape, Text, font};
use crate::video::Frame;

/// Draws the scene with `scale` pixels to a point.
pub fn pixels(scene: &Scene, scale: f32) -> Frame {
    let [width, height] = [scene.width, scene.height].map(|length| (length * scale).round().max(1.0) as u32);
    let mut pixmap = Pixmap::new(width, height).expect("scenes are far below the largest pixmap");
    pixmap.fill(tiny_skia::Color::WHITE);
    draw(&mut pixmap, &scene.shapes, Transform::from_scale(scale, scale), None);
    let pixels = pixmap.data().chunks_exact(4).flat_map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect();
    Frame { width: width as usize, height: height as usize, pixels }
}

/// The file records its resolution, so that a document shows it at the scene's size.
pub fn png(scene: &Scene, dots_per_inch: f32) -> Result<Vec<u8>> {
    let frame = pixels(scene, dots_per_inch / 72.0);
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, frame.width as u32, frame.height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let per_metre = (dots_per_inch / 0.0254).round() as u32;
    encoder.set_pixel_dims(Some(png::PixelDimensions {
        xppu: per_metre,
        yppu: per_metre,
        unit: png::Unit::Meter,
    }));
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&frame.pixels)?;
    writer.finish()?;
    Ok(bytes)
}

fn draw(pixmap: &mut Pixmap, shapes: &[Shape], transform: Transform, mask: Option<&Mask>) {
    for shape in shapes {
        match shape {
            Shape::Line(points, pen) => {
                let Some(path) = polyline(points) else { continue };
                let dash = StrokeDash::new(pen.dashes.to_vec(), 0.0);
                let stroke =
                    Stroke { width: pen.width, line_join: LineJoin::Round, dash, ..Stroke::default() };
                pixmap.stroke_path(&path, &paint(pen.color), &stroke, transform, mask);
            }
            Shape::Polygon(points, color) => {
                let Some(path) = polyline(points) else { continue };
                pixmap.fill_path(&path, &paint(*color), FillRule::Winding, transform, mask);
            }
            Shape::Text(text) => {
                let Some(path) = outline(text) else { continue };
                pixmap.fill_path(&path, &paint(text.style.color), FillRule::Winding, transform, mask);
            }
            Shape::Clipped(area, shapes) => {
                let mask = Mask::new(pixmap.width(), pixmap.height());
                let (Some(mut mask), Some(path)) = (mask, polyline(&area.corners())) else { continue };
                mask.fill_path(&path, FillRule::Winding, false, transform);
                draw(pixmap, shapes, transform, Some(&mask));
            }
        }
    }
}

fn paint(color: Color) -> Paint<'static> {
    let mut paint = Paint::default();
    let [red, green, blue] = color.rgb;
    paint.set_color_rgba8(red, green, blue, (color.opacity * 255.0).round() as u8);
    paint
}

fn polyline(points: &[Position]) -> Option<Path> {
    let (&(x, y), rest) = points.split_first()?;
    let mut builder = PathBuilder::new();
    builder.move_to(x, y);
    rest.iter().for_each(|&(x, y)| builder.line_to(x, y));
    builder.finish()
}

pub(super) fn outline(text: &Text) -> Option<Path> {
    let mut tracer = Tracer { builder: PathBuilder::new(), offset: 0.0 };
    for glyph in font::layout(&text.content) {
        tracer.offset = glyph.offset / font::in_ems(1.0_f32);
        font::FACE.outline_glyph(glyph.id, &mut tracer);
    }
    let scale = font::in_ems(text.style.size);
    let (x, y) = text.origin();
    let angle = if text.style.upward { -90.0 } else { 0.0 };
    tracer
        .builder
        .finish()?
        .transform(Transform::from_scale(scale, -scale).post_rotate(angle).post_translate(x, y))
}

/// Gathers the outlines of a line's glyphs, in the font's units.
struct Tracer {
    builder: PathBuilder,
    offset: f32,
}

impl ttf_parser::OutlineBuilder for Tracer {
    fn move_to(&mut self, x: f32, y: f32) {
        self.builder.move_to(self.offset + x, y);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.builder.line_to(self.offset + x, y);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.builder.quad_to(self.offset + x1, y1, self.offset + x, y);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.builder.cubic_to(self.offset + x1, y1, self.offset + x2, y2, self.offset + x, y);
    }

    fn close(&mut self) {
        self.builder.close();
    }
}
