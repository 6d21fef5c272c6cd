//! A sweep's ranking, in its own tables and in a report, as its runs stand now.

use serde_json::{Value, json};

use crate::support::{Desk, TINY};

/// Writes a sweep over `key` with two seeds. Each finished run is its point, its seed, its success and its return.
fn made_up(desk: &Desk, name: &str, key: &str, values: [Value; 2], finished: &[(usize, u64, f64, f64)]) {
    let points = values.each_ref().map(|value| json!({ key: value }));
    let plan = json!({"base": {"task.name": "baxter-reach"}, "points": points, "seeds": 2, "tasks": {}, "format_version": 1});
    desk.write(&format!("{name}/sweep.json"), plan.to_string());
    let due = desk.json(&format!("sweep --out {name} --dry-run"))["due"].clone();
    for job in 0..4 {
        let point = job % 2;
        let seed = job as u64 / 2;
        let file = |file: &str| format!("{name}/{}/{file}", due[job].as_str().unwrap());
        desk.write(&file("run.json"), "{}");
        desk.write(&file("config.toml"), format!("seed = {seed}\n{key} = {}", values[point]));
        let untrained = "episodes,env_steps,return,val_return\n0,0,,77\n";
        desk.write(&file("metrics.csv"), format!("{untrained}2,20,1,\n"));
        for &(_, _, success, reward) in finished.iter().filter(|run| (run.0, run.1) == (point, seed)) {
            let score = json!({"episodes": 4, "success": success, "return": reward, "skills_used": 1.0});
            let result = json!({"val_success": success, "val_return": reward, "test": score});
            desk.write(&file("metrics.csv"), format!("{untrained}4,40,1,{reward}\n"));
            desk.write(&file("summary.json"), score.to_string());
            desk.write(&file("result.json"), result.to_string());
        }
    }
}

#[track_caller]
fn assert_in_order(page: &str, parts: &[&str]) {
    let mut rest = page;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place")).1;
    }
}

#[test]
fn each_sweep_has_its_own_named_ranking_with_every_digit_and_caveat() {
    let desk = Desk::new();
    // The means of the successes differ only by rounding, so the returns decide.
    let close = [(0, 0, 0.1, 0.5001), (0, 1, 0.2, 0.5001), (1, 0, 0.15, 0.5004), (1, 1, 0.15, 0.5004)];
    made_up(&desk, "rates", "learner.learning_rate", [json!(0.00012345), json!(0.00012349)], &close);
    let unlike = [(0, 0, 0.5, 1.0), (0, 1, 0.5, 1.0), (1, 0, 0.5, 9.0), (1, 1, 0.5, 9.0)];
    made_up(&desk, "rewards", "task.reward", [json!("sparse"), json!("shaped")], &unlike);
    let summary = desk.json("report rates rewards --no-film --out page.html");
    assert_eq!(summary["sweeps"][1]["name"], "rewards");
    let page = desk.read("page.html");
    assert_in_order(
        &page,
        &["<h1>Sweeps rates and rewards", "<h2>Sweep rates", "<h2>Sweep rewards", "<h2>Curves"],
    );
    assert_in_order(&page, &["Winner: learner.learning_rate=0.00012349", "baxter-reach", "Ranking of rates"]);
    assert_in_order(&page, &[">Learning rate</th>", ">0.00012349<", ">0.5004<", ">0.00012345<", ">0.5001<"]);
    assert_in_order(
        &page,
        &["<h2>Sweep rewards", "No single winner", "task.reward do not compare", "Ranking of rewards"],
    );

    desk.json("report rates/runs/000_learning_rate=0.00012345 --out page.html");
    assert_in_order(&desk.read("page.html"), &["<h1>000_", "<h2>Sweep rates", "has 2 of its runs"]);
}

#[test]
fn an_unfinished_sweep_has_no_winner_and_no_score_from_before_training() {
    let desk = Desk::new();
    made_up(&desk, "s", "learner.discount", [json!(0.5), json!(0.9)], &[(0, 0, 0.5, 2.0)]);
    desk.json("report s --no-film --out page.html");
    let page = desk.read("page.html");
    assert_in_order(
        &page,
        &["Leading so far: learner.discount=0.5", "Only 1 of 4 runs", "(1 of 2) are not ranked"],
    );
    let (_, scores) = page.split_once("Scores so far").unwrap();
    assert!(!page.contains("Winner") && scores.contains("not yet") && !scores.contains(">77"));
}

#[test]
fn a_report_films_the_winner_and_follows_a_run_that_is_resumed() {
    let desk = Desk::new();
    let first = desk.json(&format!(
        "sweep {TINY} task.horizon=10 train.episodes=4 --grid learner.learning_rate=0.01,0.02 --seeds 1 --out s"
    ));
    assert_eq!(first["notes"], json!([]));
    assert_eq!(desk.json("report s --out page.html")["videos"], 1);
    assert_in_order(
        &desk.read("page.html"),
        &["<h1>Sweep s</h1>", "baxter-reach", "data:image/gif", "<h2>Curves"],
    );

    let folder = "runs/000_learning_rate=0.01";
    let resumed = desk.json(&format!("train --resume s/{folder}/seed-0 train.episodes=12"));
    let row = |ranking: &Value| {
        ranking["points"].as_array().unwrap().iter().find(|row| row["folder"] == folder).unwrap().clone()
    };
    let now = row(&desk.json("report s --no-film --out page.html")["sweeps"][0]);
    assert!(now["val_return"] == resumed["return"] && now["val_return"] != row(&first)["val_return"]);
    assert!(now["return"].is_null());
    assert_in_order(
        &desk.read("page.html"),
        &["seed-0 has train.episodes=12", "Not tested since", ">not tested<"],
    );

    let tested = desk.json(&format!("eval s/{folder}/seed-0 --split test task.physics=exact"));
    assert_eq!(row(&desk.json("sweep --out s"))["return"], tested["return"]);
    assert!(desk.read("s/results.md").contains("train.episodes=12"));
}
