//! Suites of tasks, run as a sweep.

use crate::support::{Desk, TINY, number};

const SUITE: &str = r#"
about = "Two tasks."
shared = "train.episodes=4"
mean = true
seeds = 1
rows = { "the reach" = "baxter-reach", peg = "baxter-peg-in-hole learner.name=sac" }
published = [{ method = "A | peer", success = 0.5, source = "a paper" }]
"#;

#[test]
fn a_suite_runs_any_method_beside_the_published_results_and_goes_on_with_more_seeds() {
    let desk = Desk::new();
    desk.write("two.toml", SUITE);
    let words = TINY.replace("baxter-reach", "learner.name=ppo");
    let first = desk.json(&format!("benchmark two.toml {words} --out b"));
    assert_eq!([&first["rows"][0]["label"], &first["rows"][1]["label"]], ["the reach", "peg"]);
    let run = "b/runs/001_peg/seed-3";
    let config = desk.json(&format!("config {run}/config.toml"));
    assert_eq!([&config["task"]["name"], &config["learner"]["name"]], ["baxter-peg-in-hole", "ppo"]);
    let tested = desk.json(&format!("eval {run} --split test task.physics=exact"));
    assert_eq!(number(&first["rows"][1], "median"), number(&tested, "success"));

    let trained = desk.read(&format!("{run}/summary.json"));
    let second = desk.json("benchmark --out b --seeds 2");
    assert_eq!(second["rows"][0]["test"].as_array().unwrap().len(), 2);
    assert_eq!(desk.read(&format!("{run}/summary.json")), trained);
    let page = desk.read("b/results.md");
    assert!(
        ["| mean of 2 |", "Seeds 3 to 4", "learner.name=\"ppo\"", r"| A \| peer | 50% |"]
            .iter()
            .all(|part| page.contains(part)),
        "{page}"
    );
    assert!(desk.table("b/results.csv").len() == 3 && desk.path("b/curves.png").exists());
    desk.json("report b --no-film --out b.html");
    desk.refuses("benchmark two.toml --out b", &["other settings", "zpolicy benchmark --out b"]);

    let planned = desk.json("benchmark two.toml --only peg --seeds 2 seed=0 --slurm --dry-run --out c");
    assert_eq!(planned["due"].to_string(), r#"["runs/000_peg/seed-0","runs/000_peg/seed-1"]"#);
    assert!(planned["script"].as_str().unwrap().contains("--array=0-1") && !desk.path("c").exists());

    desk.write("comma.toml", SUITE.replace("the reach", "peg,reach"));
    let due =
        |only| desk.json(&format!("benchmark comma.toml --only {only} --dry-run --out c"))["due"].clone();
    assert!(due("peg,reach").to_string().contains("reach") && due("peg,reach")[1].is_null());
    assert_eq!(due("peg,peg"), due("peg"));
}

#[test]
fn it_says_what_to_install_and_what_to_bring_before_any_run() {
    let desk = Desk::new();
    assert!(desk.json("benchmark").to_string().contains("pip install metaworld"));
    desk.write("bad.toml", "rows = { a = 'baxter-reach skills.lenght=3' }");
    for (words, wanted) in [
        ("metaworld --out b", &["no module metaworld", "pip install metaworld"][..]),
        ("kitchen --out b", &["skills.demos=PATH", "minari download"]),
        ("kitchen skills.demos=absent.hdf5 --out b", &["absent.hdf5", "does not exist"]),
        ("kitchen", &["--out FOLDER", "skills.demos"]),
        ("kitchn --out b", &["no suite `kitchn`", "kitchen"]),
        ("metaworld --only reach --out b", &["no row `reach`", "pick-place"]),
        ("metaworld task.name=baxter-reach --out b", &["a task of its own"]),
        ("lift baxter-reach --out b", &["--only"]),
        ("bad.toml --out b", &["the row a of bad", "skills.length"]),
        ("--out b", &["holds no benchmark"]),
    ] {
        desk.refuses(&format!("benchmark {words}"), wanted);
    }
    assert!(!desk.path("b").exists());
}
