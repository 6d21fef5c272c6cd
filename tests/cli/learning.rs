//! Whole runs that must learn.

use crate::support::{Desk, number};

#[test]
fn the_stop_head_spends_more_skills_on_farther_goals() {
    let desk = Desk::new();
    let summary = desk.json("train baxter-reach policy.variable_nseg=true train.pictures=false --out run");
    assert!(number(&summary, "success_before") <= 0.1 && number(&summary, "success") >= 0.9, "{summary}");
    let score = desk.json("eval run --split test --episodes 90 --record episodes.hdf5");
    let order = desk.python(
        "import h5py, numpy\n\
         data = h5py.File('episodes.hdf5')['data']\n\
         far = lambda n: numpy.linalg.norm(data[f'demo_{n}/obs/left_hand_to_goal'][0])\n\
         print(*sorted(range(90), key=far))",
    );
    let rows = desk.table(score["rows"].as_str().unwrap());
    let used = |episode: &str| rows[episode.parse::<usize>().unwrap()]["skills_used"].parse::<f64>().unwrap();
    let used: Vec<_> = order.split_whitespace().map(used).collect();
    let [near, far] = [&used[..30], &used[60..]].map(|third| third.iter().sum::<f64>() / 30.0);
    assert!(far >= near + 1.0, "{near} skills near and {far} far");
}

#[test]
fn the_default_run_learns_to_lift() {
    let desk = Desk::new();
    let summary = desk.json("train train.pictures=false --out run");
    let exact = desk.json("eval run task.physics=exact --split test --episodes 30");
    // Another processor rounds differently, which makes this another seed.
    assert!(
        number(&summary, "success_before") <= 0.1 && number(&exact, "success") >= 0.7,
        "{summary} {exact}"
    );
}
