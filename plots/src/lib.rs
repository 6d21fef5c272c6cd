//! Metric files, written and read; statistics over seeds; figures; video encoding.

mod curves;
mod escape;
mod events;
mod figure;
mod metrics;
mod options;
mod output;
mod plot;
mod report;
mod run_curve;
mod runs;
mod scene;
mod summary;
mod video;

pub use events::EventWriter;
pub use figure::chart::{Ink, Mark, Plot, Section, check_chart_path, write_chart};
pub use metrics::{MetricsWriter, restore_metrics};
pub use options::{
    Baseline, Confidence, CurveOptions, FigureOptions, Grouping, Range, Size, Smoothing, Statistic,
};
pub use output::{check_not_input, check_output};
pub use plot::{Plotted, plot};
pub use report::report;
pub use run_curve::draw_run_curve;
pub use summary::{csv_table, latex_table, markdown_table};
pub use video::{Frame, StripStep, add_strips, check_video, write_video};
