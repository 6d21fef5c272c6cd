//! Skills with a frozen encoder observe its estimates, at the end of the vector, in place of the task's images.
//! The phrases of an instruction follow those, if the decoder reads any.

use anyhow::{Result, ensure};
use itertools::Itertools;
use zpolicy_files::picture::Shape;
use zpolicy_sim::{Environment, ObservationGroup, Spec, words};
use zpolicy_skills::vision::{Estimator, SEEN};
use zpolicy_skills::{Skills, phrases};

use crate::episode::SubEnv;

pub fn image_shapes(spec: &Spec) -> Vec<(String, Shape)> {
    spec.images.iter().map(|image| (image.name.clone(), image.shape)).collect()
}

/// Returns a task's `spec` as these skills and their policy observe it.
pub fn as_seen(spec: &Spec, skills: &Skills) -> Result<Spec> {
    let mut seen = spec.clone();
    if let Some(estimator) = &skills.estimator {
        check_images(spec, estimator)?;
        seen.images.clear();
        let columns = estimator.description.observed_columns();
        seen.observations.push(ObservationGroup { name: SEEN.to_owned(), columns });
    }
    let columns = phrases::columns(&skills.description.phrases);
    if !columns.is_empty() {
        ensure!(spec.instructions.is_some(), "the skills follow an instruction. Set task.instruction");
        seen.observations.push(ObservationGroup { name: phrases::TOLD.to_owned(), columns });
    }
    Ok(seen)
}

fn check_images(spec: &Spec, estimator: &Estimator) -> Result<()> {
    let wanted = &estimator.description.images;
    let found = image_shapes(spec);
    let listed = |images: &[(String, Shape)]| match images {
        [] => "no camera".to_owned(),
        _ => images
            .iter()
            .map(|(name, [height, width, _])| format!("{name} at {width} by {height}"))
            .join(", "),
    };
    ensure!(
        *wanted == found,
        "the skills' encoder reads {}, and {} observes {}. Set task.cameras and task.image_size to match",
        listed(wanted),
        spec.name,
        listed(&found)
    );
    Ok(())
}

/// Adds the phrases of each present observation's instruction, where they are not there yet. It comes after [`see`].
pub fn hear(skills: &Skills, envs: &mut [SubEnv]) {
    let description = &skills.description;
    let seen = description.estimator.as_ref().map_or(0, |estimator| estimator.columns.len());
    for env in envs.iter_mut().filter(|_| !description.phrases.is_empty()) {
        let sentence = env.environment.instruction().unwrap_or_default();
        let vector = &mut env.episode.last.vector;
        if vector.len() == env.environment.spec().observation_size() + seen {
            vector.extend(phrases::values(&description.phrases, &words(&sentence).collect_vec()));
        }
    }
}

/// Replaces every new frame of the batch by its estimates, in one pass on the skills' device.
pub fn see(skills: &Skills, envs: &mut [SubEnv]) -> Result<()> {
    let Some(estimator) = &skills.estimator else { return Ok(()) };
    let reads_history = !skills.description.architecture.derived.is_empty();
    envs.iter_mut().for_each(|env| env.keeps_previous_frame = reads_history);
    let (vectors, frames): (Vec<_>, Vec<_>) = envs
        .iter_mut()
        .flat_map(|env| [&mut env.episode.last, &mut env.previous])
        .filter(|observation| !observation.images.is_empty())
        .map(|observation| (&mut observation.vector, std::mem::take(&mut observation.images)))
        .unzip();
    for (vector, estimates) in vectors.into_iter().zip(estimator.estimate(&frames)?.rows()) {
        vector.extend(estimates);
    }
    Ok(())
}

/// Returns one environment's vector [as it is seen](as_seen), for whoever reads it inside a skill.
pub fn observe(environment: &dyn Environment, estimator: Option<&Estimator>) -> Result<Vec<f32>> {
    let mut vector = Vec::new();
    environment.observe(&mut vector);
    if let Some(estimator) = estimator {
        vector.extend(estimator.estimate(&[environment.images()?])?);
    }
    Ok(vector)
}
