//! CSV files as people and spreadsheets save them.

use crate::support::{Study, assert_says};

const POINTS: [(f64, f64); 3] = [(1000.0, -1.5), (2000.0, 0.25), (3000.0, 1234.5)];

#[test]
fn every_way_of_saving_a_table_plots_the_same() {
    let clean = "step,return\n1000,-1.5\n2000,0.25\n3000,1234.5\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Study::of(utf16).points(), POINTS);
    for table in [
        clean,
        clean.trim_end(),
        &clean.replace('\n', "\r\n"),
        &clean.replace('\n', "\r"),
        &clean.replace(',', "\t"),
        &clean.replace(',', " , "),
        &clean.replace(',', "   "),
        &clean.replace('\n', ",,\n"),
        &clean.to_uppercase(),
        &format!("\u{feff}{clean}"),
        &format!("# {clean}"),
        &format!("Lift, second try, no warm-up\nExported,2024\n\n{clean}"),
        "sep=;\nStep;Return\n1000;-1,5\n\n;\n2000;0,25\n3000;1234,5\n",
        "Results;\nstep;return\n1.000;-1,5\n2.000;0,25\n3.000;1.234,5\n",
        "\"step\",\"return\"\n\"1,000\",\"-1.5\"\n\"2,000\",\"0.25\"\n\"3,000\",\"1,234.5\"\n",
        "step,return\n1000,\"-1,5\"\n2000,\"0,25\"\n3000,\"1234,5\"\n",
        ",step,return\n0,1000,-1.5\n1,2000,0.25\n2,3000,1234.5\n",
        "step,return\n3000,1234.5\n2000,0.25\n1000,-1.5\n",
        "step,return\n1000,-1.5\nstep,return\n2000,0.25\n3000,1234.5\n",
        "Wall time,Step,Value\n1.7e9,1000,-1.5\n1.8e9,2000,0.25\n1.9e9,3000,1234.5\n",
    ] {
        let mut study = Study::of(table);
        assert_eq!(study.points(), POINTS, "{table:?}");
        assert_eq!(study.warnings, "", "{table:?}");
    }
}

#[test]
fn an_encoding_that_would_need_a_guess_is_refused() {
    let unmarked_utf16 = "step,return\n1,2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [b"step,return,caf\xe9\n1,2,3\n".to_vec(), unmarked_utf16] {
        assert_says(&Study::of(bytes).error(), &["log.csv", "not in UTF-8", "save it as UTF-8"]);
    }
}

#[test]
fn a_nan_is_a_gap_with_a_warning() {
    for gap in ["nan", "NaN", "#N/A", "-inf"] {
        let mut study = Study::of(format!("step,return\n1,5\n2,6\n3,{gap}\n4,7\n5,8\n"));
        let rows = study.rows();
        assert!(rows[2].value.is_nan() && rows[2].runs == 0);
        assert_says(&study.warnings, &["NaN", "1 of 5 points", "steps 3"]);
        // Two pieces of curve, and the legend's sample.
        assert_eq!(study.text("svg").matches("stroke=\"#0072B2\"").count(), 3);
    }
}

#[test]
fn an_empty_cell_is_no_point_and_is_reported_unless_the_column_is_sparse() {
    let mut study = Study::of("step,return,val_return\n1,5,\n2,,\n3,7,9\n");
    assert_eq!(study.points(), [(1.0, 5.0), (3.0, 7.0)]);
    assert_says(&study.warnings, &["rows with no return", "line 3"]);
    study.options.metrics = vec!["val_return".to_owned()];
    assert_eq!(study.points(), [(3.0, 9.0)]);
    assert_eq!(study.warnings, "");
}

#[test]
fn a_bad_table_is_refused_with_its_place_and_cause() {
    for (table, parts) in [
        ("Title\r\n\r\nstep,return\r\n1,2\r\n\r\n2,oops\r\n3,4\r\n", ["line 6", "\"oops\" under return"]),
        ("step,return\n1,2\n2,3,5\n", ["line 3", "3 cells under 2 names"]),
        ("step,return\n1,\"1,234\"\n", ["line 2", "1.234 or 1234"]),
        ("step,return,return\n1,2,3\n", ["two columns", "return"]),
        ("1,2\n3,4\n", ["no header", "step,return"]),
        ("PK\x03\x04", ["workbook", "as CSV"]),
        ("", ["no points", "nothing has been logged"]),
        ("step,return\n", ["no values of return", "wait"]),
        ("step,loss,entropy\n1,2,3\n", ["no metric return", "entropy, loss, step"]),
        ("size,return\n1,2\n", ["against steps", "--x"]),
    ] {
        let error = Study::of(table).error();
        assert_says(&error, &parts);
        assert_says(&error, &["log.csv"]);
    }
}

#[test]
fn a_row_still_being_written_is_left_out() {
    let mut study = Study::of("step,return,loss\n1,20,0.5\n2,3");
    assert_eq!(study.points(), [(1.0, 20.0)]);
    assert_says(&study.warnings, &["line 3 is cut short"]);
}

#[test]
fn rows_logged_again_after_a_restart_win() {
    let mut study = Study::of("step,return\n1,1\n1,3\n2,5\n3,5\n2,7\n3,8\n");
    assert_eq!(study.points(), [(1.0, 2.0), (2.0, 7.0), (3.0, 8.0)]);
    assert_says(&study.warnings, &["several values"]);
}

#[test]
fn a_table_without_steps_uses_the_axis_that_it_has() {
    assert_eq!(Study::of("Episode,Reward\n1,4\n2,5\n").points(), [(1.0, 4.0), (2.0, 5.0)]);
    assert_eq!(Study::of("time,loss\n1700000000,4\n1700000030,5\n").points(), [(0.0, 4.0), (30.0, 5.0)]);
}

#[test]
fn one_table_may_hold_several_runs() {
    let mut study = Study::of("method,seed,step,return\nppo,0,1,1\nppo,1,1,3\nsac,0,1,10\nsac,1,1,20\n");
    let rows: Vec<_> = study.rows().into_iter().map(|row| (row.group, row.value, row.runs)).collect();
    assert_eq!(rows, [("ppo".to_owned(), 2.0, 2), ("sac".to_owned(), 15.0, 2)]);
}

#[test]
fn a_method_is_one_group_over_the_tables_of_several_tasks() {
    let table = |task: &str, agents: &[&str]| {
        let rows = agents.iter().map(|agent| format!("{agent},{task},1,0,1\n{agent},{task},1,500,2\n"));
        format!("agent,task,seed,frame,episode_reward\n{}", rows.collect::<String>())
    };
    for (files, wanted) in [
        (
            &[("dmc_cup-catch.csv", "cup_catch", &["a", "b"][..]), ("dmc_hop.csv", "hop", &["a"])][..],
            ["a", "b"],
        ),
        (&[("left.csv", "cup_catch", &["a", "b"]), ("right.csv", "hop", &["b", "a"])], ["a", "b"]),
        (
            &[("a_hop.csv", "hop", &[""]), ("b_hop.csv", "hop", &[""]), ("a_run.csv", "run", &[""])],
            ["a", "b"],
        ),
    ] {
        let mut study = Study::new();
        files.iter().for_each(|(name, task, agents)| study.write(name, table(task, agents)));
        let rows = study.rows();
        let groups = std::collections::BTreeSet::from_iter(rows.iter().map(|row| &*row.group));
        assert_eq!((Vec::from_iter(groups), rows[1].x), (wanted.into(), 500.0), "{files:?}");
    }
}

#[test]
fn an_output_never_replaces_an_input_and_is_not_read_back() {
    let table = "step,return\n1,2\n";
    let mut study = Study::of(table);
    let error = study.try_plot(&study.path("../runs/log.csv")).unwrap_err();
    assert_says(&error.to_string(), &["one of the files being read"]);
    assert_eq!(std::fs::read_to_string(study.path("log.csv")).unwrap(), table);

    let beside = study.path("numbers.csv");
    assert_eq!(study.try_plot(&beside).unwrap(), study.try_plot(&beside).unwrap());
}
