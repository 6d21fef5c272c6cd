//! Metric files, written and read; statistics over seeds; figures; video encoding.

mod events;
mod figure;
mod metrics;
mod output;
mod run_curve;
mod scene;
mod video;

pub use events::EventWriter;
pub use metrics::MetricsWriter;
pub use run_curve::draw_run_curve;
pub use video::{Frame, StripStep, add_strips, check_video_path, write_video};
