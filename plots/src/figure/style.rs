//! The type sizes, inks and palette that all figures share.

use crate::scene::{Color, Pen};

pub const TITLE_SIZE: f32 = 9.5;
pub const LABEL_SIZE: f32 = 9.0;
pub const TICK_SIZE: f32 = 8.0;
pub const LEGEND_SIZE: f32 = 8.5;
pub const LINE_SPACING: f32 = 1.25;

pub const INK: Color = Color::hex(0x1a1a1a);
pub const SOFT_INK: Color = Color::hex(0x404040);
pub const AXIS_PEN: Pen = Pen::solid(SOFT_INK, 0.6);
pub const GRID_PEN: Pen = Pen::solid(Color::hex(0xe6e6e6), 0.5);

/// Okabe and Ito's colours, which stay apart under colour blindness. Their yellow is left out,
/// since a thin yellow line vanishes on white.
pub const PALETTE: [Color; 7] = [
    Color::hex(0x0072b2),
    Color::hex(0xd55e00),
    Color::hex(0x009e73),
    Color::hex(0xcc79a7),
    Color::hex(0xe69f00),
    Color::hex(0x56b4e9),
    Color::hex(0x000000),
];

const DASHES: [&[f32]; 4] = [&[], &[5.0, 2.0], &[1.4, 1.4], &[6.0, 1.6, 1.4, 1.6]];

/// The pen of a group's curve: the colours in turn, then again with each kind of dash.
pub fn curve_pen(group: usize) -> Pen {
    let dashes = DASHES[group / PALETTE.len() % DASHES.len()];
    Pen { color: PALETTE[group % PALETTE.len()], width: 1.4, dashes }
}

pub const DISTINCT_PENS: usize = PALETTE.len() * DASHES.len();
pub const BAND_OPACITY: f32 = 0.2;

/// The pen of a baseline: grey, so that it is taken for no group.
pub fn level_pen(baseline: usize) -> Pen {
    let broken = &DASHES[1..];
    let color = [SOFT_INK, Color::hex(0x999999)][baseline / broken.len() % 2];
    Pen { color, width: 0.9, dashes: broken[baseline % broken.len()] }
}

pub const PRIOR_LABEL: &str = "Prior alone";

/// Its dashes are longer than any baseline's.
pub fn prior_pen(color: Color) -> Pen {
    Pen { color, width: 0.9, dashes: &[9.0, 2.5] }
}
