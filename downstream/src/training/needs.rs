//! What learners and settings need of the rest of a run. One pass checks it all before any work, and the manual's table
//! is printed from the same facts.

use anyhow::{Result, bail};
use itertools::Itertools;
use zpolicy_skills::{ActionRule, Space, find_decoder};

use super::Setup;
use crate::learners::{Need, declared_learners};
use crate::policy::{AuxiliaryTask, ObservationSpace};

/// A setting, whether a run uses it, and what it then needs. Learners declare their needs in their entries.
type Feature = (&'static str, fn(&Setup) -> bool, &'static [Need]);

const FEATURES: &[Feature] = &[
    ("learner.hindsight", |run| run.learner.own.0["hindsight"] != 0.0, &[Need::GoalSpace, Need::Replay]),
    ("policy.map", |run| run.policy.map, &[Need::GoalSpace, Need::Hindsight]),
    ("gym:ID task.worlds", |run| run.task.can().only_lockstep, &[Need::OneLength]),
    ("skills.execute", |run| run.skills.execute.is_some(), &[Need::OneLength]),
    ("learner.demo_starts", |run| run.learner.demo_starts > 0.0, &[Need::OneOrder]),
    ("skills.actions=published", |run| run.skills.actions == ActionRule::Published, &[Need::OpenLoopJoints]),
    ("learner.offline_steps", |run| run.learner.offline_steps() > 0, &[Need::Demonstrations]),
    ("skills.decoder=events", |run| run.skills.finds_events(), &[Need::OwnEpisodes]),
    ("policy.critic_state", |run| run.policy.critic_state, &[Need::TrueState]),
    ("learner.curiosity", |run| run.learner.curiosity > 0.0, &[Need::Vector]),
    ("learner.reward", |run| run.learner.reward.is_some(), &[Need::InTurn]),
];

impl Need {
    fn is_met(self, Setup { task, skills, policy, learner, ranks, .. }: &Setup) -> Result<bool> {
        let spec = task.spec();
        Ok(match self {
            Self::Codes => {
                find_decoder(&skills.decoder)?.has_codes || skills.is_flat() && spec.choices.len() == 1
            }
            Self::NoStop => !policy.variable_nseg,
            Self::OneProcess => *ranks == 1,
            Self::Replay | Self::Hindsight => learner.uses_hindsight(),
            Self::OneLength => !skills.lengths_vary(),
            Self::Segments => {
                let is_plain = !(policy.recurrent || policy.memory.is_some() || policy.variable_nseg);
                let is_whole = !skills.lengths_vary() && !skills.is_flat() && skills.decoder != "closed-loop";
                is_plain && is_whole && !policy.critic_state
            }
            Self::OneOrder => task.orders().is_none(),
            Self::OpenLoopJoints => {
                skills.is_flat()
                    || skills.space == Space::Joints
                        && skills.decoder != "closed-loop"
                        && !skills.finds_events()
            }
            Self::Demonstrations => {
                !skills.demos.is_empty() || spec.can.model || spec.can.expert || spec.can.play
            }
            Self::OwnEpisodes => !learner.replays_demonstrations() && !learner.entry().is_supervised,
            Self::Expert => spec.can.expert || learner.is_always_offline(),
            Self::Snapshots => task.check_has_model().is_ok(),
            Self::GoalSpace => spec.goal_space().is_some(),
            Self::TrueState => spec.true_state > 0,
            Self::OwnNetworks => !policy.variable_nseg && policy.auxiliary.is_empty() && !policy.critic_state,
            Self::InTurn => *ranks == 1 && learner.entry().pace.is_exact() && !spec.can.real,
            Self::Vector => {
                spec.observation_size() > 0
                    || skills.encoder.map_or(!skills.demos.is_empty(), |chosen| chosen.form().is_some())
            }
        })
    }

    /// Says what is needed and why, and then how to get it.
    fn words(self) -> [&'static str; 2] {
        match self {
            Self::Codes => [
                "discrete skills or one discrete action, since it takes a maximum over them",
                "Set skills.decoder=vq, and give no skills.file of another kind",
            ],
            Self::NoStop => {
                ["a fixed number of skills, since no teacher labels a stop", "Set policy.variable_nseg=false"]
            }
            Self::OneProcess => {
                ["one process, since its actors share memory and wait for nobody", "Under MPI use ppo"]
            }
            Self::Replay => [
                "a learner of Q, since an episode with another goal is off policy",
                "Set learner.name=sac, for which recipe=hindsight has settings, or learner.hindsight=0",
            ],
            Self::Hindsight => {
                ["hindsight, since the policy must reach any landmark", "Add recipe=hindsight"]
            }
            Self::OneLength => [
                "skills of one length, since it decides where all skills end",
                "Leave it out, or set skills.min_length=none",
            ],
            Self::Segments => [
                "open-loop segments of one length, and no memory, stop head or true state, since its critics choose among them as it acts",
                "Set recipe=steering, which has SAC, or another learner.name",
            ],
            Self::OneOrder => [
                "one order of goals, since a demonstration's state belongs to its own",
                "Set learner.demo_starts=0, or leave task.set out",
            ],
            Self::OpenLoopJoints => [
                "an open-loop segment of joint angles, since it sends that segment's differences",
                "Set skills.actions=tracking",
            ],
            Self::Demonstrations => ["demonstrations to learn from", "Give them in skills.demos"],
            Self::OwnEpisodes => [
                "a learner of rewards that replays no demonstrations, since z depends on a goal that play does not have",
                "Use reinforce, ppo, or sac or dqn with learner.demo_share=0. For iql, set recipe=offline-goals",
            ],
            Self::Expert => [
                "a scripted expert to imitate",
                "To clone your demonstrations, set learner.name=bc and skills.demos",
            ],
            Self::Snapshots => {
                ["one built-in task or task file, whose state can be copied", "Choose another learner.name"]
            }
            Self::GoalSpace => [
                "a goal: a task file's [goal_space], Gymnasium's achieved_goal and desired_goal with a sparse compute_reward, or a whole observation as reset's goal",
                "Leave it out, or give the task one",
            ],
            Self::TrueState => ["a task with a true state", "For gym:ID, set task.state_key"],
            Self::OwnNetworks => [
                "no stop head, auxiliary task or true state, since it brings all its own networks",
                "Set policy.variable_nseg=false policy.auxiliary=none policy.critic_state=false",
            ],
            Self::InTurn => [
                "one simulation that takes turns with its learner, since the code has one state",
                "Use neither MPI, a real robot nor an asynchronous learner",
            ],
            Self::Vector => [
                "an observed vector to measure distances in, and not images alone",
                "Pretrain skills.encoder, or leave it out",
            ],
        }
    }
}

impl Setup {
    /// Refuses the first need that is not met.
    pub fn check(&self) -> Result<()> {
        let entry = self.learner.entry();
        let in_use =
            FEATURES.iter().filter(|(_, is_used, _)| is_used(self)).map(|&(name, _, needs)| (name, needs));
        for (name, needs) in in_use.chain([(&*self.learner.name, entry.needs)]) {
            for need in needs {
                if !need.is_met(self)? {
                    let [what, fix] = need.words();
                    bail!("{name} needs {what}. {fix}");
                }
            }
        }
        AuxiliaryTask::parse_all(
            &self.policy,
            &ObservationSpace::of(self.task.spec(), self.skills.augmentation),
        )
        .map(drop)
    }
}

/// Returns a Markdown table with a row for each need.
pub fn table_of_needs() -> String {
    let learners = declared_learners().map(|entry| (entry.name, entry.needs));
    let parts = learners.chain(FEATURES.iter().map(|&(name, _, needs)| (name, needs)));
    let pairs = parts.flat_map(|(name, needs)| needs.iter().map(move |&need| (need, name)));
    let by_need = pairs.into_group_map().into_iter().sorted();
    let rows = by_need.map(|(need, names)| format!("| `{}` | {} |\n", names.join("`, `"), need.words()[0]));
    format!("| this | needs |\n| --- | --- |\n{}", rows.format(""))
}
