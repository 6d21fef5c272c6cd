//! Drawing with plotters' SVG backend, and converting the result with resvg and svg2pdf.
//!
//! Lengths are in points, from the top left corner.

mod canvas;
mod export;
pub mod font;
pub mod style;

pub use canvas::{Canvas, Position, Rect, pixel, units};
pub use export::{Frame, Image};
