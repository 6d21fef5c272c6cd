//! Event files and monitor files.

use std::fs;
use std::path::PathBuf;

use zpolicy_plots::EventWriter;

use crate::support::{Study, assert_says, event_files, python};

fn log(study: &Study, folder: &str, points: &[(u64, f64)]) -> PathBuf {
    let mut writer = EventWriter::create(&study.path(folder)).unwrap();
    points.iter().for_each(|&(step, value)| writer.scalar("rollout/ep_rew_mean", step, value).unwrap());
    event_files(&study.path(folder)).pop().unwrap()
}

#[test]
fn the_later_file_of_a_restart_wins() {
    let mut study = Study::new();
    log(&study, "a/.summary/0", &[(1, 1.0), (2, 2.0), (4, 3.0), (6, 4.0)]);
    log(&study, "a/.summary/0", &[(3, 30.0), (5, 50.0)]);
    assert_eq!(study.points(), [(1.0, 1.0), (2.0, 2.0), (3.0, 30.0), (5.0, 50.0)]);
    assert_says(&study.warnings, &["restarts the run"]);
}

#[test]
fn two_whole_runs_in_one_folder_are_reported() {
    let mut study = Study::new();
    log(&study, "a", &[(1, 1.0), (2, 2.0)]);
    log(&study, "a", &[(1, 10.0), (2, 20.0)]);
    assert_eq!(study.points(), [(1.0, 10.0), (2.0, 20.0)]);
    assert_says(&study.warnings, &["give each a folder"]);
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_records() {
    let mut study = Study::new();
    let path = log(&study, "a", &[(1, 1.0), (2, 2.0)]);
    let bytes = fs::read(&path).unwrap();
    let two_records = fs::read(log(&study, "../other", &[(1, 1.0)])).unwrap().len();
    for length in two_records + 1..bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        assert_eq!(study.points(), [(1.0, 1.0)]);
        assert_says(&study.warnings, &["cut short"]);
    }
}

#[test]
fn a_damaged_byte_never_becomes_a_value() {
    let mut study = Study::new();
    let path = log(&study, "a", &[(1, 1.0), (2, 2.0), (3, 3.0)]);
    let bytes = fs::read(&path).unwrap();
    for at in bytes.len() / 2..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x40;
        fs::write(&path, damaged).unwrap();
        let points = study.points();
        assert!(points.len() < 3 && points.iter().all(|point| point.0 == point.1), "{points:?}");
        assert_says(&study.warnings, &["damaged"]);
    }
}

#[test]
fn a_file_of_another_kind_is_named() {
    let mut study = Study::new();
    study.write("events.out.tfevents.1.host", "version https://git-lfs.github.com/spec/v1\n");
    assert_says(&study.error(), &["events.out.tfevents.1.host", "Git LFS pointer"]);
    study.write("events.out.tfevents.1.host", "<html>Not found</html>");
    assert_says(&study.error(), &["no points"]);
    assert_says(&study.warnings, &["events.out.tfevents.1.host", "not a TensorBoard event file"]);
}

#[test]
fn scalars_that_tensorboard_writes_as_tensors_are_read() {
    const SCRIPT: &str = "
import sys
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter
from tensorboard.util.tensor_util import make_tensor_proto
writer = EventFileWriter(sys.argv[1])
tensors = [make_tensor_proto(kind(-2)) for kind in (np.float32, np.float64, np.int32, np.int64)]
packed = make_tensor_proto(np.float32(0))
packed.ClearField('float_val')
packed.tensor_content = np.float32(-2).tobytes()
others = [make_tensor_proto(np.zeros(2, np.float32)), make_tensor_proto('text')]
for step, tensor in enumerate([*tensors, packed, *others]):
    event = Event(step=step, wall_time=2e9 + step)
    event.summary.value.add(tag='gain', tensor=tensor)
    writer.add_event(event)
writer.close()
";
    let mut study = Study::new();
    python(SCRIPT, &study.path("a"));
    assert_eq!(study.points(), [0.0, 1.0, 2.0, 3.0, 4.0].map(|step| (step, -2.0)));
    study.options.x = Some("seconds".to_owned());
    let points = study.points();
    assert!((points[4].0 - points[0].0 - 4.0).abs() < 1e-3);
}

#[test]
fn monitor_files_of_one_folder_are_workers_of_one_run() {
    let mut study = Study::new();
    study.write(
        "0.monitor.csv",
        "#{\"t_start\": 100.0, \"env_id\": \"Lift\"}\nr,l,t\r\n1,10,1.0\r\n3,30,5.0\r\n",
    );
    study.write("1.monitor.csv", "#{\"t_start\": 102.0, \"env_id\": \"Lift\"}\nr,l,t\r\n2,20,0.5\r\n");
    for (x, expected) in
        [("steps", [10.0, 30.0, 60.0]), ("episodes", [1.0, 2.0, 3.0]), ("seconds", [1.0, 2.5, 5.0])]
    {
        study.options.x = Some(x.to_owned());
        assert_eq!(study.points(), [(expected[0], 1.0), (expected[1], 2.0), (expected[2], 3.0)]);
    }
}

#[test]
fn a_monitor_file_is_known_by_its_columns() {
    assert_eq!(Study::of("R;L;T\n1,5;10;0,1\n2,5;10;0,2\n").points(), [(10.0, 1.5), (20.0, 2.5)]);
}
