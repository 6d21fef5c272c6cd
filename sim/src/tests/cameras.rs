//! Cameras as observations, and the task whose cue must be remembered.

use super::task_file::{task_with, try_task};
use super::*;

/// A camera looks straight down from 1 m at a red box that is 0.2 m high, and slides along x.
const MODEL: &str = "<statistic center='0 0 0' extent='0.5'/><worldbody><geom type='plane' size='0 0 1'/>
    <camera name='top' pos='0 0 1' fovy='90'/>
    <body pos='0 0 0.1'><joint name='x' type='slide' axis='1 0 0' range='-1 1'/>
    <geom type='box' size='0.1 0.1 0.1' rgba='1 0 0 1' contype='0' conaffinity='0'/></body></worldbody>
    <actuator><velocity joint='x' kv='500'/></actuator>";
const SPEC: &str = "rewards.x = { joint = 'x' }";

fn seeing(cameras: &[&str]) -> TaskConfig {
    TaskConfig {
        cameras: cameras.iter().map(|&name| name.to_owned()).collect(),
        image_size: 16,
        ..Default::default()
    }
}

#[test]
fn colour_and_depth_show_the_present_state() {
    let task = task_with(MODEL, SPEC, seeing(&["top", "top:depth"]));
    assert_eq!(Vec::from_iter(task.spec().images.iter().map(|image| image.bytes())), [768, 256]);
    assert!((task.spec().images[1].span.unwrap().high - 2.5).abs() < 0.01);
    let mut environment = task.environment().unwrap();
    // The picture's 16 columns span 1.6 m at the height of the box's top. Depth is in 255ths of 2.5 m.
    for columns in [[7, 8], [11, 12]] {
        let frame = environment.images().unwrap();
        let is_red =
            |&column: &usize| frame[3 * (8 * 16 + column)] > 120 && frame[3 * (8 * 16 + column) + 1] < 60;
        assert!(columns.iter().all(is_red) && !is_red(&2) && !is_red(&14));
        assert_eq!([columns[0], columns[1], 2].map(|column| frame[768 + 8 * 16 + column]), [82, 82, 102]);
        (0..8).for_each(|_| _ = environment.step(&[1.0]).unwrap());
    }
    let blank = task_with(MODEL, SPEC, TaskConfig { blank: true, ..seeing(&["view"]) });
    assert_eq!(blank.environment().unwrap().images().unwrap(), [128; 768]);
    for (cameras, wanted) in [(&["side"][..], "It has: top"), (&["top", "top"], "twice")] {
        let error = format!("{:#}", try_task(MODEL, SPEC, seeing(cameras)).err().unwrap());
        assert!(error.contains(wanted), "{error}");
    }
}

/// MuJoCo's frustum for this lens reaches, at a distance of 1, from -0.25 to 0.75 across and from 0.5 to -1 down.
#[test]
fn a_camera_with_intrinsics_has_mujocos_frustum() {
    for lens in ["focal='0.004 0.002' principal='0.001 0.0005'", "focalpixel='64 32' principalpixel='16 8'"] {
        let model =
            MODEL.replace("fovy='90'", &format!("resolution='64 48' sensorsize='0.004 0.003' {lens}"));
        let task = task_with(&model, SPEC, TaskConfig { image_size: 48, ..seeing(&["top", "top:depth"]) });
        let frame = task.environment().unwrap().images().unwrap();
        let (colours, depths) = frame.split_at(3 * 48 * 48);
        // The box's top spans an eighth of its distance either way.
        for pixel in 0..48 * 48 {
            let is_box = (6..18).contains(&(pixel % 48)) && (12..20).contains(&(pixel / 48));
            let is_red = colours[3 * pixel] > 120 && colours[3 * pixel + 1] < 60;
            assert_eq!([is_red, depths[pixel] == 82], [is_box; 2], "{lens}: {pixel}");
        }
    }
}

#[test]
fn only_the_picture_tells_where_the_cube_is() {
    let mut environment =
        environment(TaskConfig { cameras: vec!["view".into()], ..named("sawyer-lift-pixels") });
    let mut snapshot = environment.snapshot().unwrap();
    let before = (observation(&*environment), environment.images().unwrap());
    let names = Task::new(&named("sawyer-lift-pixels")).unwrap().position_names();
    snapshot.state[1 + names.iter().position(|name| name == "cube.y").unwrap()] += 0.01;
    environment.restore(&snapshot).unwrap();
    assert!(observation(&*environment) == before.0 && environment.images().unwrap() != before.1);
}

#[test]
fn after_the_delay_nothing_shows_the_cue_or_what_was_done_meanwhile() {
    let config = TaskConfig { delay: 3, ..named("sawyer-recall") };
    let mut first = environment(config.clone());
    let mut second = environment(config);
    assert_eq!(first.spec().horizon, 43);
    let cues =
        Vec::from_iter((0..40).map(|episode| *start(&mut *first, Split::Val, episode).last().unwrap()));
    assert!(cues.iter().all(|cue| cue.abs() == 1.0) && cues.iter().sum::<f32>().abs() < 20.0, "{cues:?}");

    // The state ends with the one mocap body's position and orientation.
    let mut other = first.snapshot().unwrap();
    let side = other.state.len() - 6;
    other.state[side] *= -1.0;
    second.restore(&other).unwrap();
    assert_eq!(*observation(&*second).last().unwrap(), -cues[39]);
    for is_held in [true, true, true, false] {
        first.step(&[1.0; 8]).unwrap();
        second.step(&[-1.0; 8]).unwrap();
        assert_eq!(observation(&*first) == observation(&*second), is_held);
    }
}
