//! A page that plotters draws on, layer by layer.
//!
//! Its SVG backend has no dash patterns and no clipping, so each layer is wrapped in an element that adds
//! them.

use itertools::Itertools;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::style::LineStyle;
use super::{Image, Pixel, Position, Rect, font, pixel, units};
use crate::output::escape::printable;

/// The size of the page is known only at the end, so layers get more room than any page needs.
const LAYER_SIDE: u32 = 1 << 28;

#[derive(Default)]
pub struct Canvas {
    elements: String,
}

impl Canvas {
    pub fn draw<E: std::fmt::Debug>(&mut self, draw: impl FnOnce(SVGBackend) -> Result<(), E>) {
        let mut layer = String::new();
        draw(SVGBackend::with_string(&mut layer, (LAYER_SIDE, LAYER_SIDE)))
            .expect("drawing into a string cannot fail");
        let (_opening_tag, elements) = layer.split_once('\n').unwrap_or_default();
        self.elements += elements.trim_end_matches("</svg>\n");
    }

    /// A nested `<svg>` clips without an id, which could clash with another figure's in a web page.
    pub fn clipped(&mut self, area: Rect, draw: impl FnOnce(&mut Self)) {
        let [x, y, width, height] = [area.left, area.top, area.width(), area.height()].map(units);
        self.elements += &format!(
            "<svg x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"{x} {y} {width} {height}\">\n"
        );
        draw(self);
        self.elements += "</svg>\n";
    }

    /// This goes straight to the backend. A drawing area would move a point that lies outside it onto its edge,
    /// and so bend a line that leaves the axes' range.
    pub fn path(&mut self, points: Vec<Pixel>, style: LineStyle) {
        let lengths = style.dashes.iter().copied().map(units).join(" ");
        if !lengths.is_empty() {
            self.elements += &format!("<g stroke-dasharray=\"{lengths}\">\n");
        }
        self.draw(|mut page| page.draw_path(points, &ShapeStyle::from(style)));
        if !lengths.is_empty() {
            self.elements += "</g>\n";
        }
    }

    pub fn line(&mut self, points: &[Position], style: LineStyle) {
        self.path(points.iter().copied().map(pixel).collect(), style);
    }

    pub fn polygon(&mut self, corners: Vec<Pixel>, color: RGBAColor) {
        self.draw(|mut page| page.fill_polygon(corners, &color));
    }

    pub fn disc(&mut self, centre: Pixel, radius: f32, color: RGBAColor) {
        self.draw(|mut page| page.draw_circle(centre, units(radius) as u32, &color, true));
    }

    /// A dot in a white ring, which sets it off from its line.
    pub fn marker(&mut self, centre: Pixel, color: RGBAColor) {
        self.disc(centre, 2.7, WHITE.into());
        self.disc(centre, 2.1, color);
    }

    pub fn fill(&mut self, Rect { left, top, right, bottom }: Rect, color: RGBAColor) {
        let rectangle = Rectangle::new([(left, top), (right, bottom)].map(pixel), color.filled());
        self.draw(|page| page.into_drawing_area().draw(&rectangle));
    }

    /// Writes one line of text, with the middle of its digits at `at`.
    pub fn text(&mut self, text: &str, at: Position, style: &TextStyle, anchor: HPos) {
        let style = style.pos(Pos::new(anchor, VPos::Center));
        let (x, y) = pixel(at);
        let shift = font::centring_shift(&style);
        let at = match style.font.get_transform() {
            FontTransform::Rotate270 => (x + shift, y),
            _ => (x, y + shift),
        };
        self.draw(|mut page| page.draw_text(&printable(text), &style, at));
    }

    /// Puts the layers on a white page of this size.
    pub fn finish(self, width: f32, height: f32) -> Image {
        let (across, down) = pixel((width, height));
        let source = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}pt\" height=\"{height}pt\" \
             viewBox=\"0 0 {across} {down}\" stroke-linejoin=\"round\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#FFFFFF\"/>\n{}</svg>\n",
            self.elements
        );
        Image { width, height, source }
    }
}
