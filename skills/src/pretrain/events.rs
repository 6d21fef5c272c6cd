//! Pretrains skills between events.

use anyhow::{Result, ensure};
use itertools::Itertools;
use zpolicy_kernels::{Stream, sha256};

use super::corpus::Corpus;
use super::descent::descend;
use super::{Pretraining, Stage, Supervisor};
use crate::decoders::events::Settings;
use crate::events::{Play, Training, discover};
use crate::{Description, Skills};

/// The noise on the decoder's readings, in their deviations.
const JITTER: f32 = 0.1;
/// The stop and the feasibility are small, and take at most this many steps of this many rows.
const SMALL_STEPS: usize = 4000;
const SMALL_BATCH: usize = 256;
const SMALL_RATE: f64 = 5e-3;

/// `description` has the columns and their normalisation.
pub fn pretrain(
    job: &Pretraining,
    corpus: &Corpus,
    mut description: Description,
    supervisor: &mut dyn Supervisor,
) -> Result<Skills> {
    let &Pretraining { sources, rate_hz, config, seed, device, .. } = job;
    let is_trained_on = |&&(offset, ..): &&(usize, _, _)| {
        corpus.training.binary_search_by_key(&offset, |rows| rows.start).is_ok()
    };
    let episodes = corpus.episodes.0.iter().filter(is_trained_on).collect_vec();
    let offsets = episodes.iter().map(|episode| episode.0).collect_vec();
    let play =
        Play::read(&description, episodes.iter().map(|&&(_, source, episode)| (&sources[source], episode)))?;
    let Description { columns, architecture, .. } = &description;
    let Settings { objects } = architecture.settings.read()?;
    let pose = (columns.len(), !architecture.ignores_pose);
    let found = discover(&play, &description.context_names(), pose, &objects, rate_hz)?;
    let world = found.world;
    ensure!(
        found.events.iter().any(|event| event.is_typical),
        "no two events of the demonstrations are alike. Give more"
    );

    description.architecture.latent = world.codes();
    description.architecture.min_length = Some(world.window);
    description.architecture.length =
        (0..world.kinds.len()).map(|kind| world.patience(kind)).max().unwrap_or(1);
    description.jitter = config.jitter.unwrap_or(JITTER);
    description.events = Some(world);
    let skills = Skills::new(description, seed, device)?;
    let Some(networks) = &skills.events else { return Ok(skills) };
    let training = Training::new(networks, &play, &found.events);
    let [flow, stop, feasibility] = training.parameters();
    let data = sha256(&serde_json::to_vec(&skills.description)?);
    let steps = config.steps_for(sources);
    let small =
        |name| Stage { name, data: data.clone(), steps: steps.min(SMALL_STEPS), learning_rate: SMALL_RATE };
    let stream = |stage: &Stage| Stream::new(seed, stage.name, 0);

    let stage = Stage { steps, learning_rate: config.learning_rate, ..small("pretraining") };
    descend(&stage, flow, &mut stream(&stage), supervisor, |_, stream| {
        training.flow_loss(&skills.description, (&corpus.poses, &offsets), config.batch, stream)
    })?;
    let stage = small("learning to stop");
    descend(&stage, stop, &mut stream(&stage), supervisor, |_, stream| {
        training.stop_loss(SMALL_BATCH, stream)
    })?;
    let stage = small("learning what is feasible");
    descend(&stage, feasibility, &mut stream(&stage), supervisor, |_, stream| {
        training.feasibility_loss(SMALL_BATCH, stream)
    })?;
    Ok(skills)
}
