//! The logs that training writes.

use std::fs;

use zpolicy_plots::{EventWriter, MetricsWriter, draw_run_curve};

use crate::support::{Study, event_files, frames, python};

const COLUMNS: [&str; 4] = ["env_steps", "return", "success", "val_return"];

/// Logs three rows, then resumes from the second.
fn resumed_run() -> Study {
    let study = Study::new();
    let mut writer = MetricsWriter::open(&study.path("a"), &COLUMNS, 0).unwrap();
    for step in [10.0, 20.0, 30.0] {
        writer.write(&[Some(step), Some(step / 4.0), Some(0.5), None]).unwrap();
    }
    let mut writer = MetricsWriter::open(&study.path("a"), &COLUMNS, 2).unwrap();
    writer.write(&[Some(25.0), Some(-1.0), Some(1.0), Some(3.0)]).unwrap();
    study
}

#[test]
fn a_resumed_run_plots_the_same_from_its_table_and_its_events() {
    let mut study = resumed_run();
    let expected = [(10.0, 2.5), (20.0, 5.0), (25.0, -1.0)];
    assert_eq!(study.points(), expected);
    study.options.paths = event_files(&study.path("a"));
    assert_eq!(study.points(), expected);
    draw_run_curve(&study.path("a"), &study.output("curve.png")).unwrap();
    assert!(fs::read(study.output("curve.png")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn tensorboard_reads_our_scalars_and_videos() {
    const SCRIPT: &str = "
import sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1]).Reload()
for tag in ('return', 'val_return'):
    print([(scalar.step, scalar.value) for scalar in events.Scalars(tag)])
[video] = events.Images('best')
print(video.step, video.width, video.height, video.encoded_image_string[:6])
";
    let study = resumed_run();
    EventWriter::create(&study.path("a")).unwrap().video("best", 25, &frames(3, 40, 30), 10.0).unwrap();
    let expected = "[(10, 2.5), (20, 5.0), (25, -1.0)]\n[(25, 3.0)]\n25 40 30 b'GIF89a'\n";
    assert_eq!(python(SCRIPT, &study.path("a")), expected);
}
