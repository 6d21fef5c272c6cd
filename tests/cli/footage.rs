//! Demonstrations that bring their pictures and their instructions.

use crate::support::{Desk, number};

const SEEING: &str = "gym:senses:Signal-v0 task.arguments=steers=True task.state_key=secret task.cameras=screen \
    task.image_size=16 demos.rate_hz=10 learner.name=bc skills.decoder=none eval.episodes=16 train.pictures=false";

fn desk(calls: &str) -> Desk {
    let desk = Desk::new().with_fixture("gym/senses.py").with_fixture("gym/write_footage.py");
    desk.python(&format!("from write_footage import *; {calls}"));
    desk
}

/// The first is cloned until it succeeds, and the others must give the same run.
fn assert_all_teach_alike(desk: &Desk, sources: &[&str]) {
    for (run, source) in sources.iter().enumerate() {
        let unworded = if source.contains('-') { "demos.ignore=task_index" } else { "" };
        let settings = format!("learner.offline_steps=40 learner.gradient_steps=20 {unworded}");
        let summary = desk.json(&format!("train {SEEING} skills.demos={source} {settings} --out {run}"));
        assert_eq!(number(&summary, "success"), 1.0, "{source}");
        let weights = |run: &str| {
            Vec::from_iter(desk.state(run).into_iter().filter(|(name, _)| name.starts_with("policy")))
        };
        assert!(weights("0") == weights(&run.to_string()), "{source}");
    }
    assert!(number(&desk.json("eval 0 task.blank=true"), "success") < 0.8);
}

#[test]
fn every_format_gives_the_same_pictures() {
    let desk = desk("robomimic(); zarr(); lerobot(2, 'image'); lerobot(3, 'image')");
    assert_all_teach_alike(&desk, &["robomimic.hdf5", "store.zarr", "image-2", "image-3"]);
    desk.refuses(
        &format!("train {SEEING} skills.demos=robomimic.hdf5 demos.cameras=screen=front"),
        &["demos.cameras", "obs/screen_image, obs/wrist_image"],
    );
}

#[test]
#[ignore = "needs ffmpeg"]
fn ffmpeg_gives_each_episode_its_own_frames_of_a_video() {
    let desk = desk("lerobot(3, 'image'); lerobot(2, 'video'); lerobot(3, 'video')");
    assert_all_teach_alike(&desk, &["image-3", "video-2", "video-3"]);
    desk.write("video-3/videos/observation.images.screen/chunk-000/file-000.mp4", "cut");
    desk.refuses(&format!("train {SEEING} skills.demos=video-3"), &["file-000.mp4", "no frames"]);
}

#[test]
fn a_frozen_encoder_learns_from_the_datas_pictures_with_no_labels() {
    let desk = desk("zarr()");
    let skills = "skills.decoder=flow skills.length=2 skills.execute=2 skills.steps=400 skills.width=32 skills.encoder_steps=100 skills.encoder_targets=actions,pixels";
    let task = SEEING.replace("learner.name=bc skills.decoder=none", skills);
    let summary = desk.json(&format!("train {task} skills.demos=store.zarr train.episodes=0 --out run"));
    assert_eq!(number(&summary, "success"), 1.0, "{summary}");
    assert!(desk.read("run/config.toml").contains("encoder = \"keypoints\""));
    assert!(number(&desk.json("eval run task.blank=true"), "success") < 0.8);
}

#[test]
fn lerobots_instructions_are_cloned_and_survive_an_archive() {
    let desk = desk("lerobot(2, 'image'); lerobot(3, 'image')");
    desk.json("demos convert image-2 --out archive.npz");
    let task = SEEING.replace("steers=True", "steers=True,speaks=True").replace("task.cameras=screen", "");
    let task = task.replace("task.image_size=16", "learner.offline_steps=80 learner.gradient_steps=40");
    for (source, language) in [("image-2", "lstm"), ("image-3", "attention"), ("archive.npz", "attention")] {
        let summary = desk.json(&format!(
            "train {task} skills.demos={source} policy.language={language} --out {source}.run"
        ));
        assert_eq!(number(&summary, "success"), 1.0, "{source}");
    }
}

#[test]
fn a_list_of_instructions_that_was_edited_is_read_whole_or_refused() {
    let desk = desk("lerobot(2, 'image')");
    let path = "image-2/meta/tasks.jsonl";
    let lines = desk.read(path);
    let clean = desk.json("demos inspect image-2");
    desk.write(path, lines.replace(',', ".0,"));
    assert_eq!(desk.json("demos inspect image-2"), clean);
    desk.write(path, lines.replace("\"task\"", "\"text\""));
    desk.refuses("demos inspect image-2", &["meta/tasks.jsonl, line 1", "missing field `task`"]);
}
