//! One connection: finds what the policy reads in each request, and answers with a chunk of actions.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use itertools::Itertools;
use rmpv::Value;
use zpolicy_downstream::PAUSE;
use zpolicy_sim::ObservationGroup;
use zpolicy_skills::demos::{find_camera, listed, meaning};

use super::message::{self, Part, dictionary};
use crate::Policy;
use crate::process::warn;

pub struct Client {
    policy: Policy,
    /// When its latest chunk was due to run out.
    ran_out: Option<Instant>,
    was_held: bool,
}

impl Client {
    pub fn new(policy: Policy) -> Self {
        Self { policy, ran_out: None, was_held: false }
    }

    pub fn metadata(&self) -> Result<Vec<u8>> {
        let policy = &self.policy;
        let names = |names: &[String]| Value::from_iter(names.iter().map(|name| policy.recorded_name(name)));
        let groups = &policy.hierarchy().spec.observations;
        message::write(&dictionary([
            ("observations", dictionary(groups.iter().map(|group| (&*group.name, names(&group.columns))))),
            ("cameras", Value::from_iter(policy.cameras().into_iter().map(|(name, _)| name))),
            ("actions", names(&policy.actions())),
            ("action_horizon", policy.chunk().into()),
            ("rate_hz", policy.rate_hz().into()),
            ("needs_prompt", policy.follows_instructions().into()),
        ]))
    }

    /// An array is found by its name or its meaning, or else each of its numbers by its name in the data. What is missing is NaN.
    fn numbers(
        &self,
        ObservationGroup { name, columns }: &ObservationGroup,
        parts: &[Part],
    ) -> Result<Vec<f32>> {
        let named = |name: &str| parts.iter().find(|part| part.name == name);
        let alike = parts.iter().filter(|part| meaning(&part.name) == meaning(name));
        let mut numbers = Vec::new();
        match named(name).or(alike.exactly_one().ok()) {
            Some(whole) => numbers = whole.numbers()?,
            None => {
                for column in columns {
                    let own = named(&self.policy.recorded_name(column));
                    numbers.extend(own.map_or(Ok(vec![f32::NAN]), Part::numbers)?);
                }
            }
        }
        ensure!(
            numbers.len() == columns.len(),
            "{name} has {} numbers, and the policy takes {}",
            numbers.len(),
            columns.len()
        );
        Ok(numbers)
    }

    pub fn answer(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        let started = Instant::now();
        let parts = message::read(request)?;
        let names = parts.iter().map(|part| part.name.clone()).collect_vec();
        let named = |name: &str| parts.iter().find(|part| part.name == name);
        let groups = &self.policy.hierarchy().spec.observations;
        let observation: Vec<_> =
            groups.iter().map(|group| self.numbers(group, &parts)).flatten_ok().try_collect()?;
        let pose = named("pose").filter(|_| self.policy.hierarchy().spec.has_pose());
        let pose = pose.map_or(Ok(Vec::new()), Part::numbers)?;
        let picture = |(camera, _): (String, _)| {
            find_camera(&camera, &names).map_or(Ok((&[][..], Vec::new())), |at| parts[at].picture())
        };
        let pictures: Vec<_> = self.policy.cameras().into_iter().map(picture).try_collect()?;
        let pictures = pictures.iter().map(|(pixels, axes)| (*pixels, &axes[..])).collect_vec();

        // openpi's own reset sends nothing, so a pause stands for one too.
        let is_asked = named("reset").map(Part::numbers).transpose()?.is_some_and(|flag| flag == [1.0]);
        if is_asked || self.ran_out.is_some_and(|end| started > end + PAUSE) {
            self.policy.reset();
        }
        if let Some(prompt) = named("prompt").filter(|_| self.policy.follows_instructions()) {
            self.policy.instruct(prompt.text()?)?;
        }
        let mut actions = Vec::new();
        for _ in 0..self.policy.chunk() {
            let action = self.policy.act_seeing(&observation, &pose, &pictures);
            actions.extend(
                action.map_err(|error| anyhow::anyhow!("{error:#}. The request has {}", listed(&names)))?,
            );
        }
        self.ran_out =
            Some(Instant::now() + Duration::from_secs_f64(actions.len() as f64 / self.policy.rate_hz()));

        let held = self.policy.held();
        if !std::mem::replace(&mut self.was_held, held.is_some()) {
            held.iter().for_each(|reason| warn(format!("holding the pose, since {reason}")));
        }
        let milliseconds = 1e3 * started.elapsed().as_secs_f64();
        message::write(&dictionary([
            ("actions", message::array(&actions.concat(), [actions.len(), self.policy.actions().len()])),
            ("held", held.map_or(Value::Nil, Value::from)),
            ("stopped", actions.is_empty().into()),
            ("server_timing", dictionary([("infer_ms", milliseconds.into())])),
        ]))
    }
}
