//! Plays joined and guarded segments for a caller who steps the robot. The rollout loop chooses each on a thread of its
//! own, so the segment before it can run on meanwhile.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};

use anyhow::{Context, Result, ensure};
use zpolicy_sim::Placement;

use super::method::next_skills;
use super::mirror::{Mirror, NOT_A_NUMBER, Sensed, forget_last_skill};
use crate::agents::{Agent, Draws, Hierarchy, PolicyAgent};
use crate::episode::{Discount, SubEnv};
use crate::execution::Guard;

pub struct Pilot {
    hierarchy: Arc<Hierarchy>,
    guard: Guard,
    senses: Sender<Sensed>,
    /// It is closed once the policy has stopped.
    segments: Receiver<Result<Vec<f32>>>,
    /// Whether a step waits for a segment that is due. Otherwise the old one runs on.
    waits: bool,
    /// The steps since the latest observation that was looked at, if there was one.
    age: Option<usize>,
    awaited: Option<Awaited>,
    has_asked: bool,
    /// What was sensed a step ago, for a decoder that reads a history.
    previous: Option<Sensed>,
}

#[derive(Clone, Copy)]
enum Awaited {
    First,
    Next,
    /// It follows from an observation that has since been doubted.
    Outdated,
}

impl Pilot {
    /// Returns `None` unless the policy's segments are joined and guarded.
    pub fn new(hierarchy: &Arc<Hierarchy>, max_skills: usize, waits: bool) -> Option<Self> {
        let guard = hierarchy.playing()?.1.guard();
        let (senses, sensed) = channel();
        let (answers, segments) = channel();
        let own = hierarchy.clone();
        std::thread::spawn(move || {
            if let Err(error) = choose_segments(&own, sensed, &answers, max_skills) {
                let _ = answers.send(Err(error));
            }
        });
        let hierarchy = hierarchy.clone();
        Some(Self {
            hierarchy,
            guard,
            senses,
            segments,
            waits,
            age: None,
            awaited: None,
            has_asked: false,
            previous: None,
        })
    }

    /// Says why the latest action holds the pose, if it does.
    pub fn held(&self) -> Option<&str> {
        self.guard.held.as_deref()
    }

    /// Counts the actions that follow from one observation.
    pub fn chunk(&self) -> usize {
        let rules = self.hierarchy.playing().map(|(_, rules)| rules);
        rules
            .filter(|rules| !self.reads_history() && rules.latency < rules.stride)
            .map_or(1, |rules| rules.stride)
    }

    fn reads_history(&self) -> bool {
        !self.hierarchy.skills.description.architecture.derived.is_empty()
    }

    /// Returns the next action in the skills' columns, or `None` once the policy has stopped. `sensed` is an error that says
    /// what the observation lacks, or else gives it if it is asked for.
    pub fn act(&mut self, sensed: Result<impl FnOnce() -> Result<Sensed>>) -> Result<Option<Vec<f32>>> {
        let hierarchy = self.hierarchy.clone();
        let (_, rules) = hierarchy.playing().context("the policy has no rules")?;
        let is_due = self.awaited.is_none() && self.age.is_none_or(|age| age >= rules.stride);
        match sensed {
            Err(lack) if self.guard.player.envelope().is_none() || self.guard.player.last().is_none() => {
                return Err(lack);
            }
            Err(lack) => {
                self.guard.hold(format!("{lack:#}"));
                self.awaited = self.awaited.map(|_| Awaited::Outdated);
                self.age = None;
                return Ok(Some(self.guard.player.step().to_vec()));
            }
            Ok(sense) if is_due || self.reads_history() => {
                let now = sense()?;
                if is_due {
                    self.guard.look(rules, &hierarchy.spec, &now.observation, &now.frame)?;
                    self.age = Some(0);
                    self.ask(&now);
                }
                self.previous = self.reads_history().then_some(now);
            }
            Ok(_) => {}
        }

        let age = self.age.unwrap_or(0);
        let answer = match self.awaited {
            Some(Awaited::Next) if age < rules.latency => Err(TryRecvError::Empty),
            Some(Awaited::Next | Awaited::Outdated) if !self.waits => self.segments.try_recv(),
            Some(_) => self.segments.recv().map_err(|_| TryRecvError::Disconnected),
            None => Err(TryRecvError::Empty),
        };
        match (answer, self.awaited) {
            (Err(TryRecvError::Disconnected), _) => return Ok(None),
            (Err(_), Some(Awaited::Next)) if self.guard.player.is_holding() => {
                self.guard.held = Some("the next segment is late".into());
            }
            (Err(_), _) => {}
            (Ok(segment), awaited) => {
                self.awaited = None;
                if !matches!(awaited, Some(Awaited::Outdated)) {
                    self.guard.player.take(&segment?, rules.columns, age);
                    self.guard.held = None;
                }
            }
        }
        self.age = self.age.map(|age| age + 1);
        Ok(Some(self.guard.player.step().to_vec()))
    }

    fn ask(&mut self, now: &Sensed) {
        if self.guard.held.is_some() {
            return;
        }
        let previous = self.previous.take().unwrap_or_else(|| now.clone());
        // If the policy has stopped, the answer says so.
        for sensed in self.has_asked.then_some(previous).into_iter().chain([now.clone()]) {
            let _ = self.senses.send(sensed);
        }
        self.awaited =
            Some(if std::mem::replace(&mut self.has_asked, true) { Awaited::Next } else { Awaited::First });
    }
}

/// Answers each observation with a segment, until the policy stops or nobody asks.
fn choose_segments(
    hierarchy: &Hierarchy,
    sensed: Receiver<Sensed>,
    answers: &Sender<Result<Vec<f32>>>,
    max_skills: usize,
) -> Result<()> {
    let mut mirror = Mirror::new(&hierarchy.spec, sensed)?;
    let mut envs = [SubEnv::new(&mut mirror, Placement::default(), None)];
    let mut agent = PolicyAgent::new(hierarchy, Draws::Greedy);
    agent.begin(&[Placement::default()])?;
    loop {
        let Some(mut skill) = next_skills(&mut agent, &mut envs, &mut |_| Ok(()))?.pop() else {
            return Ok(());
        };
        let segment = skill.decoded().context("the skill has no segment")?.to_vec();
        ensure!(segment.iter().all(|value| value.is_finite()), NOT_A_NUMBER);
        answers.send(Ok(segment))?;
        skill.skip()?;
        skill.record(Discount::NONE, max_skills);
        drop(skill);
        forget_last_skill(&mut envs[0]);
    }
}
