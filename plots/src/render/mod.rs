//! Drawing with plotters' SVG backend, and converting the result with resvg and svg2pdf.
//!
//! Lengths are in points, from the top left corner.

mod canvas;
mod export;
pub mod font;
mod geometry;
pub mod style;

pub use canvas::Canvas;
pub use export::{Frame, Image};
pub use geometry::{Pixel, Position, Rect, pixel, units};
