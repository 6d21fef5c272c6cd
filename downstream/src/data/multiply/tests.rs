use glam::Vec3;
use zpolicy_sim::{Physics, TaskConfig};
use zpolicy_skills::demos::{self, DemosConfig, HUMAN_LIFTS};

use super::carries::Destination;
use super::scene::Moment;
use super::*;
use crate::Playback;
use crate::execution::Frame;

fn human_lifts() -> Demonstrations {
    demos::load(HUMAN_LIFTS.as_ref(), &DemosConfig::default(), 10.0).unwrap()
}

fn tuning() -> Tuning {
    Tuning { scale: 1.0, time: 1.0, max_speed: 1.5, has_fixed_jaw: false }
}

fn lift(physics: Physics) -> Arc<Task> {
    Task::new(&TaskConfig { physics, ..Default::default() }).unwrap()
}

fn multiplied(task: &Arc<Task>, source: &Demonstrations, count: usize) -> Result<(Multiplied, Vec<Episode>)> {
    let mut episodes = Vec::new();
    let keep = |episode| {
        episodes.push(episode);
        Ok(())
    };
    Ok((multiply(task, source, count, &SkillsConfig::default(), 3, &|| Ok(()), keep)?, episodes))
}

#[test]
fn the_human_lifts_cover_every_placement_and_their_actions_lift_under_exact_physics() {
    let (made, episodes) = multiplied(&lift(Physics::Fast), &human_lifts(), 60).unwrap();
    let tries = 60 + 4 * TRIAL_EPISODES as usize;
    assert_eq!(made, Multiplied { episodes: 60, first_tries: 60, given_up: 0, tries, env_steps: 60 * tries });
    for (number, episode) in (0..).zip(&episodes) {
        assert_eq!(episode.placement, Placement { split: Split::Demonstration { seed: 3 }, episode: number });
        assert!(episode.success);
    }
    let exact = lift(Physics::Exact);
    for trace in episodes[..4].iter().map(|episode| episode.trace.as_ref().unwrap()) {
        assert!(Playback::new(&exact, &trace.start, &trace.actions).unwrap().steps[59].success);
    }
}

#[test]
fn a_failed_placement_is_tried_another_way_or_else_given_up_and_counted() {
    let task = lift(Physics::Fast);
    let good = study(&task, &human_lifts(), tuning()).unwrap().remove(0);
    let mut too_high = good.clone();
    too_high[0].grasps.iter_mut().flatten().for_each(|grasp| grasp.position.z += 0.1);
    let cover = |recipes: &[Recipe]| {
        let mut trials = Trials {
            task: &task,
            tuning: tuning(),
            rollouts: Rollouts::traced(&task),
            seed: 0,
            go_on: &|| Ok(()),
            tally: Multiplied::default(),
        };
        (trials.cover(recipes, vec![0, 1]).unwrap().len(), trials.tally)
    };
    let (kept, tally) = cover(&[(&too_high, true), (&good, true)]);
    assert_eq!((kept, tally.first_tries, tally.tries, tally.coverage()), (2, 0, 6, 1.0));
    let (kept, tally) = cover(&[(&too_high, true)]);
    assert_eq!((kept, tally.given_up, tally.tries, tally.coverage()), (0, 2, 2 * TRIES_FOR_A_PLACEMENT, 0.0));
}

#[test]
fn a_fumble_is_dropped_and_a_release_is_told_in_the_frame_of_what_it_lands_on() {
    let at = |x, z| Frame::default().shifted(Vec3::new(x, 0.0, z));
    // The hand, whether it is closed, and the first block. The second stands at x = 0.5.
    let story = [
        (at(0.0, 0.2), true, at(0.0, 0.0)),
        (at(0.0, 0.1), true, at(0.0, 0.0)),
        (at(0.0, 0.01), false, at(0.0, 0.0)),
        (at(0.0, 0.01), true, at(0.0, 0.0)),
        (at(0.0, 0.21), true, at(0.0, 0.2)),
        (at(0.5, 0.06), true, at(0.5, 0.05)),
        (at(0.5, 0.06), false, at(0.5, 0.05)),
    ];
    let moments = story.map(|(hand, closed, block)| Moment {
        hands: vec![hand],
        closed: vec![closed],
        objects: vec![block, at(0.5, 0.0)],
        loose: 2,
        goal_holds: false,
    });
    let [carry] = &find_carries(&moments, 10.0, tuning())[..] else { panic!("there is one carry") };
    let Destination::Brought { at, beside: Some(1), is_released: true } = carry.destination else {
        panic!("{carry:?}")
    };
    assert_eq!((carry.object, carry.rise, at.position), (0, 0.2, 0.05 * Vec3::Z));
    assert!(carry.grasps[0].unwrap().position.distance(0.01 * Vec3::Z) < 1e-6);
}

#[test]
fn demonstrations_without_a_carry_or_without_the_object_are_refused() {
    let error = |change: fn(&mut Demonstrations)| {
        let mut source = human_lifts();
        change(&mut source);
        format!("{:#}", multiplied(&lift(Physics::Fast), &source, 1).unwrap_err())
    };
    let unfinished = error(|source| source.episodes.iter_mut().for_each(|episode| episode.end_at(119)));
    assert!(unfinished.contains("no gripper carries an object"), "{unfinished}");
    let blind = error(|source| source.columns.last_mut().unwrap().name = "other".into());
    assert!(blind.contains("lack the positions pot.qz of baxter-lift"), "{blind}");
}

#[test]
#[ignore = "needs ../shared/data"]
fn sawyers_lifts_and_stacks_in_the_shared_data_cover_every_placement() {
    let data = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/robosuite-0.3");
    for (name, folder) in [("sawyer-lift", "SawyerLift"), ("sawyer-stack", "SawyerStack")] {
        let task = Task::new(&TaskConfig { name: name.into(), ..Default::default() }).unwrap();
        let source = demos::load(&data.join(folder), &DemosConfig::default(), 10.0).unwrap();
        let (made, _) = multiplied(&task, &source, 50).unwrap();
        assert!(made.given_up == 0 && made.first_tries >= 45, "{name}: {made:?}");
    }
}
