//! A picture as lines, fills and text, and the formats that it is written in.
//!
//! Lengths are in points, from the top left corner.

pub mod font;
pub mod pdf;
pub mod raster;
pub mod svg;

pub type Position = (f32, f32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Color {
    pub rgb: [u8; 3],
    pub opacity: f32,
}

impl Color {
    pub const WHITE: Self = Self::hex(0xffffff);

    pub const fn hex(code: u32) -> Self {
        Self { rgb: [(code >> 16) as u8, (code >> 8) as u8, code as u8], opacity: 1.0 }
    }

    pub const fn faded(self, opacity: f32) -> Self {
        Self { opacity, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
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

    pub fn corners(&self) -> Vec<Position> {
        vec![
            (self.left, self.top),
            (self.right, self.top),
            (self.right, self.bottom),
            (self.left, self.bottom),
        ]
    }
}

/// Lines have round joins and flat ends.
#[derive(Clone, Copy, Debug)]
pub struct Pen {
    pub color: Color,
    pub width: f32,
    /// Lengths of dashes and gaps in turn; empty for a solid line.
    pub dashes: &'static [f32],
}

impl Pen {
    pub const fn solid(color: Color, width: f32) -> Self {
        Self { color, width, dashes: &[] }
    }
}

/// Which part of a text lies at its position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct TextStyle {
    pub size: f32,
    pub color: Color,
    pub anchor: Anchor,
    /// Reads from bottom to top.
    pub upward: bool,
}

impl TextStyle {
    pub const fn new(size: f32, color: Color, anchor: Anchor) -> Self {
        Self { size, color, anchor, upward: false }
    }
}

#[derive(Debug)]
pub struct Text {
    pub content: String,
    /// A point on the baseline.
    pub at: Position,
    pub style: TextStyle,
}

impl Text {
    /// Where the baseline begins.
    fn origin(&self) -> Position {
        let share = match self.style.anchor {
            Anchor::Start => 0.0,
            Anchor::Middle => 0.5,
            Anchor::End => 1.0,
        };
        let back = share * font::width(&self.content, self.style.size);
        let (x, y) = self.at;
        if self.style.upward { (x, y + back) } else { (x - back, y) }
    }
}

#[derive(Debug)]
pub enum Shape {
    Line(Vec<Position>, Pen),
    Polygon(Vec<Position>, Color),
    Text(Text),
    Clipped(Rect, Vec<Shape>),
}

impl Shape {
    pub fn text(content: &str, at: Position, style: TextStyle) -> Self {
        Self::Text(Text { content: font::printable(content), at, style })
    }

    pub fn disc((x, y): Position, radius: f32, color: Color) -> Self {
        const SIDES: usize = 24;
        let angles = (0..SIDES).map(|side| std::f32::consts::TAU * side as f32 / SIDES as f32);
        Self::Polygon(
            angles.map(|angle| (x + radius * angle.cos(), y + radius * angle.sin())).collect(),
            color,
        )
    }
}

/// Shapes on white, from back to front.
#[derive(Debug)]
pub struct Scene {
    pub width: f32,
    pub height: f32,
    pub shapes: Vec<Shape>,
}

impl Scene {
    /// The texts that hold a letter which the built-in font lacks.
    pub fn unprintable_texts(&self) -> impl Iterator<Item = &str> {
        self.shapes.iter().filter_map(|shape| match shape {
            Shape::Text(text) if !font::has_letters(&text.content) => Some(text.content.as_str()),
            _ => None,
        })
    }
}
