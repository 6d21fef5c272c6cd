//! An environment whose images go through a frozen encoder, and reach the agent as part of its vector.

use std::cell::OnceCell;
use std::sync::Arc;

use anyhow::Result;

use super::Task;
use crate::environment::{Environment, ImageSpec, Notice, ObservationGroup, Placement, Snapshot, Spec, Step};

/// Maps a frame's images, end to end, to features.
pub type Encode = Arc<dyn Fn(&[u8]) -> Result<Vec<f32>> + Send + Sync>;

impl Task {
    /// Returns the same task, which observes the features as `group` and has no images.
    pub fn with_encoder(self: &Arc<Self>, group: ObservationGroup, encode: Encode) -> Arc<Self> {
        let mut spec = Spec { images: Vec::new(), ..self.spec().clone() };
        spec.observations.push(group);
        let task = self.clone();
        Arc::new(Self {
            config: self.config.clone(),
            spec: Arc::new(spec),
            scene: self.scene.clone(),
            with_hands: self.with_hands.clone(),
            file: self.file.clone(),
            new_environment: Box::new(move || task.environment()),
            encoder: Some((self.spec.clone(), encode)),
            renderer: Default::default(),
        })
    }

    pub fn has_encoder(&self) -> bool {
        self.encoder.is_some()
    }

    /// Returns what the encoder makes of a frame, if there is one.
    pub fn encode(&self, frame: &[u8]) -> Result<Option<Vec<f32>>> {
        self.encoder.as_ref().map(|(_, encode)| encode(frame)).transpose()
    }

    /// Returns what its sensors give, before any encoder.
    pub fn sensed(&self) -> &Spec {
        self.encoder.as_ref().map_or(&self.spec, |(spec, _)| spec)
    }

    /// Lists its images, even if an encoder stands in for them.
    pub fn images(&self) -> &[ImageSpec] {
        &self.sensed().images
    }

    /// Puts any encoder over an environment that gives what is [sensed](Self::sensed).
    pub fn encoding(&self, inner: Box<dyn Environment>) -> Box<dyn Environment> {
        let Some((sensed, encode)) = &self.encoder else { return inner };
        let count = self.spec.observation_size() - sensed.observation_size();
        Box::new(Encoded {
            inner,
            spec: self.spec.clone(),
            encode: encode.clone(),
            count,
            features: OnceCell::new(),
        })
    }
}

struct Encoded {
    inner: Box<dyn Environment>,
    spec: Arc<Spec>,
    encode: Encode,
    count: usize,
    /// A frame is drawn only in a state that is observed, and only once.
    features: OnceCell<Result<Vec<f32>>>,
}

impl Encoded {
    /// Forgets the features before the state changes. Observing cannot fail, so its error is reported here.
    fn changing(&mut self) -> Result<&mut dyn Environment> {
        self.features.take().transpose()?;
        Ok(&mut *self.inner)
    }
}

impl Environment for Encoded {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn expect(&mut self, notice: Notice) {
        self.inner.expect(notice);
    }

    fn reset(&mut self, placement: Placement) -> Result<()> {
        self.changing()?.reset(placement)
    }

    fn step(&mut self, action: &[f32]) -> Result<Step> {
        self.changing()?.step(action)
    }

    fn observe(&self, observation: &mut Vec<f32>) {
        self.inner.observe(observation);
        match self.features.get_or_init(|| (self.encode)(&self.inner.images()?)) {
            Ok(features) => observation.extend(features),
            Err(_) => observation.extend(std::iter::repeat_n(0.0, self.count)),
        }
    }

    fn images(&self) -> Result<Vec<u8>> {
        self.inner.images()
    }

    fn tokens(&self) -> Result<Vec<u32>> {
        self.inner.tokens()
    }

    fn instruction(&self) -> Option<String> {
        self.inner.instruction()
    }

    fn true_state(&self) -> Vec<f32> {
        self.inner.true_state()
    }

    fn info(&self) -> Vec<(String, f64)> {
        self.inner.info()
    }

    fn reset_for_drawing(&mut self, seed: u32) -> Result<()> {
        self.changing()?.reset_for_drawing(seed)
    }

    fn draw(&mut self, width: usize, height: usize) -> Result<Vec<u8>> {
        self.inner.draw(width, height)
    }

    fn measure_pose(&self, pose: &mut [f32]) {
        self.inner.measure_pose(pose);
    }

    fn expert_action(&mut self, action: &mut [f32]) -> Result<()> {
        self.inner.expert_action(action)
    }

    fn expert_poses(&mut self, steps: usize) -> Result<Vec<f32>> {
        self.inner.expert_poses(steps)
    }

    fn snapshot(&self) -> Option<Snapshot> {
        self.inner.snapshot()
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.changing()?.restore(snapshot)
    }
}
