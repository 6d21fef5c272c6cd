//! The type sizes, colours and lines that all figures share.

use plotters::style::{Color, RGBAColor, ShapeStyle};

use super::units;

/// Plotters' own style has no dashes, and no widths between whole pixels.
#[derive(Clone, Copy)]
pub struct LineStyle {
    pub color: RGBAColor,
    pub width: f32,
    /// The lengths of dashes and gaps in turn. A solid line has none.
    pub dashes: &'static [f32],
}

impl LineStyle {
    pub const fn solid(color: RGBAColor, width: f32) -> Self {
        Self { color, width, dashes: &[] }
    }
}

impl From<LineStyle> for ShapeStyle {
    fn from(style: LineStyle) -> Self {
        style.color.stroke_width(units(style.width) as u32)
    }
}

pub const fn hex(code: u32) -> RGBAColor {
    RGBAColor((code >> 16) as u8, (code >> 8) as u8, code as u8, 1.0)
}

pub const HEADING_SIZE: f32 = 10.5;
pub const TITLE_SIZE: f32 = 9.5;
pub const LABEL_SIZE: f32 = 9.0;
pub const TICK_SIZE: f32 = 8.0;
pub const LEGEND_SIZE: f32 = 8.5;
pub const LINE_SPACING: f32 = 1.25;

pub const TEXT_COLOR: RGBAColor = hex(0x1a1a1a);
pub const DARK_GREY: RGBAColor = hex(0x404040);
pub const AXIS_LINE: LineStyle = LineStyle::solid(DARK_GREY, 0.6);
pub const GRID_LINE: LineStyle = LineStyle::solid(hex(0xe6e6e6), 0.5);

/// Okabe and Ito's colours, which stay apart under colour blindness. Their yellow is left out,
/// since a thin yellow line vanishes on white.
pub const PALETTE: [RGBAColor; 7] =
    [hex(0x0072b2), hex(0xd55e00), hex(0x009e73), hex(0xcc79a7), hex(0xe69f00), hex(0x56b4e9), hex(0x000000)];

pub const DASHES: [&[f32]; 4] = [&[], &[5.0, 2.0], &[1.4, 1.4], &[6.0, 1.6, 1.4, 1.6]];

/// Groups take the colours in turn, and then again with each kind of dash.
pub fn curve_line(group: usize) -> LineStyle {
    let dashes = DASHES[group / PALETTE.len() % DASHES.len()];
    LineStyle { color: PALETTE[group % PALETTE.len()], width: 1.4, dashes }
}

pub const DISTINCT_LINES: usize = PALETTE.len() * DASHES.len();
pub const BAND_OPACITY: f64 = 0.2;

/// A baseline is grey, so that it is taken for no group.
pub fn baseline_line(baseline: usize) -> LineStyle {
    let broken = &DASHES[1..];
    let color = [DARK_GREY, hex(0x999999)][baseline / broken.len() % 2];
    LineStyle { color, width: 0.9, dashes: broken[baseline % broken.len()] }
}

pub const PRIOR_LABEL: &str = "Prior alone, on val";

/// Its dashes are longer than any baseline's.
pub fn prior_line(color: RGBAColor) -> LineStyle {
    LineStyle { color, width: 0.9, dashes: &[9.0, 2.5] }
}
