//! Trains a skill model on demonstrations, then its prior, and measures both on held-out data.

mod backbone;
mod corpus;
mod descent;
mod envelope;
mod errors;
mod estimator;
mod events;
mod forecast;
mod jitter;
mod observations;
mod pca;
mod prior;
mod reaches;
mod spans;
#[cfg(test)]
pub(crate) mod tests;

use anyhow::{Result, ensure};
use candle_core::Device;
use zpolicy_kernels::sha256;

use crate::decoders::find_decoder;
use crate::demos::{Column, Demonstrations, Role};
use crate::measures::evenly;
use crate::model::{Architecture, Contexts, SegmentBatch};
use crate::{Condition, Description, Skills, SkillsConfig};
use corpus::Corpus;
use descent::descend;
pub use descent::{Stage, Supervisor};
pub use estimator::{Frames, Targets};
use forecast::Keeper;
use observations::{Observations, SAMPLE_ROWS};
use spans::Spans;

/// The held-out rows that a skill file keeps, to be shown with it.
const MAX_AUTO_LATENT: usize = 1024;
const KEPT_ROWS: usize = 1000;
/// A decoder of histories reads each observation clipped to this many deviations.
const CLIP: f32 = 5.0;

pub struct Pretraining<'a> {
    /// The demonstrations, already resampled to `rate_hz`.
    pub sources: &'a [Demonstrations],
    pub rate_hz: f64,
    pub typical_steps: usize,
    pub config: &'a SkillsConfig,
    pub seed: u64,
    pub device: &'a Device,
}

/// Returns the skills and warnings.
pub fn pretrain(job: &Pretraining, supervisor: &mut dyn Supervisor) -> Result<(Skills, Vec<String>)> {
    let &Pretraining { sources, rate_hz, typical_steps, config, seed, device } = job;
    // Skills between events read whole episodes and all that they observe, and find their own lengths.
    let config = &match config.finds_events() {
        true => SkillsConfig {
            length: Some(2),
            min_length: None,
            held_out: 0.0,
            condition: Some(Condition::Observation),
            ..config.clone()
        },
        false => SkillsConfig { length: Some(config.length_for(typical_steps, rate_hz)), ..config.clone() },
    };
    let length = config.length();
    let &SkillsConfig { latent, width, layers, min_length, .. } = config;
    ensure!(!config.is_flat(), "skills.decoder=none has nothing to pretrain. Choose a decoder");
    ensure!(
        min_length.is_none_or(|shortest| 2 * shortest <= length),
        "skills.min_length may be at most half of skills.length, so that any demonstration can be cut. Lower it to {}",
        length / 2
    );
    let mut corpus = Corpus::new(sources, config, seed)?;
    let latent = latent.unwrap_or(MAX_AUTO_LATENT.min(2 * corpus.columns.len()));
    let entry = find_decoder(&config.decoder)?;
    let found = Observations::new(sources, &corpus);
    let condition = config
        .condition
        .or((entry.reads_history && found.are_in_every_source()).then_some(Condition::History));
    let derived = if condition == Some(Condition::History) { found.derived() } else { Vec::new() };
    // The pose of direct actions is the last action. A decoder would learn to repeat it, and an episode
    // starts without one.
    let ignores_pose = condition == Some(Condition::Senses)
        || (!derived.is_empty() || config.finds_events())
            && corpus.columns.iter().all(|column| column.role == Role::Action);
    let mut description = Description {
        architecture: Architecture {
            min_length,
            conditioned: condition.is_some() || corpus.has_targets,
            settings: config.own.only(entry.settings),
            derived,
            ignores_pose,
            clip: entry.reads_history.then_some(CLIP),
            execute: config
                .execute
                .or((entry.executes_half && min_length.is_none()).then_some(length.div_ceil(2))),
            ..Architecture::new(&config.decoder, length, latent, width, layers)
        },
        columns: corpus.columns.clone(),
        rate_hz,
        mean: corpus.mean.to_vec(),
        scale: corpus.scale.to_vec(),
        typical_steps,
        sources: corpus.sources.clone(),
        kl_weight: config.kl_weight,
        first_pose: first_pose(sources, &corpus.columns),
        ranges: corpus.columns.iter().map(|column| range(sources, column)).collect(),
        ..Description::default()
    };
    if condition.is_some_and(|condition| condition != Condition::Pose) {
        ensure!(
            !found.names.is_empty(),
            "{} needs demonstrations that observe more than the pose. {}",
            if config.finds_events() {
                "skills.decoder=events"
            } else {
                "skills.condition=observation, history or senses"
            },
            if config.finds_events() {
                "Give play that observes the objects in skills.demos"
            } else {
                "Set skills.condition=pose"
            }
        );
        description.architecture.observations.clone_from(&found.names);
        (description.observation_mean, description.observation_scale) =
            found.normalisation(&corpus, &description.architecture.derived)?;
    }
    if config.finds_events() {
        return Ok((events::pretrain(job, &corpus, description, supervisor)?, Vec::new()));
    }
    description.envelope = envelope::measure(sources, &corpus, &description);
    if let Some(envelope) = description.envelope.as_ref().filter(|_| condition == Some(Condition::Senses)) {
        let followers = envelope.actions.iter().map(|action| Some(action.follower?.observation));
        description.architecture.anchors = followers.collect();
    }
    corpus.poses.contexts = contexts(sources, &corpus, &description)?;
    // Skills of variable length write changes, which are far smaller than poses. Beside the poses' own
    // spread they would pass for noise, and no cut would be better than another.
    description.kl_weight *= min_length.map_or(1.0, |steps| corpus.mean_square_change(steps));
    let has_history = !description.architecture.derived.is_empty();
    let jitter = config.jitter.unwrap_or_else(|| jitter::suited(&corpus, has_history));
    description.jitter = jitter;
    description.reaches = reaches::measure(&corpus, &description);
    let mut skills = Skills::new(description, seed, device)?;
    let steps = config.steps_for(sources);
    let mut spans = Spans::new(&corpus, config, steps, seed);
    spans.keeper = (config.keep_best && skills.coder.model.has_standard_prior()).then(Keeper::default);
    let data = sha256(&serde_json::to_vec(&skills.description)?);
    let stage = Stage { name: "pretraining", data, steps, learning_rate: config.learning_rate };
    descend(&stage, &skills.parameters, &mut spans, supervisor, |step, spans| {
        if let Some(keeper) = spans.keeper.as_mut().filter(|_| Keeper::is_due(step, steps)) {
            keeper.check(&skills, &corpus, step)?;
        }
        let (drawn, found_count) = spans.draw(&skills, step)?;
        let stream = &mut spans.stream;
        let segments = corpus.poses.cut(&drawn, length, device)?;
        let kl_weight = skills.description.kl_weight;
        let mut batch =
            SegmentBatch { segments, spans: &drawn, poses: &corpus.poses, found_count, kl_weight };
        // A cutter only ever reads demonstrations, so it needs no jitter.
        let cutting = skills.cutter.as_ref().map(|cutter| cutter.loss(&batch, stream)).transpose()?;
        batch.segments.jitter(jitter, &skills.description.architecture.anchors, stream)?;
        let loss = skills.coder.loss(&batch, stream)?;
        Ok(cutting.iter().try_fold(loss, |loss, cutting| loss + cutting)?)
    })?;
    let mut keeper = spans.keeper.take();
    if let Some(keeper) = &mut keeper {
        keeper.check(&skills, &corpus, steps)?;
        keeper.restore(&skills)?;
    }
    errors::measure(&mut skills, &corpus)?;
    if config.prior_steps > 0 && !skills.coder.model.has_standard_prior() {
        prior::train(&mut skills, &corpus, &found, config, seed, &spans.pool, supervisor)?;
    }
    if skills.has_prior() && !skills.description.architecture.observations.is_empty() {
        let forecast = forecast::measure(&skills, &corpus)?;
        skills.description.forecast = forecast.map(|forecast| keeper.unwrap_or_default().tell(forecast));
    }
    keep_held_out(&mut skills, &corpus);

    let short = format!(
        "{} episodes are shorter than a segment of {length} rows, and were left out",
        corpus.too_short
    );
    let mut sample = evenly(corpus.starts.iter().map(|&start| start..start + length), SAMPLE_ROWS);
    sample.truncate(config.batch);
    let caveat = skills.coder.model.caveat(&corpus.poses.cut(&sample, length, device)?)?;
    Ok((skills, (corpus.too_short > 0).then_some(short).into_iter().chain(caveat).collect()))
}

fn range(sources: &[Demonstrations], column: &Column) -> Option<[f32; 2]> {
    let mut range = [f32::INFINITY, f32::NEG_INFINITY];
    for source in sources {
        let index = source.column_index(&column.name).filter(|_| !source.schema.is_empty())?;
        range = source
            .episodes
            .iter()
            .flat_map(|episode| episode.column(index))
            .fold(range, |[low, high], &value| [low.min(value), high.max(value)]);
    }
    Some(range)
}

fn first_pose(sources: &[Demonstrations], columns: &[Column]) -> Option<Vec<f32>> {
    let mean = |column: &Column| {
        let recorded = sources.iter().filter(|source| !source.schema.is_empty());
        let firsts = Vec::from_iter(recorded.flat_map(|source| {
            let index = source.column_index(&column.name);
            source.episodes.iter().filter_map(move |episode| episode.values.get([0, index?]))
        }));
        let mean = firsts.iter().map(|&&value| f64::from(value)).sum::<f64>() / firsts.len() as f64;
        (!firsts.is_empty()).then_some(mean as f32)
    };
    columns.iter().map(mean).collect()
}

/// Reads each row's context as it is needed, since all of them would be larger than the data set. `None` where each is
/// the row before.
fn contexts<'a>(
    sources: &[Demonstrations],
    corpus: &Corpus<'a>,
    description: &Description,
) -> Result<Option<Contexts<'a>>> {
    if !corpus.has_targets && description.architecture.observations.is_empty() {
        return Ok(None);
    }
    let readers = sources.iter().map(|source| description.reader(source)).collect::<Result<Vec<_>>>()?;
    let episodes = corpus.episodes.clone();
    let description = description.clone();
    Ok(Some(Box::new(move |row, context| {
        let (source, episode, row) = episodes.find(row);
        let first = context.len();
        readers[source].write_context(episode, row, context);
        description.normalise_context(&mut context[first..]);
    })))
}

/// Takes stretches from each source in turn.
fn keep_held_out(skills: &mut Skills, corpus: &Corpus) {
    let length = skills.description.architecture.length;
    let mut room = KEPT_ROWS;
    let turns = corpus.held_out.iter().map(Vec::len).max().unwrap_or(0);
    for stretch in (0..turns).flat_map(|turn| corpus.held_out.iter().filter_map(move |held| held.get(turn))) {
        let rows = stretch.len().min((KEPT_ROWS / 4).max(length));
        let Some(left) = room.checked_sub(rows) else { break };
        for row in stretch.start..stretch.start + rows {
            skills.kept.extend(corpus.poses.row(row));
            if corpus.poses.contexts.is_some() {
                corpus.poses.write_before(row, &mut skills.kept_contexts);
            }
        }
        skills.description.kept_stretches.push(rows);
        room = left;
    }
}
