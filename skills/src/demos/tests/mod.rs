//! Files that Python's own libraries write are tested through the command line.

mod robosuite;
mod text;

use std::fs;

use zpolicy_kernels::Stream;

use super::*;

fn error(path: &Path) -> String {
    format!("{:#}", read(path).unwrap_err())
}

fn names(found: &Demonstrations) -> Vec<&str> {
    found.columns.iter().map(|column| column.name.as_str()).collect()
}

fn learned(found: &Demonstrations) -> Vec<String> {
    found.learned_columns().into_iter().map(|column| column.name).collect()
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(str::to_owned).collect()
}

/// Spoils a file in many ways. Whatever still loads must be sound. Returns how many were refused.
fn spoil(path: &Path, config: &DemosConfig) -> usize {
    let whole = fs::read(path).unwrap();
    let mut stream = Stream::new(0, "spoil", 0);
    let refused = (0..400).filter(|_| {
        let mut bytes = whole.clone();
        let at = stream.below(whole.len());
        match stream.below(4) {
            0 => bytes.truncate(at),
            1 => bytes[at] = stream.below(256) as u8,
            2 => drop(bytes.drain(at..whole.len().min(at + stream.below(20)))),
            _ => bytes.insert(at, b",;\n\"'{}:-e9 "[stream.below(12)]),
        }
        fs::write(path, bytes).unwrap();
        let Ok(found) = load(path, config, 10.0) else { return true };
        for episode in &found.episodes {
            assert_eq!(episode.values.dim(), (episode.rows(), found.columns.len()));
            assert!(episode.values.iter().all(|value| value.is_finite()));
        }
        false
    });
    refused.count()
}

#[test]
fn columns_are_chosen_by_name_pattern_and_pose_space() {
    let chosen = |columns: &str| {
        let found =
            load(HUMAN_LIFTS.as_ref(), &DemosConfig { columns: words(columns), ..Default::default() }, 10.0)?;
        anyhow::Ok(learned(&found))
    };
    for (space, size) in [
        ("left-arm", 7),
        ("right_arm", 7),
        ("both-arms", 14),
        ("arms-grippers", 16),
        ("arms-grippers-head", 17),
    ] {
        assert_eq!(chosen(space).unwrap().len(), size, "{space}");
    }
    assert_eq!(
        chosen("Right_Gripper *t_s* left_s0").unwrap(),
        words("right_gripper left_s0 left_s1 right_s0 right_s1")
    );
    assert!(format!("{:#}", chosen("elbow").unwrap_err()).contains("`elbow`, but the columns are left_s0"));
    assert!(format!("{:#}", chosen("both-hands").unwrap_err()).contains("skills.space=hands"));
}

#[test]
fn an_archive_gives_back_its_episodes_choice_and_credits_and_survives_damage() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("lifts.npz");
    let config = DemosConfig { columns: words("right-arm"), ..Default::default() };
    convert(&[HUMAN_LIFTS.into()], &config, None, &["our lab".into()], &out).unwrap();
    let original = read(HUMAN_LIFTS.as_ref()).unwrap();
    let copy = read(&out).unwrap();
    assert_eq!((copy.format, &copy.columns, copy.learned_columns().len()), ("archive", &original.columns, 7));
    assert_eq!(copy.credit, original.credit.map(|credit| credit + "; our lab"));
    assert_eq!(copy.episodes.len(), 2);
    for (copy, original) in copy.episodes.iter().zip(&original.episodes) {
        assert_eq!(
            (&copy.name, &copy.times, &copy.values),
            (&original.name, &original.times, &original.values)
        );
    }
    assert!(spoil(&out, &DemosConfig::default()) > 350);
}

#[test]
fn an_array_survives_damage_and_an_absurd_one_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("array.npy");
    let write = |shape: &str| {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n");
        fs::write(
            &path,
            [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &[0; 48]].concat(),
        )
        .unwrap();
    };
    for (shape, cause) in [
        ("(99999999999, 99999999999)", "over the limit"),
        ("(9999999, 3)", "far more than"),
        ("(5, 3)", "cut off, after 12 of 15"),
    ] {
        write(shape);
        assert!(error(&path).contains(cause), "{}", error(&path));
    }
    write("(4, 3)");
    assert!(error(&path).contains("demos.rate_hz"));
    let config = DemosConfig { rate_hz: Some(10.0), ..Default::default() };
    assert_eq!(load(&path, &config, 10.0).unwrap().episodes[0].values.dim(), (4, 3));
    assert!(spoil(&path, &config) > 200);
}

impl Demonstrations {
    /// The reciprocal of the usual time step. `None` if no episode has two distinct times.
    fn rate_hz(&self) -> Option<f64> {
        let mut steps = summary::Steps::default();
        self.episodes.iter().for_each(|episode| steps.add(&episode.times));
        steps.rate_hz()
    }
}
