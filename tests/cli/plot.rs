//! `zpolicy plot` and `zpolicy report`, from their arguments to their output.

use std::fs;

use crate::support::Desk;

/// Two settings of two seeds each; the last run ends early.
fn runs() -> Desk {
    let desk = Desk::new();
    for (skills, seed, rows) in [
        (2, 0, "100,-4,0\n200,-2,1\n"),
        (2, 1, "100,-6,0\n200,-4,0\n"),
        (4, 0, "100,-3,0\n200,-1,1\n"),
        (4, 1, "100,-1,1\n"),
    ] {
        let run = format!("runs/{skills}-{seed}");
        desk.write(
            &format!("{run}/config.toml"),
            format!("seed = {seed}\n[policy]\nmax_skills = {skills}\n"),
        );
        desk.write(&format!("{run}/metrics.csv"), format!("env_steps,return,success\n{rows}"));
    }
    desk
}

#[test]
fn plot_writes_every_format_and_prints_one_object() {
    let desk = runs();
    let (summary, warnings) = desk.json_and_notes(
        "plot runs --metric return,success --threshold -3 --baseline random=-5 --y-range -7,1 \
         --out a.png --out a.svg --out a.pdf --out a.csv --out a.md --out a.tex",
    );
    assert!(warnings.contains("4-1 ends early"), "{warnings}");
    assert_eq!(summary["curves"][0]["group"], "max_skills=2");
    assert_eq!(summary["curves"][0]["last"], -3.0);
    assert_eq!(summary["curves"][1]["threshold"]["x"], 100.0);
    for (extension, mark) in [
        ("png", "PNG"),
        ("svg", "<svg"),
        ("pdf", "%PDF"),
        ("csv", "group,x,"),
        ("md", "| Group"),
        ("tex", "tabular"),
    ] {
        let bytes = fs::read(desk.path(&format!("a.{extension}"))).unwrap();
        assert!(String::from_utf8_lossy(&bytes).contains(mark), "{extension}");
    }
}

#[test]
fn plot_refuses_bad_arguments_and_names_the_fix() {
    let desk = runs();
    for (arguments, fix) in [
        ("plot runs --metric speed", "env_steps, return, success"),
        ("plot nowhere", "nowhere"),
        ("plot runs --smooth 2.5", "whole number"),
        ("plot runs --statistic mode", "iqm"),
        ("plot runs --size 800x600", "inches"),
    ] {
        desk.refuses(&format!("{arguments} --out a.png"), &[fix]);
        assert!(!desk.path("a.png").exists());
    }
}

#[test]
fn report_writes_one_page() {
    let desk = runs();
    assert_eq!(desk.json("report runs/2-0 runs/4-0 --out page.html")["runs"], 2);
    let page = desk.read("page.html");
    assert!(page.contains("<svg") && page.contains("policy.max_skills"));
}

#[test]
fn two_seeds_give_their_range_and_the_noise_of_their_episodes() {
    let desk = Desk::new();
    for seed in 0..2 {
        std::fs::create_dir_all(desk.path(&format!("runs/{seed}"))).unwrap();
        desk.write(
            &format!("runs/{seed}/metrics.csv"),
            "env_steps,val_success,val_return\n5,0.25,3\n9,0.25,3\n",
        );
        desk.write(&format!("runs/{seed}/config.toml"), "train.validation_episodes = 8\neval.episodes = 20");
    }
    desk.json("report runs --out page.html");
    let page = desk.read("page.html");
    // Wilson's interval for 2 of 8 is 0.0715 to 0.5907.
    for part in [
        "0.250 <small>[0.071, 0.591]",
        ">3.00<",
        "the range of the runs",
        "validation has 8 episodes",
        "has 20",
    ] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!page.contains("bootstrap"));
}
