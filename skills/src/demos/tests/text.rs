use super::*;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }
}

fn column(found: &Demonstrations, name: &str) -> Vec<f32> {
    found.episodes[0].column(found.column_index(name).unwrap()).to_vec()
}

fn random_rows(stream: &mut Stream) -> Vec<[f64; 3]> {
    let rows = 2 + stream.below(20);
    let mut angle = || (stream.below(6001) as f64 - 3000.0) / 1000.0;
    (0..rows).map(|row| [row as f64 / 8.0, angle(), angle()]).collect()
}

fn assert_holds(found: &Demonstrations, rows: &[[f64; 3]], text: &str) {
    for (index, name) in [(1, "left_s0"), (2, "left_s1")] {
        assert_eq!(
            column(found, name),
            rows.iter().map(|row| row[index] as f32).collect::<Vec<_>>(),
            "{text}"
        );
    }
}

#[test]
fn a_table_is_the_same_however_it_was_saved() {
    let folder = Folder::new();
    for seed in 0..300 {
        let mut stream = Stream::new(seed, "table", 0);
        let rows = random_rows(&mut stream);
        let mut pick = |choices: &[&'static str]| choices[stream.below(choices.len())];
        let separator = pick(&[",", ", ", ";", "\t", " ", "|"]);
        let end = pick(&["\n", "\r\n", "\r", "\n\n"]);
        let mark = if separator.contains(',') { "." } else { pick(&[".", ","]) };
        let mut lines = vec![pick(&["", "Waving, take 2", "# made on Monday"]).to_owned()];
        lines.push(
            pick(&["time left_s0 left_s1", "Time LEFT_S0 Left_S1", "t left_s0[rad] left_s1"])
                .replace(' ', separator),
        );
        lines.extend(
            rows.iter().map(|row| row.map(|value| value.to_string().replace('.', mark)).join(separator)),
        );
        let text = lines.join(end) + pick(&["", end]);
        let bytes = match pick(&["plain", "marked", "wide"]) {
            "plain" => text.clone().into_bytes(),
            "marked" => format!("\u{feff}{text}").into_bytes(),
            _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        };
        let found = read(&folder.write("table", bytes)).unwrap_or_else(|error| panic!("{error:#}\n{text}"));
        assert_holds(&found, &rows, &text);
        assert_eq!(found.episodes[0].times, rows.iter().map(|row| row[0]).collect::<Vec<_>>());
    }
}

#[test]
fn dictionaries_and_messages_give_their_joints_in_any_order_among_gripper_rows() {
    let folder = Folder::new();
    for seed in 0..100 {
        let mut stream = Stream::new(seed, "messages", 0);
        let rows = random_rows(&mut stream);
        let mut mime = String::new();
        let mut ros = "%time,field.header.frame_id,field.name0,field.position0\n".to_owned();
        for &[time, first, second] in &rows {
            let stamp = 1_500_000_000_000_000_001 + (time * 1e9) as u64;
            let mut joints = [("left_s0", first), ("left_s1", second)];
            stream.shuffle(&mut joints);
            if stream.below(3) == 0 {
                mime += "{'l_gripper_l_finger_joint': 0.02}\n";
                ros += &format!("{stamp},,l_gripper_l_finger_joint,0.020833,0.0,0.0\n");
            }
            let [(a, x), (b, y)] = joints;
            let quote = ["'", "\""][stream.below(2)];
            mime += &format!("{{'{a}': {x:?}, u'{b}':{y:e}}}\n").replace('\'', quote);
            ros += &format!("{stamp},,{a},{b},{x},{y}{}\n", ",0.5,0.5".repeat(stream.below(3)));
        }
        assert_holds(&read(&folder.write("mime", &mime)).unwrap(), &rows, &mime);
        let found = read(&folder.write("ros", &ros)).unwrap();
        assert_holds(&found, &rows, &ros);
        assert_eq!((found.format, found.rate_hz()), ("rostopic", Some(8.0)));
        assert!(!ros.contains("finger") || column(&found, "left_gripper").iter().all(|&open| open == 1.0));
    }
}

#[test]
fn mime_keeps_every_twentieth_row_and_stretches_its_grippers() {
    let folder = Folder::new();
    for name in ["1/10", "1/9"] {
        let line =
            |row| format!("{{'head_pan': 0.0, 'right_s0': {}, 'left_s0': 0.5}}\n", f64::from(row) / 100.0);
        folder.write(&format!("{name}/joint_angles.txt"), (0..41).map(line).collect::<String>());
        folder.write(&format!("{name}/left_gripper.txt"), "100.0\n50.0\n0.0\n");
        folder.write(&format!("{name}/right_gripper.txt"), "100\n");
    }
    let found = load(folder.0.path(), &DemosConfig::default(), 10.0).unwrap();
    assert_eq!(names(&found), ["head_pan", "right_s0", "left_s0", "left_gripper", "right_gripper"]);
    assert_eq!(learned(&found), ["left_s0", "right_s0", "left_gripper", "right_gripper"]);
    assert_eq!(found.episodes[0].name, "1/9/joint_angles.txt");
    assert_eq!(
        [column(&found, "right_s0"), column(&found, "left_gripper")],
        [[0.0, 0.2, 0.4], [1.0, 0.5, 0.0]]
    );
    assert!(found.warnings.len() == 1 && found.warnings[0].contains("one row in 20"), "{:?}", found.warnings);
    let by_clock =
        load(folder.0.path(), &DemosConfig { rate_hz: Some(100.0), ..Default::default() }, 10.0).unwrap();
    assert_eq!((by_clock.episodes[1].rows(), by_clock.warnings.len()), (5, 0));

    folder.write("1/10/left_gripper.txt", "100\nnan\n");
    assert!(error(folder.0.path()).contains("1/10/joint_angles.txt: left_gripper.txt beside it: line 2"));
    let rest = load(folder.0.path(), &DemosConfig { skip_bad: true, ..Default::default() }, 10.0).unwrap();
    assert!(rest.episodes.len() == 1 && rest.warnings.concat().contains("1 of 2 files"));
}

#[test]
fn faults_are_named_with_their_file_and_line() {
    let folder = Folder::new();
    for (text, expected) in [
        ("time,a\n0,1\n\n0.1,nan\n", "line 4: a is NaN"),
        ("time,a\n0,1\n0.1,1e99\n", "line 3: a is 1e99"),
        ("time,a\n0,1\n0.1,\n", "line 3: a is empty"),
        ("time,a\n0,oops\n0.1,1\n", "line 2: a is `oops`"),
        ("time,a,b\n0,1,1\n0.1,1\n0.2,1,1\n", "line 3 has 2 cells where 3"),
        ("time,a\n0,1\n0,1,5\n", "semicolons"),
        ("time,a,b\n0,1,1\n0.1,1", "line 3 has 2 of 3 cells: the file is cut off"),
        ("time,a\n0,1\n0.2,1\n0.1,1\n", "line 4: time runs back"),
        ("time,a\n0,1\n0.1,90\n", "line 3: a is 90.0, which looks like degrees"),
        ("time,a\n0,1\n10,1\n", "demos.time_unit"),
        ("time,a,A\n0,1,1\n", "two columns are named a"),
        ("time,a,b\n0,1,(1.5)\n", "line 2: b is `(1.5)`"),
        ("about 1,2,3\n1,2,3\n", "line 1: column.0 is `about 1`"),
        ("a,b\n0,1\n", "demos.rate_hz"),
        ("{'a': 1, 'b': 1}\n{'a': 1}\n", "line 2 lacks b"),
        ("{'a': 1}\n{'a': nan}\n", "line 2: a is NaN"),
        ("{'a': 1}\n{'a': 1", "line 2 is incomplete: the file is cut off"),
        ("%time,field.name0,field.position0\n5,a,1\n4,a,1\n", "line 3: time runs back"),
        ("%time,field.name0,field.position0\n5,a,b,1,1,1\n", "line 2 names 2 joints and has 3 values"),
    ] {
        let message = error(&folder.write("take.csv", text));
        assert!(message.contains("take.csv") && message.contains(expected), "{text}\n{message}");
    }
}

#[test]
fn units_clocks_and_episodes_come_from_the_header_or_the_settings() {
    let folder = Folder::new();
    let degrees = DemosConfig { degrees: Some(true), ..Default::default() };
    for (text, config) in [
        ("Time (ms),a (deg)\n0,0\n100,90\n", DemosConfig::default()),
        ("time,a\nms,°\n0,0\n100,90\n", degrees.clone()),
        ("time,a\n0,0\n100,90\n", DemosConfig { time_unit: Some(TimeUnit::Ms), ..degrees.clone() }),
        ("stamp,a\n1700000000000000,0\n1700000000100001,90\n", degrees.clone()),
        (",time,a,note\n0,2024-02-29 23:59:59.95,0,up\n1,2024-03-01T00:00:00.05Z,90,down\n", degrees.clone()),
        ("step,a\n0,0\n1,90\n", DemosConfig { rate_hz: Some(10.0), ..degrees.clone() }),
        ("Take 2,\n0,0\n0.1,90\n", DemosConfig { names: words("time a"), ..degrees.clone() }),
        ("0 0\n0.1 90\n", DemosConfig { names: words("time a"), ..degrees.clone() }),
        ("episode,t,a\nup,0,0\nup,0.1,90\ndown,0,5\n", degrees.clone()),
    ] {
        let found = load(&folder.write("take.csv", text), &config, 10.0)
            .unwrap_or_else(|error| panic!("{error:#}\n{text}"));
        assert_eq!((names(&found), found.episodes[0].rows()), (vec!["a"], 2), "{text}");
        assert!((column(&found, "a")[1] - std::f32::consts::FRAC_PI_2).abs() < 1e-4, "{text}");
    }
}

#[test]
fn a_folder_is_one_data_set_whatever_the_order_of_its_columns() {
    let folder = Folder::new();
    folder.write("README.txt", "Two takes");
    folder.write("take2.csv", "time,a,b\n0,1,2\n");
    folder.write("take10.csv", "b;Time;a\n4;0;3\n");
    let values: Vec<_> =
        read(folder.0.path()).unwrap().episodes.into_iter().flat_map(|episode| episode.values).collect();
    assert_eq!(values, [1.0, 2.0, 3.0, 4.0]);
    folder.write("take11.csv", "time,a\n0,1\n");
    assert!(error(folder.0.path()).contains("take11.csv: beside the episodes before it, it lacks b"));
}

#[test]
fn no_damage_to_a_text_panics() {
    let folder = Folder::new();
    for text in [
        "Take 1\nepisode,time (s),left_s0,left_gripper\n0,0.0,0.5,100\n0,0.1,0.6,0\n1,0.0,0.7,0\n",
        "{'left_s0': 0.5, 'é': -1e-3}\n{'r_gripper': 0.1}\n{'é': 0.25, 'left_s0': 0.5}\n",
        "%time,field.name0,field.name1,field.position0,field.position1\n1,a,b,0.5,1\n2,c,1\n100000001,a,b,0.5,1\n",
    ] {
        let refused = spoil(&folder.write("spoilt", text), &DemosConfig::default());
        assert!((50..400).contains(&refused), "{refused}: {text}");
    }
}
