//! MuJoCo Warp against native MuJoCo. `scripts/gpu/check_warp.sh` runs these.

use super::task_file::task_with;
use super::*;
use crate::{Diverged, Notice, Simulator, Snapshot};

/// A pusher with a geared servo, a finger and a free motor, beside a box and a marker that are placed at random.
const MODEL: &str = "<option timestep='0.01' integrator='implicitfast'/><asset><mesh name='foot' file='foot.obj'/></asset>
    <worldbody><geom type='plane' size='0 0 1'/><geom type='mesh' mesh='foot' pos='0 2 0' contype='0' conaffinity='0'/>
    <body name='box' pos='0.3 0 0.05'><freejoint/><geom type='box' size='0.05 0.05 0.05'/></body>
    <body name='mark' mocap='true' pos='0.6 0 0'/>
    <body name='pusher' pos='0 0 0.05'><joint name='x' type='slide' axis='1 0 0' damping='30'/><geom size='0.04'/></body>
    <body pos='0 1 1'><joint name='finger' type='slide' axis='1 0 0' damping='30'/><geom size='0.04'/></body>
    <body pos='0 2 1'><joint name='wheel' damping='1'/><geom size='0.1'/></body></worldbody>
    <actuator><position joint='x' kp='100' gear='2'/><position name='finger' joint='finger' kp='900' timeconst='0.05'/>
    <motor name='wheel' joint='wheel' ctrlrange='-1 3'/></actuator>";
const SPEC: &str = "reset.bodies = { box.x = [0.2, 0.3], mark.y = [-0.1, 0.1] }
    observe = { positions = ['box', 'mark'], noise.joint_pos = 0.01 }
    rewards = { near.distance = ['box', 'mark'], touch.contact = ['pusher', 'box'] }
    [control]
    target_reach = 0.1
    target_ranges = [[-1, 0.4]]
    actuators = ['wheel']
    grippers.hand = { actuators = ['finger'], open = 0.04, closed = 0 }";
const STEPS: usize = 12;

fn started(model: &str, spec: &str, simulator: Simulator, count: u64) -> Vec<Box<dyn Environment>> {
    let task = task_with(model, spec, TaskConfig { simulator, ..TaskConfig::default() });
    let one = |episode| {
        let mut environment = task.environment().unwrap();
        start(&mut *environment, Split::Val, episode);
        environment
    };
    (0..count).map(one).collect()
}

/// [steps × actions], with the pusher's target in place of its action. It runs out of reach, and of range.
fn commands(steps: usize) -> Vec<f32> {
    (0..steps)
        .flat_map(|step| [0.08 * step as f32, if step < 5 { 1.0 } else { -1.0 }, 0.3 * step as f32 - 1.5])
        .collect()
}

/// Returns each step's observation and reward.
fn follow(environment: &mut dyn Environment, commands: &[f32]) -> Vec<f32> {
    let step = |command: &[f32]| {
        let action = [(command[0] - pose(environment)[0]) / 0.1, command[1], command[2]];
        let reward = environment.step(&action).unwrap().reward;
        [observation(environment), pose(environment), vec![reward]].concat()
    };
    commands.chunks(3).flat_map(step).collect()
}

fn flying(mut snapshot: Snapshot) -> Snapshot {
    // After the time and ten positions come the velocities.
    snapshot.state[11..20].fill(9e9);
    snapshot
}

fn largest_gap(first: &[f32], second: &[f32]) -> f32 {
    first.iter().zip(second).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}

#[test]
#[ignore = "needs MuJoCo Warp"]
fn on_warp_segments_of_many_worlds_are_single_steps_and_follow_native_mujoco() {
    let mut worlds = started(MODEL, SPEC, Simulator::Warp, 3);
    let lengths = [STEPS, 4, STEPS];
    for (world, steps) in worlds.iter_mut().zip(lengths) {
        world.expect(Notice::Steps { commands: &commands(steps), has_targets: true });
    }
    let natives = started(MODEL, SPEC, Simulator::Mujoco, 3);
    for ((mut world, mut native), steps) in worlds.into_iter().zip(natives).zip(lengths) {
        let start = world.snapshot().unwrap();
        let commands = commands(steps);
        let at_once = follow(&mut *world, &commands);
        let due = follow(&mut *native, &commands);
        assert!(largest_gap(&at_once, &due) < 2e-3, "{at_once:?}\n{due:?}");
        assert_ne!(at_once, due, "Warp did not run");
        world.restore(&start).unwrap();
        assert_eq!(follow(&mut *world, &commands), at_once);
        let box_x = world.spec().observation_names().position(|name| name == "box_pos.x").unwrap();
        assert_eq!(
            observation(&*world)[box_x] > 0.4,
            steps == STEPS,
            "the box is pushed only in the long segments"
        );
    }
}

#[test]
#[ignore = "needs MuJoCo Warp"]
fn on_warp_no_contact_is_dropped_for_lack_of_room() {
    // Only the feet that come last hold up the far end.
    let feet = String::from_iter(
        (0..90).map(|foot| format!("<geom size='0.05' pos='0 {} 0'/>", -0.02 * f64::from(foot))),
    );
    let model = MODEL.replace("<geom type='box' size='0.05 0.05 0.05'/>", &feet);
    let mut worlds = started(&model, SPEC, Simulator::Warp, 2);
    let commands = commands(2);
    // That holds even beside a world that blows up.
    let flying = flying(worlds[1].snapshot().unwrap());
    worlds[1].restore(&flying).unwrap();
    worlds
        .iter_mut()
        .for_each(|world| world.expect(Notice::Steps { commands: &commands, has_targets: true }));
    let warp = follow(&mut *worlds[0], &commands);
    let native = follow(&mut *started(&model, SPEC, Simulator::Mujoco, 1)[0], &commands);
    assert!(largest_gap(&warp, &native) < 1e-4, "{warp:?}\n{native:?}");
}

#[test]
#[ignore = "needs MuJoCo Warp"]
fn on_warp_a_world_that_blows_up_is_an_error_and_leaves_no_trace() {
    let mut world = started(MODEL, SPEC, Simulator::Warp, 1).remove(0);
    let sound = world.snapshot().unwrap();
    let before = follow(&mut *world, &commands(2));
    world.restore(&flying(sound.clone())).unwrap();
    assert!(world.step(&[0.0; 3]).unwrap_err().is::<Diverged>());
    world.restore(&sound).unwrap();
    assert_eq!(follow(&mut *world, &commands(2)), before);
}
