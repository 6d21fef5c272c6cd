//! A page that plotters draws on, layer by layer.
//!
//! Its SVG backend has no dash patterns and no clipping, so each layer is wrapped in an element that adds
//! them.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::style::LineStyle;
use super::{Image, font};
use crate::output::escape::printable;

/// Plotters counts in whole pixels, so a point is this many of them, to keep curves smooth.
const UNITS_PER_POINT: f32 = 100.0;
/// The size of the page is known only at the end, so layers get more room than any page needs.
const LAYER_SIDE: u32 = 1 << 28;

pub type Position = (f32, f32);
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub fn units(points: f32) -> i32 {
    (points * UNITS_PER_POINT).round() as i32
}

pub fn pixel((x, y): Position) -> (i32, i32) {
    (units(x), units(y))
}

#[derive(Clone, Copy)]
pub struct Rect {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

impl Rect {
    pub fn width(&self) -> f32 {
        self.right - self.left
    }

    pub fn height(&self) -> f32 {
        self.bottom - self.top
    }

    pub fn centre(&self) -> Position {
        (self.left.midpoint(self.right), self.top.midpoint(self.bottom))
    }
}

#[derive(Default)]
pub struct Canvas {
    elements: String,
}

impl Canvas {
    pub fn draw(&mut self, draw: impl FnOnce(&Area) -> DrawResult<(), SVGBackend<'static>>) {
        let mut layer = String::new();
        draw(&SVGBackend::with_string(&mut layer, (LAYER_SIDE, LAYER_SIDE)).into_drawing_area())
            .expect("drawing into a string cannot fail");
        let (_opening_tag, elements) = layer.split_once('\n').unwrap_or_default();
        self.elements += elements.trim_end_matches("</svg>\n");
    }

    pub fn dashed(&mut self, dashes: &[f32], draw: impl FnOnce(&mut Self)) {
        if dashes.is_empty() {
            return draw(self);
        }
        let lengths = Vec::from_iter(dashes.iter().map(|&length| units(length).to_string())).join(" ");
        self.elements += &format!("<g stroke-dasharray=\"{lengths}\">\n");
        draw(self);
        self.elements += "</g>\n";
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

    pub fn line(&mut self, points: &[Position], style: LineStyle) {
        let path = PathElement::new(Vec::from_iter(points.iter().copied().map(pixel)), style);
        self.dashed(style.dashes, |canvas| canvas.draw(|area| area.draw(&path)));
    }

    pub fn fill(&mut self, Rect { left, top, right, bottom }: Rect, color: RGBAColor) {
        self.draw(|area| {
            area.draw(&Rectangle::new([(left, top), (right, bottom)].map(pixel), color.filled()))
        });
    }

    /// Writes one line of text, with the middle of its digits at `at`.
    pub fn text(&mut self, text: &str, (x, y): Position, style: &TextStyle, anchor: HPos) {
        let style = style.pos(Pos::new(anchor, VPos::Center));
        let (x, y) = pixel((x, y));
        let shift = font::centring_shift(&style);
        let at = match style.font.get_transform() {
            FontTransform::Rotate270 => (x + shift, y),
            _ => (x, y + shift),
        };
        self.draw(|area| area.draw_text(&printable(text), &style, at));
    }

    /// Puts the layers on a white page of this size.
    pub fn finish(self, width: f32, height: f32) -> Image {
        let (across, down) = pixel((width, height));
        let svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}pt\" height=\"{height}pt\" \
             viewBox=\"0 0 {across} {down}\" stroke-linejoin=\"round\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#FFFFFF\"/>\n{}</svg>\n",
            self.elements
        );
        Image { width, height, source: svg }
    }
}
