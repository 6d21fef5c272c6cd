use anyhow::Result;
use zpolicy_sim::{Environment, Placement, Split, Task, TaskConfig};
use zpolicy_skills::Decoded;

use super::*;
use crate::agents::Agent;
use crate::episode::{Choice, Discount, Ending, Episode, SubEnv, Trace};
use crate::execution::{Controller, Controllers};

/// The scripted expert, cut into skills of four steps.
struct Chopped {
    stop_on: Option<usize>,
    max_skills: usize,
    chosen: usize,
}

struct StepsLeft(usize);

impl Controller for StepsLeft {
    fn is_finished(&self) -> bool {
        self.0 == 0
    }

    fn act(&mut self, environment: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        self.0 -= 1;
        environment.expert_action(action)
    }
}

impl Agent for Chopped {
    fn choose(&mut self, envs: &mut [SubEnv]) -> Result<Vec<Choice>> {
        self.chosen += 1;
        Ok(vec![Choice { stop: self.stop_on == Some(self.chosen), ..Choice::default() }; envs.len()])
    }

    fn controllers(&mut self, _: &[Choice], _: Option<Decoded>, envs: &[SubEnv]) -> Result<Controllers<'_>> {
        Ok(envs.iter().map(|_| Box::new(StepsLeft(4)) as _).collect())
    }

    fn max_skills(&self) -> usize {
        self.max_skills
    }
}

fn run(end_on_success: bool, stop_on: Option<usize>, max_skills: usize) -> Vec<(Episode, Playback)> {
    let task =
        Task::new(&TaskConfig { name: "baxter-reach".into(), end_on_success, ..Default::default() }).unwrap();
    let mut rollouts = Rollouts::new(&task);
    (rollouts.traced, rollouts.discount) = (true, Discount { per_step: 0.5, ..Discount::NONE });
    let placements: Vec<_> = (0..8).map(|episode| Placement { split: Split::Val, episode }).collect();
    let episodes = rollouts.run(&mut Chopped { stop_on, max_skills, chosen: 0 }, &placements).unwrap();
    let play = |trace: &Trace| Playback::new(&task, &trace.start, &trace.actions).unwrap();
    episodes.into_iter().map(|episode| (episode.clone(), play(&episode.trace.unwrap()))).collect()
}

#[test]
fn each_kind_of_end_is_told_apart() {
    let ends = |stop_on, max_skills| {
        let (episode, _) = &run(false, stop_on, max_skills)[0];
        (episode.ending, episode.segments.len(), episode.steps())
    };
    assert_eq!(ends(Some(2), 99), (Ending::Stopped, 2, 8));
    assert_eq!(ends(None, 3), (Ending::SkillLimit, 3, 12));
    assert_eq!(ends(None, 99), (Ending::TimeLimit, 8, 30));
}

#[test]
fn a_terminal_state_ends_a_segment_there_and_its_reward_is_the_sum_of_its_steps() {
    let episodes = run(true, None, 99);
    assert!(episodes.iter().any(|(episode, _)| episode.steps() % 4 != 0));
    for (episode, playback) in episodes {
        assert!(episode.ending == Ending::Terminal && episode.success);
        assert_eq!(playback.steps.iter().position(|step| step.success), Some(episode.steps() - 1));
        for (segment, steps) in episode.segments.iter().zip(playback.steps.chunks(4)) {
            assert_eq!(segment.undiscounted_reward, steps.iter().fold(-0.1, |sum, step| sum + step.reward));
            let discounted = steps.iter().rfold(0.0, |later, step| step.reward + 0.5 * later);
            assert!((segment.reward - (discounted - 0.1)).abs() < 1e-5);
        }
        assert!(playback.observations.ends_with(&episode.last.vector));
    }
}
