//! Discovery and planning on made-up play.

use itertools::{Itertools, iproduct};
use ndarray::Array2;
use zpolicy_kernels::Stream;

use super::commuting::commuting_plan;
use super::{Play, discover};

const ROWS: usize = 4;
const COLUMNS: usize = 6;
const SWITCHES: usize = ROWS * COLUMNS;
/// A press takes this many steps.
const PRESS: usize = 30;

/// A switch also flips its neighbours.
fn press(lights: &mut [f32], switch: usize) {
    let apart = |other: usize| {
        (other / COLUMNS).abs_diff(switch / COLUMNS) + (other % COLUMNS).abs_diff(switch % COLUMNS)
    };
    (0..SWITCHES).filter(|&other| apart(other) <= 1).for_each(|other| lights[other] = 1.0 - lights[other]);
}

/// A row is the hand's place and speed, a contact that comes with each press, and the lights, all with noise.
fn play() -> Play {
    let stream = &mut Stream::new(0, "play", 0);
    let mut episode = |_| {
        let mut lights = [0.0; SWITCHES];
        let mut values = Vec::new();
        for (presses, step) in iproduct!(0..40, 0..PRESS) {
            if step == PRESS / 2 {
                press(&mut lights, stream.below(SWITCHES));
            }
            let angle = 0.13 * (presses * PRESS + step) as f32;
            let robot = [angle.sin(), angle.cos(), f32::from(step.abs_diff(PRESS / 2) < 3)];
            values.extend(robot.iter().chain(&lights).map(|value| value + 0.02 * stream.normal()));
        }
        Array2::from_shape_vec((40 * PRESS, 3 + SWITCHES), values).unwrap()
    };
    Play { episodes: (0..20).map(&mut episode).collect(), rewards: vec![Vec::new(); 20] }
}

#[test]
fn each_light_is_an_object_each_press_a_kind_and_the_shortest_plan_is_found() {
    let found = discover(&play(), &["column"; 3 + SWITCHES], (0, false), &[], 20.0).unwrap();
    let world = found.world;
    let columns = world.objects.iter().map(|object| object.columns.clone()).collect_vec();
    assert_eq!(columns, (3..3 + SWITCHES).map(|column| vec![column]).collect_vec());
    assert_eq!((world.kinds.len(), found.events.len()), (SWITCHES, 20 * 40));
    for event in &found.events {
        // Noise may now and then pass for the end of a move.
        assert!(event.is_typical && (event.end % PRESS).abs_diff(PRESS / 2) <= world.window, "{event:?}");
    }
    assert!(world.rewarded.iter().all(Option::is_none));

    // On this board every pattern has just one set of presses.
    let pressed = (0..SWITCHES).filter(|switch| switch % 5 != 0).collect_vec();
    let mut goal = [0.0; SWITCHES];
    pressed.iter().for_each(|&switch| press(&mut goal, switch));
    let is_met = |object: usize, place: &[f32]| (place[0] - goal[object]).abs() < 0.5;
    let mut places = vec![vec![0.0]; SWITCHES];
    let plan = commuting_plan(&world, &places, is_met).unwrap();
    assert_eq!(plan.len(), pressed.len());
    for kind in plan {
        places = world.after(&places, &world.intent(kind, &places, &[]).unwrap());
    }
    assert!(places.iter().enumerate().all(|(object, place)| is_met(object, place)));

    world.check(3 + SWITCHES).unwrap();
    let mut damaged = world;
    damaged.kinds[0].effects[0].object = SWITCHES;
    assert!(damaged.check(3 + SWITCHES).is_err());
}

#[test]
fn a_cube_that_a_drawer_drags_along_one_axis_is_one_object() {
    let stream = &mut Stream::new(0, "play", 0);
    let mut episode = |_| {
        let [mut x, mut y, mut drawer] = [0.0, 0.0, 0.0];
        let mut values = Vec::new();
        for (event, step) in iproduct!(0..40, 0..PRESS) {
            if step == PRESS / 2 && stream.below(3) == 0 {
                [x, y] = [stream.normal(), 0.3 * stream.normal()];
            } else if step == PRESS / 2 {
                let pull = 1.0 - 2.0 * drawer;
                drawer += pull;
                y += pull * f32::from(x > 0.7);
            }
            let angle = 0.13 * (event * PRESS + step) as f32;
            values.extend([angle.sin(), (1.7 * angle).cos(), x, y, drawer]);
        }
        Array2::from_shape_vec((40 * PRESS, 5), values).unwrap()
    };
    let play = Play { episodes: (0..20).map(&mut episode).collect(), rewards: vec![Vec::new(); 20] };
    let world = discover(&play, &["column"; 5], (0, false), &[], 20.0).unwrap().world;
    assert_eq!(world.objects.into_iter().map(|object| object.columns).collect_vec(), [vec![2, 3], vec![4]]);
}
