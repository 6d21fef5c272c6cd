use hdf5_pure::{AttrValue, FileBuilder};

use super::*;

/// The elbow's joint stands after its child, and the box's comes last.
const MODEL: &str = r#"<mujoco><worldbody>
    <body><body><joint name="wrist"/></body><joint name="elbow"/></body>
    <body><joint name="r_gripper_l_finger_joint" type="slide"/><joint name="r_gripper_r_finger_joint" type="slide"/></body>
    </worldbody><actuator><motor joint="elbow"/></actuator></mujoco>"#;

/// Each row is a time and the elbow's angle. The gripper is open while the angle is below 1.
fn write(folder: &Path, episodes: &[(&str, &[[f64; 2]])]) -> PathBuf {
    let mut file = FileBuilder::new();
    let mut data = file.create_group("data");
    for (name, rows) in episodes {
        let state = |&[time, angle]: &[f64; 2]| {
            [time, angle, 7.0, if angle < 1.0 { 0.03 } else { 0.0 }, 0.0, 0.0, 0.0, 0.0, 0.0]
        };
        let mut group = data.create_group(name);
        group.set_attr("model_file", AttrValue::String(MODEL.to_owned()));
        let states: Vec<_> = rows.iter().flat_map(state).collect();
        group.create_dataset("states").with_f64_data(&states).with_shape(&[rows.len() as u64, 9]);
        data.add_group(group.finish());
    }
    file.add_group(data.finish());
    file.write(folder.join("demo.hdf5")).unwrap();
    folder.join("demo.hdf5")
}

fn resampled(path: &Path) -> Result<Demonstrations> {
    load(path, &DemosConfig::default(), 10.0)
}

#[test]
fn episodes_sort_by_number_and_are_resampled_by_the_clock() {
    let folder = tempfile::tempdir().unwrap();
    let uneven = [[1.0, 0.0], [1.05, 0.9], [1.05, 0.5], [1.15, 1.5], [1.2, 4.0]];
    write(folder.path(), &[("demo_10", &[[0.0, 0.0]]), ("demo_2", &uneven)]);
    let found = read(folder.path()).unwrap();
    assert_eq!(
        (&names(&found)[..2], learned(&found)),
        (&["elbow", "wrist"][..], words("elbow right_gripper"))
    );
    assert_eq!([&found.episodes[0].name, &found.episodes[1].name], ["demo_2", "demo_10"]);
    assert_eq!(found.warnings.len(), 4, "{:?}", found.warnings);
    let episode = &resampled(folder.path()).unwrap().episodes[0];
    assert_eq!(episode.column(0).to_vec(), [0.0, 1.0, 4.0]);
    assert_eq!(episode.column(found.column_index("right_gripper").unwrap()).to_vec(), [1.0, 1.0, 0.0]);
}

#[test]
fn bad_values_are_named_with_their_place() {
    let folder = tempfile::tempdir().unwrap();
    let fails = |rows: &[[f64; 2]], expected: &str| {
        let message = error(&write(folder.path(), &[("demo_1", rows)]));
        assert!(message.contains("demo.hdf5") && message.contains(expected), "{message}");
    };
    fails(&[[0.0, 0.0], [0.1, f64::NAN]], "demo_1, row 2: elbow is NaN");
    fails(&[[0.0, 0.0], [f64::NAN, 0.0]], "demo_1, row 2: the time is NaN");
    fails(&[[0.0, 0.0], [0.2, 0.0], [0.1, 0.0]], "row 3: time runs back");
    let nanoseconds = write(folder.path(), &[("demo_1", &[[0.0, 0.0], [1e8, 0.0]])]);
    read(&nanoseconds).unwrap();
    assert!(format!("{:#}", resampled(&nanoseconds).unwrap_err()).contains("in seconds"));
}

#[test]
fn a_missing_foreign_or_cut_off_file_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    assert!(error(&folder.path().join("absent")).contains("no such file"));
    assert!(error(folder.path()).contains("holds no HDF5"));
    let path = write(folder.path(), &[("demo_1", &[[0.0, 0.0]; 40])]);
    let whole = std::fs::read(&path).unwrap();
    for length in (8..whole.len()).step_by(61) {
        std::fs::write(&path, &whole[..length]).unwrap();
        assert!(error(&path).contains("cut off"), "{length}: {}", error(&path));
    }
    for (bytes, expected) in
        [("", "empty"), ("a,b", "no rows of numbers"), ("version https://git-lfs.github.com", "LFS")]
    {
        std::fs::write(&path, bytes).unwrap();
        assert!(error(&path).contains(expected));
    }
}

#[test]
fn no_damaged_byte_panics() {
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), &[("demo_1", &[[0.0, 0.0], [0.1, 0.2]])]);
    let whole = std::fs::read(&path).unwrap();
    let refused = (0..whole.len()).filter(|&index| {
        let mut bytes = whole.clone();
        bytes[index] ^= 0xa5;
        std::fs::write(&path, bytes).unwrap();
        resampled(&path).is_err()
    });
    assert!(refused.count() > 100);
}

#[test]
fn the_built_in_lifts_are_in_the_published_order_with_their_credit() {
    let lifts = read(Path::new(HUMAN_LIFTS)).unwrap();
    assert_eq!(
        [0, 7, 14, 15].map(|index| names(&lifts)[index]),
        ["left_s0", "right_s0", "left_gripper", "right_gripper"]
    );
    assert_eq!((lifts.episodes.len(), lifts.rate_hz()), (2, Some(10.0)));
    assert!(lifts.credit.unwrap().contains("Stanford Vision and Learning Lab"));
}

fn shared(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data").join(path)
}

#[test]
#[ignore = "needs ../shared/data"]
fn shared_data_resamples_to_the_built_in_lifts() {
    let original = resampled(&shared("robosuite-0.3/BaxterLift")).unwrap();
    let built_in = read(Path::new(HUMAN_LIFTS)).unwrap();
    assert_eq!((learned(&original), original.columns.len()), (learned(&built_in), built_in.columns.len()));
    for (place, column) in built_in.columns.iter().enumerate() {
        let own = original.columns.iter().position(|own| own == column).unwrap();
        for (original, built_in) in original.episodes.iter().zip(&built_in.episodes) {
            assert!(
                (&original.column(own) - &built_in.column(place))
                    .iter()
                    .all(|difference| difference.abs() < 1e-5)
            );
        }
    }
}
