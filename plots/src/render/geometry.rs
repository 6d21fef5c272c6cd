//! Places on a page, in points, and the whole pixels that plotters counts in.

/// A point is this many of plotters' pixels, to keep curves smooth.
const UNITS_PER_POINT: f32 = 100.0;

pub type Position = (f32, f32);
pub type Pixel = (i32, i32);

pub fn units(points: f32) -> i32 {
    (points * UNITS_PER_POINT).round() as i32
}

pub fn pixel((x, y): Position) -> Pixel {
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
