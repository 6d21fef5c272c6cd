//! What the page shows beside the picture.

use serde_json::{Value, json};

use super::verdicts::undecided;
use super::{CLOSE_PREVIEW, DISCARD, KEEP, Mode, POLICY, RUN_SKILL, SAVE, Session, UNDO};
use crate::play::episode::Episode;
use crate::play::sliders::Sliders;

impl Session {
    /// Lists the key and the words of each button on show.
    fn buttons(&self) -> Vec<(&str, &str)> {
        let goes_on = self.playing.ending.is_none();
        let is_recorded = self.record.is_some();
        let policy = if matches!(self.mode, Mode::Policy) { "Take over" } else { "Hand to the policy" };
        let is_preview = matches!(self.mode, Mode::Slid { runs: false } | Mode::Preview(..));
        let all = [
            (true, KEEP, if is_recorded { "Keep" } else { "Next episode" }),
            (is_recorded, DISCARD, "Discard"),
            (true, UNDO, "Undo"),
            (goes_on && self.policy.is_some(), POLICY, policy),
            (goes_on && self.sliders.is_some(), RUN_SKILL, "Run this skill"),
            (is_preview, CLOSE_PREVIEW, "Close preview"),
            (self.record.iter().any(|record| record.failure.is_some()), SAVE, "Save again"),
        ];
        all.into_iter().filter_map(|(is_shown, code, words)| is_shown.then_some((code, words))).collect()
    }

    pub fn status(&self) -> Value {
        let Episode { trace, observation, latest, states, ending, .. } = &self.playing;
        let record = self.record.as_ref();
        let mut legend = self.keys.legend();
        legend.push((vec!["ShiftLeft"], "hold to move slowly".to_owned()));
        legend.extend(self.keys.choice().map(|choice| (vec!["Digit1", "Digit2"], choice)));
        let mut values = observation.iter();
        let groups = self.task.spec().observations.iter();
        let groups =
            groups.map(|group| (&group.name, Vec::from_iter(values.by_ref().take(group.columns.len()))));
        let actor = match self.mode {
            _ if ending.is_some() => "ended",
            Mode::Keys { .. } => "you have the controls",
            Mode::Policy => "the policy is playing",
            Mode::Slid { runs: false } | Mode::Preview(..) => "a preview",
            Mode::Slid { runs: true } | Mode::Skill(_) => "a skill is running",
        };
        let undecided = undecided(&self.playing, &self.waiting).filter(|_| record.is_some());
        json!({
            "task": self.task.spec().name,
            "goal": trace.instruction.clone().or_else(|| self.task.goal_in_words(states[1].progress)),
            "file": record.map(|record| record.path.display().to_string()),
            "actor": actor,
            "episode": self.playing.number(),
            "steps": self.playing.steps(),
            "reward": latest.reward,
            "return": trace.rewards.iter().sum::<f32>(),
            "success": latest.success,
            "kept": record.map(|record| record.saved),
            "undecided": Vec::from_iter(undecided.map(Episode::number)),
            "ending": ending,
            "failure": record.map(|record| &record.failure),
            "message": self.message,
            "legend": legend,
            "buttons": self.buttons(),
            "sliders": self.sliders.as_ref().map(Sliders::describe),
            "z": self.sliders.as_ref().map(Sliders::values),
            "observation": Vec::from_iter(groups),
        })
    }
}
