//! The bytes that a data set's pictures become.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use zpolicy_files::picture::{Crop, Span};
use zpolicy_skills::demos::{DemosConfig, Wanted, load_as_recorded};

use crate::support::{Desk, in_checkout};

fn desk(calls: &str) -> Desk {
    let desk = Desk::new().with_fixture("write_frames.py");
    desk.python(&format!("from write_frames import *; {calls}"));
    desk
}

/// Returns every row's picture, at 10 Hz, as two pixels one above the other.
fn frames(path: &Path, channels: usize, crop: Crop, span: Option<Span>) -> Result<Vec<Vec<u8>>> {
    let wanted = Wanted::new(vec![("front".to_owned(), [2, 1, channels], crop, span)])?;
    let config = DemosConfig { rate_hz: Some(10.0), ..Default::default() };
    let found = load_as_recorded(path, &config, 10.0, Some(&wanted))?;
    found.episodes.iter().flat_map(|episode| &episode.frames).map(|frame| frame.read()).collect()
}

fn colours(path: &Path) -> Result<Vec<Vec<u8>>> {
    frames(path, 3, Crop::WHOLE, None)
}

fn depths(path: &Path, span: Option<Span>) -> Result<Vec<u8>> {
    Ok(frames(path, 1, Crop::WHOLE, span)?.iter().map(|frame| frame[0]).collect())
}

/// Tells by its colour which of the written pictures each row has.
fn numbers(path: &Path) -> Vec<u8> {
    let number = |frame: &Vec<u8>| {
        assert!(frame[1].abs_diff(100) < 4 && frame[2] < 4, "{}: {frame:?}", path.display());
        (frame[0] + 2) / 4
    };
    colours(path).unwrap().iter().map(number).collect()
}

fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, wanted: &[&str]) {
    let message = format!("{:#}", outcome.unwrap_err());
    assert!(wanted.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn a_file_in_each_row_is_a_picture() {
    let desk = desk(
        "files_in_rows(); zarr('chunks', 'imagecodecs_jpeg', encoded(colours(), 'jpeg')); zarr_of_strings('fixed')",
    );
    let written =
        ["ragged.h5", "equal.h5", "strings.h5", "aloha-1000.h5", "aloha-5000.h5", "chunks", "fixed"];
    let stored = ["png-2", "png-3", "sharded-pictures"]
        .map(|name| in_checkout(&format!("tests/fixtures/stores/{name}.zarr.zip")));
    for path in written.map(|name| desk.path(name)).iter().chain(&stored) {
        assert_eq!(numbers(path), Vec::from_iter(0..60), "{}", path.display());
    }
    for name in written {
        let found = desk.json(&format!("demos inspect {name}"));
        assert_eq!(
            [&found["pictures"], &found["columns"]].map(|list| list.as_array().unwrap().len()),
            [1, 2]
        );
        assert!(!found["warnings"].to_string().contains("left out"), "{found}");
    }
    assert_refused(
        colours(&desk.path("broken.h5")),
        &["observations/front", "row 3", "neither JPEG nor PNG"],
    );
}

#[test]
fn jpeg_xl_stops_only_a_task_that_wants_it() {
    let desk = desk("zarr('umi', 'imagecodecs_jpegxl', [bytes(9)] * ROWS)");
    assert_eq!(desk.json("demos inspect umi")["pictures"], json!(["front"]));
    assert_refused(colours(&desk.path("umi")), &["front", "JPEG XL"]);
}

#[test]
fn depth_takes_the_tasks_scale_in_every_episode() {
    let desk = desk("depths()");
    let drawn = Some(Span::of_depth(3.0));
    for name in ["metres.h5", "millimetres.h5", "png.h5"] {
        let found = depths(&desk.path(name), drawn).unwrap();
        assert_eq!([found[0], found[2], found[3], found[4]], [51, 51, 255, 255], "{name}");
    }
    assert_eq!(depths(&desk.path("metres.h5"), Some(Span::new(0.0, 10.0))).unwrap(), [15, 23, 15, 179, 0]);
    assert_refused(depths(&desk.path("mistaken.h5"), drawn), &["nearest depth in them is 600", "metres"]);
}

#[test]
fn a_gymnasium_picture_of_floats_spans_its_bounds() {
    let desk = desk("episodes('far.h5', np.full((8, 16, 16), 9, 'f4'), name='depth')");
    desk.write(
        "sonar.py",
        "import gymnasium, numpy
class Env(gymnasium.Env):
    action_space = gymnasium.spaces.Box(-1, 1, (2,))
    observation_space = gymnasium.spaces.Dict(depth=gymnasium.spaces.Box(0, 4, (16, 16)))
    def reset(self, *, seed=None, options=None):
        return {'depth': numpy.ones((16, 16), 'f4')}, {}
    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}
",
    );
    desk.refuses("train gym:sonar:Env task.cameras=depth skills.demos=far.h5", &["no further than 4"]);
}

#[test]
fn float_colours_have_one_scale_for_a_data_set() {
    let desk = desk("float_colours()");
    for name in ["to-255", "to-1"] {
        assert_eq!(colours(&desk.path(name)).unwrap(), [[1; 6], [1; 6], [200; 6], [200; 6]], "{name}");
    }
}

#[test]
fn opengls_pictures_are_turned_upright_before_they_are_cropped() {
    let desk = desk("libero('opengl'); libero('opencv')");
    for name in ["opengl.h5", "opencv.h5"] {
        let top_half = frames(&desk.path(name), 3, Crop::parse("0:0:1:0.5").unwrap(), None).unwrap();
        assert_eq!(top_half[0], [255, 255, 255, 0, 0, 0], "{name}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn ffmpeg_gives_each_row_the_frame_of_its_time() {
    let desk = desk(
        "lerobot('trimmed', [1.1, 1.2, 1.3], 10, 20); lerobot('faster', [0, 0.1, 0.2], 30, 9); \
         lerobot('slower', [0, 0.1, 0.2], 6, 2); lerobot('later', [0.2, 0.3, 0.4], 30, 60, 1.0); \
         lerobot('drifting', [0.3, 0.4, 0.5], 30, 3); lerobot('short', [0.3, 0.4, 0.5], 30, 8); \
         lerobot_cut('cut'); lerobot_depth('depth', [0.6, 1.2, 2.4])",
    );
    for (name, wanted) in [
        ("trimmed", [11, 12, 13]),
        ("cut", [11, 12, 13]),
        ("faster", [0, 3, 6]),
        ("slower", [0, 1, 1]),
        ("later", [36, 39, 42]),
        ("drifting", [0, 1, 2]),
    ] {
        assert_eq!(numbers(&desk.path(name)), wanted, "{name}");
    }
    assert_refused(colours(&desk.path("short")), &["0.mp4", "row 1 of 3 is stamped 0.300 s"]);
    assert_eq!(depths(&desk.path("depth"), Some(Span::of_depth(3.0))).unwrap(), [51, 102, 204]);
}
