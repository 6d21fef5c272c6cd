//! Metric files, written and read; statistics over seeds; figures; video encoding.
//!
//! Each module uses only those before it in this order: `output`, `render`, `figure`, `video`, `events`,
//! `runs`, `curves`, `plot`, `compare`, `report`.

mod compare;
mod curves;
mod events;
mod figure;
mod output;
mod plot;
mod render;
mod report;
mod runs;
mod video;

pub use compare::{CompareOptions, compare};
pub use curves::options::{Baseline, CurveOptions, FigureOptions, Grouping};
pub use events::{EventWriter, our_event_files};
pub use figure::chart::{Mark, MarkStyle, Plot, Section, check_chart_path, write_chart, write_plot};
pub use output::number::{decimals_apart, fixed};
pub use output::{Table, check_not_input, check_output};
pub use plot::{draw_run_curve, plot};
pub use render::Frame;
pub use report::{SweepSummary, report};
pub use runs::metrics::{MetricsWriter, restore_metrics};
pub use runs::{CHANGE_THE_RETURN, short_name, shorten_paths};
pub use video::{Insets, StripStep, add_strips, check_video, encode_gif, write_video};
