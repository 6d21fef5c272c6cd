//! What the columns of other tools' data sets mean, by their formats' own definitions.

use serde_json::{Value, json};

use crate::support::Desk;

const FILES: &str = "import h5py, json, os, numpy as np, pyarrow as pa, pyarrow.parquet as pq
rng = np.random.default_rng(0)
def rows(*shape): return rng.uniform(-0.4, 0.4, shape)
def at(*places): return np.isin(np.arange(9), places)
np.savez('starts', obs=rows(9, 2), actions=rows(9, 1), episode_starts=at(0, 4))
np.savez('rlds', observation=rows(9, 2), action=rows(9, 1), is_first=at(0, 4), is_last=at(3, 8), is_terminal=at(3), discount=np.ones(9))
np.savez('imitation', obs=rows(11, 2), acts=rows(9, 1), rews=np.arange(9), indices=[4], terminal=[True, False])
np.savez('stacked', obs=rows(2, 5, 2), actions=rows(2, 4, 1), rewards=np.ones((2, 4)), success=[True, False])
np.savez('ogbench', observations=rows(9, 2), actions=rows(9, 1), terminals=at(3, 8), qpos=100 * rows(9, 2))
np.savez('umi', eef_pos=rows(9, 3), eef_rot_axis_angle=np.tile([0, 0, 2], (9, 1)), gripper=at(1) * 1.0, start_pose=rows(9, 6), fps=10)
np.savez('ends', joint_position=rows(9, 2), end_position=rows(9, 6), fps=10)
with h5py.File('libero.hdf5', 'w') as file:
    file.create_group('data').attrs['problem_info'] = json.dumps({'language_instruction': '\"open the drawer\"'})
    file.update({f'data/demo_0/{name}': rows(9, 2) for name in ('actions', 'abs_actions', 'action_dict/pos', 'obs/last_action')})
def lerobot(folder, robot='', files=1, **features):
    os.makedirs(folder + '/meta'), os.makedirs(folder + '/data')
    features = {name.replace('__', '.'): own for name, own in features.items()}
    named = {name: {'names': own[0].split()} for name, own in features.items()}
    json.dump({'robot_type': robot, 'fps': 10, 'features': named}, open(folder + '/meta/info.json', 'w'))
    for number in range(files):
        pq.write_table(pa.table({name: (own[1] + number).tolist() for name, own in features.items()}), f'{folder}/data/{number}.parquet')
angles = np.linspace([10, -80], [40, -60], 9)
lerobot('annotated', observation__state=('a b', rows(9, 2)), action=('a b', rows(9, 2)), annotation__action__text=('', np.zeros(9)))
lerobot('cartesian', observation__state=('x y z rx ry rz gripper', rows(9, 7)), action=('a b', rows(9, 2)))
lerobot('openpi', state=('a b', rows(9, 2)), actions=('a b', rows(9, 2)))
lerobot('leader', observation__state=('a b', angles), action=('c d', angles + 2))
lerobot('deltas', observation__state=('a b', angles), action=('c d', rows(9, 2)))
lerobot('omx', 'omx_follower', observation__state=('a.pos gripper.pos', abs(angles)))
lerobot('counts', 'so101_follower', 3, observation__state=('a b', angles + 2048))";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.python(FILES);
    desk
}

fn facts(desk: &Desk, words: &str, keys: &str) -> Value {
    let found = desk.json(&format!("demos inspect {words}"));
    keys.split(' ').map(|key| found[key].clone()).collect()
}

#[test]
fn episodes_and_their_ends_follow_each_librarys_flags() {
    let desk = desk();
    let seen = json!(["observation", "observation", "action"]);
    let keys = "rows roles terminal_episodes time_limits";
    assert_eq!(facts(&desk, "starts.npz", keys), json!([[4, 5], seen, 0, 0]));
    assert_eq!(facts(&desk, "rlds.npz", keys), json!([[4, 5], seen, 1, 1]));
    assert_eq!(facts(&desk, "imitation.npz", keys), json!([[5, 6], seen, 1, 0]));
    assert_eq!(facts(&desk, "imitation.npz", "returns"), json!([[6.0, 30.0]]));
    assert_eq!(
        facts(&desk, "stacked.npz", "rows roles returns successes"),
        json!([[5, 5], seen, [4.0, 4.0], 1])
    );
    assert_eq!(
        facts(&desk, "ogbench.npz", "rows learned terminal_episodes time_limits"),
        json!([[4, 5], ["actions"], 0, 2])
    );
}

#[test]
fn only_joints_are_joints_and_only_actions_are_actions_and_a_guess_is_marked() {
    let desk = desk();
    let learned = |words: &str| {
        Vec::from_iter(
            facts(&desk, words, "learned")[0]
                .as_array()
                .unwrap()
                .iter()
                .map(|name| name.as_str().unwrap().to_owned()),
        )
        .join(" ")
    };
    assert_eq!(learned("umi.npz"), "gripper hand.x hand.y hand.z hand.qx hand.qy hand.qz hand.qw");
    assert_eq!(learned("ends.npz"), "joint_position.0 joint_position.1");
    assert_eq!(learned("libero.hdf5"), "actions.0 actions.1");
    assert_eq!(learned("cartesian"), "action.a action.b");
    assert_eq!(learned("openpi"), "a b");
    assert_eq!(facts(&desk, "libero.hdf5", "instructions"), json!([["open the drawer"]]));
    assert_eq!(
        facts(&desk, "annotated", "roles known_from"),
        json!([
            ["joint", "joint", "action", "action", "state"],
            ["guess", "guess", "format", "format", "format"]
        ])
    );
    let turn = &facts(&desk, "umi.npz", "ranges")[0];
    assert!((turn[turn.as_array().unwrap().len() - 2][0].as_f64().unwrap() - 1_f64.sin()).abs() < 1e-6);
}

#[test]
fn a_unit_reaches_the_targets_of_its_joints_and_each_doubt_is_said_once() {
    let desk = desk();
    assert_eq!(facts(&desk, "leader demos.degrees=true", "units warnings"), json!([vec!["degrees"; 4], []]));
    assert!(
        facts(&desk, "deltas demos.degrees=true", "warnings")
            .to_string()
            .contains("not converted from degrees: action.c")
    );
    assert_eq!(
        facts(&desk, "omx", "units warnings"),
        json!([["−100 to 100 of a calibrated range", "0 closed to 100 open"], []])
    );
    let warnings = &facts(&desk, "counts", "warnings")[0];
    assert!(
        warnings.as_array().unwrap().len() == 1 && warnings.to_string().contains("raw servo counts"),
        "{warnings}"
    );

    desk.write("takes/1.csv", "time,elbow (deg)\n0,0\n0.1,45\n");
    desk.write("takes/2.csv", "time,elbow_rad\n0,0\n0.1,-0.5\n");
    let range = &facts(&desk, "takes", "ranges")[0][0];
    assert_eq!([0, 1].map(|end| (1e3 * range[end].as_f64().unwrap()).round()), [-500.0, 785.0]);
}
