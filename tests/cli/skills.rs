use std::fs;

use crate::support::{Desk, TINY, number};

const PRETRAIN: &str = "skills pretrain task.name=baxter-reach skills.scripted=20 skills.width=32 \
    skills.steps=300 skills.prior_steps=50 --out skills.safetensors";
const PUBLISHED: &str = "skills import published.pth --rate 10 --length 5 --feed-z first";

#[test]
fn an_imported_decoder_is_shown_and_trains_a_run() {
    let desk = Desk::new().with_fixture("pytorch/published.pth");
    let imported = desk.json(&format!("{PUBLISHED} --columns published --out skills.safetensors"));
    assert_eq!(imported["layers"][0], "lstm (4-layer LSTM, 4 to 6)");
    let columns = [0, 7, 15].map(|index| imported["columns"][index]["name"].as_str().unwrap());
    assert_eq!(columns, ["left_s0", "right_s0", "right_gripper"]);

    let shown = desk.json(
        "skills show skills.safetensors task.name=baxter-reach eval.episodes=2 task.horizon=5 --out a.svg",
    );
    assert!(shown["error"].is_null() && shown["performance"]["agent"] == "untrained policy", "{shown}");
    assert!(desk.read("a.svg").contains("Skills drawn from N(0, I)"));
    desk.refuses("skills show skills.safetensors builtin:human-lifts --out b.png", &["no encoder"]);

    let trained =
        desk.json(&format!("train {TINY} skills.file=skills.safetensors train.episodes=8 --out run"));
    assert_eq!(number(&trained, "episodes"), 8.0);
    assert_eq!(desk.json("eval run")["return"], trained["return"]);
}

#[test]
fn import_asks_for_what_it_cannot_know_and_keeps_its_input() {
    let desk = Desk::new().with_fixture("pytorch/deep.safetensors");
    let import = "skills import deep.safetensors --rate 10";
    desk.refuses(
        &format!("{import} --columns a,b,c --out s.safetensors"),
        &["deep.safetensors", "--activation"],
    );
    desk.refuses(&format!("{import} --columns baxter-lfit --out s.safetensors"), &["zpolicy task list"]);
    desk.refuses(&format!("{import} --columns a,b,A --out s.safetensors"), &["names A twice"]);
    let import = format!("{import} --columns a,b,grip --activation LeakyReLU --mean -1,0,1");
    desk.refuses(&format!("{import} --out ./deep.safetensors --force"), &["being read"]);
    assert!(!desk.path("s.safetensors").exists());
    let imported = desk.json(&format!("{import} --out s.safetensors"));
    assert!(imported["architecture"]["length"] == 5 && imported["mean"][0] == -1.0, "{imported}");

    let show = "skills show s.safetensors task.name=baxter-reach eval.episodes=2 task.horizon=5 --out s.pdf";
    desk.refuses(show, &["another robot", "skills.map"]);
    assert!(!desk.path("s.pdf").exists());
    let returns = ["a", "-a"].map(|rule| {
        let (shown, notes) =
            desk.json_and_notes(&format!("{show} skills.map=right_s0={rule},left_s0={rule}"));
        assert!(notes.contains("held still"), "{notes}");
        number(&shown["performance"]["greedy"], "return")
    });
    assert_ne!(returns[0], returns[1]);
}

#[test]
fn show_measures_held_out_data_and_scores_the_prior_as_a_run_starts() {
    let desk = Desk::new();
    let pretrained = desk.json(PRETRAIN);
    let shown =
        desk.json("skills show skills.safetensors task.name=baxter-reach eval.episodes=3 --out a.png");
    assert_eq!(shown["sources"], pretrained["sources"]);
    // Pretraining measures every held-out segment, and the figure those that lie end to end.
    let ratio = number(&shown, "error") / number(&shown["sources"][0], "moving_error");
    assert!((0.5..2.0).contains(&ratio), "{shown}");
    assert!(fs::read(desk.path("a.png")).unwrap().starts_with(b"\x89PNG"));
    assert!(fs::read(desk.path("a.gif")).unwrap().starts_with(b"GIF89a"));

    let run =
        "skills.file=skills.safetensors policy.from_prior=true policy.variable_nseg=false train.episodes=0";
    let prior = &shown["performance"];
    let untrained = desk.json(&format!("train {TINY} {run} --out run"));
    assert!(
        prior["agent"] == "prior" && prior["greedy"]["return"] == untrained["return"],
        "{prior} {untrained}"
    );
    assert_ne!(prior["greedy"]["return"], prior["sampled"]["return"]);

    desk.refuses("skills show skills.safetensors --out a.jpg", &["a.jpg", "png"]);
    desk.refuses("skills show skills.safetensors --out a.png --video a.mp4", &["task.name"]);
}

#[test]
fn show_cuts_given_demonstrations_into_skills_of_variable_length() {
    let desk = Desk::new();
    desk.json("skills pretrain builtin:human-lifts skills.min_length=4 skills.length=16 skills.width=16 skills.steps=100 skills.prior_steps=0 --out s.safetensors");
    let shown = desk.json("skills show s.safetensors builtin:human-lifts --out s.svg");
    let lengths: Vec<_> =
        shown["skill_lengths"].as_array().unwrap().iter().map(|length| length.as_u64().unwrap()).collect();
    assert!(
        lengths.iter().all(|length| (4..=16).contains(length)) && lengths.iter().sum::<u64>() == 380,
        "{shown}"
    );
    assert!(desk.read("s.svg").contains("Lengths found") && !desk.path("s.gif").exists());
}
