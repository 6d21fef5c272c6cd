//! Segments of direct actions that overlap, may come late, and are kept within what the demonstrations did.

use anyhow::{Context, Result, ensure};
use zpolicy_sim::{Environment, Spec};
use zpolicy_skills::{Envelope, KnownSteps, Picture, Player, Skills, SkillsConfig, Watch};

use super::{Controller, SkillExecutor};

/// All that an episode's guard needs to know. Skills have one if `skills.margin` or `skills.latency` is set.
pub struct Rules {
    fresh: Player,
    /// Where each of the envelope's measurements is in the task's observation, and its name in the data.
    pub measured: Vec<usize>,
    names: Vec<String>,
    /// The steps from one observation to the next, and those by which a segment is late.
    pub stride: usize,
    pub latency: usize,
    pub columns: usize,
}

impl Rules {
    /// `observed` are the task's columns that the decoder reads.
    pub(super) fn new(
        skills: &Skills,
        spec: &Spec,
        observed: &[usize],
        config: &SkillsConfig,
    ) -> Result<Self> {
        let description = &skills.description;
        let architecture = &description.architecture;
        ensure!(
            !spec.has_pose()
                && spec.choices.is_empty()
                && !skills.is_closed_loop()
                && architecture.min_length.is_none()
                && skills.events.is_none(),
            "skills.margin and skills.latency need open-loop segments of one length, in continuous actions that are \
             sent as they are. Choose such a decoder, or set both to none"
        );
        let widen = |margin| {
            let envelope = description.envelope.clone().context(
                "they do not say how far and how fast their demonstrations went. Pretrain them again for this task, or set skills.margin=none",
            )?;
            ensure!(
                envelope.actions.len() == description.columns.len()
                    && envelope.observations.len() <= observed.len()
                    && envelope
                        .actions
                        .iter()
                        .flat_map(|own| own.follower)
                        .all(|own| own.observation < envelope.observations.len()),
                "their envelope does not fit their columns"
            );
            Ok(envelope.widened(margin))
        };
        let envelope = config.margin.map(widen).transpose()?;
        let count = envelope.as_ref().map_or(0, |envelope| envelope.observations.len());
        let stride = config.execute.unwrap_or(architecture.stride()).min(architecture.length);
        // A thousandth of a step is rounding.
        let latency = (config.latency.unwrap_or(0.0) * spec.rate_hz - 1e-3).ceil().max(0.0) as usize;
        Ok(Self {
            fresh: Player::new(envelope, stride),
            measured: observed[..count].to_vec(),
            names: architecture.observations[..count]
                .iter()
                .map(|name| description.recorded_name(name).to_owned())
                .collect(),
            stride,
            latency,
            columns: description.columns.len(),
        })
    }

    pub fn envelope(&self) -> Option<&Envelope> {
        self.fresh.envelope()
    }

    pub fn guard(&self) -> Guard {
        Guard { player: self.fresh.clone(), watch: Watch::default(), held: None }
    }
}

/// One episode's.
pub struct Guard {
    pub player: Player,
    watch: Watch,
    /// Why the pose is held, if it is.
    pub held: Option<String>,
}

impl Guard {
    /// Takes what the sensors give when a segment is due. `frame` holds the images of `spec` end to end.
    pub fn look(&mut self, rules: &Rules, spec: &Spec, observation: &[f32], mut frame: &[u8]) -> Result<()> {
        self.held = None;
        let Some(envelope) = self.player.envelope() else { return Ok(()) };
        let measured = Vec::from_iter(rules.measured.iter().map(|&column| observation[column]));
        let pictures = Vec::from_iter(spec.images.iter().filter_map(|image| {
            Some(Picture {
                name: &image.name,
                channels: image.shape[2],
                pixels: frame.split_off(..image.bytes())?,
            })
        }));
        let reason = self.watch.look(envelope, (&rules.names, &measured), &pictures, self.player.last());
        if self.player.last().is_none() {
            // The first reading is the only one that becomes a target, so a wild one leaves nothing to hold.
            envelope.check_familiar(&rules.names, &measured)?;
            self.player.go_on_from(envelope.staying(&measured));
        }
        reason.into_iter().for_each(|reason| self.hold(reason));
        Ok(())
    }

    pub fn hold(&mut self, reason: String) {
        self.held = Some(reason);
        self.player.hold();
    }
}

/// The steps from one observation to the next.
pub struct Playing<'a> {
    executor: &'a SkillExecutor,
    rules: &'a Rules,
    guard: &'a mut Guard,
    /// [length × columns], as it was decoded.
    segment: Vec<f32>,
    /// The step at which it arrives.
    late: usize,
    /// The robot's actions at the start, which a column that nothing drives keeps.
    pose: Vec<f32>,
    /// [steps × columns]
    performed: Vec<f32>,
}

impl<'a> Playing<'a> {
    /// An episode waits for its first segment.
    pub fn new(
        (executor, rules): (&'a SkillExecutor, &'a Rules),
        guard: &'a mut Guard,
        segment: &[f32],
        pose: &[f32],
        is_first: bool,
    ) -> Self {
        let late = if is_first { 0 } else { rules.latency };
        Self {
            executor,
            rules,
            guard,
            segment: segment.to_vec(),
            late,
            pose: pose.to_vec(),
            performed: Vec::new(),
        }
    }

    fn steps_taken(&self) -> usize {
        self.performed.len() / self.rules.columns
    }

    /// The next observation is not taken before this segment has come.
    fn length(&self) -> usize {
        if self.guard.held.is_some() { self.rules.stride } else { self.rules.stride.max(self.late + 1) }
    }

    /// Writes the action of this step, and returns it in the skills' columns.
    fn step(&self, player: &mut Player, step: usize, action: &mut [f32]) -> Result<Vec<f32>> {
        if step == self.late && self.guard.held.is_none() {
            player.take(&self.segment, self.rules.columns, step);
        }
        let row = player.step().to_vec();
        self.executor.approach(&row, &mut self.pose.clone(), action)?;
        Ok(row)
    }
}

impl Controller for Playing<'_> {
    fn is_finished(&self) -> bool {
        self.steps_taken() >= self.length()
    }

    fn act(&mut self, _: &mut dyn Environment, action: &mut [f32]) -> Result<()> {
        let mut player = std::mem::take(&mut self.guard.player);
        let row = self.step(&mut player, self.steps_taken(), action)?;
        self.guard.player = player;
        self.performed.extend(row);
        Ok(())
    }

    fn known_steps(&self) -> Option<KnownSteps> {
        let mut player = self.guard.player.clone();
        let mut commands = vec![0.0; (self.length() - self.steps_taken()) * self.pose.len()];
        for (action, step) in commands.chunks_mut(self.pose.len()).zip(self.steps_taken()..) {
            self.step(&mut player, step, action).ok()?;
        }
        Some(KnownSteps { commands, has_targets: false })
    }

    fn overridden_by(&mut self, pose: &[f32]) -> Result<()> {
        let taken = self.executor.sense([pose])?;
        self.performed.truncate(self.performed.len() - taken.len());
        self.performed.extend(&taken);
        self.guard.player.go_on_from(taken);
        Ok(())
    }

    fn hold(&mut self, reason: &str) -> Result<()> {
        self.guard.hold(reason.to_owned());
        Ok(())
    }

    fn played(&self) -> Option<Played<'_>> {
        Some(Played { decoded: &self.segment, performed: &self.performed, held: self.guard.held.as_deref() })
    }
}

/// Each segment is [steps × the skills' columns].
pub struct Played<'a> {
    pub decoded: &'a [f32],
    pub performed: &'a [f32],
    pub held: Option<&'a str>,
}
