//! A task as skills with a frozen encoder observe it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use zpolicy_files::picture::Shape;
use zpolicy_sim::{ObservationGroup, Spec, Task};
use zpolicy_skills::Skills;

const GROUP: &str = "seen";

/// Names the observed column that holds the estimate of a position.
pub fn seen_column(position: &str) -> String {
    format!("{GROUP}.{position}")
}

pub fn image_shapes(spec: &Spec) -> Vec<(String, Shape)> {
    spec.images.iter().map(|image| (image.name.clone(), image.shape)).collect()
}

/// Returns the task with the skills' estimates in place of its images, if the skills have an estimator.
pub fn as_seen(task: &Arc<Task>, skills: &Skills) -> Result<Arc<Task>> {
    let Some(estimator) = skills.estimator.as_ref().filter(|_| !task.has_encoder()) else {
        return Ok(task.clone());
    };
    let wanted = &estimator.description.images;
    let found = image_shapes(task.spec());
    let listed = |images: &[(String, Shape)]| match images {
        [] => "no camera".to_owned(),
        _ => Vec::from_iter(
            images.iter().map(|(name, [height, width, _])| format!("{name} at {width} by {height}")),
        )
        .join(", "),
    };
    ensure!(
        *wanted == found,
        "the skills' encoder reads {}, and {} observes {}. Set task.cameras and task.image_size to match",
        listed(wanted),
        task.spec().name,
        listed(&found)
    );
    let columns = estimator.description.columns.iter().map(|name| seen_column(name)).collect();
    let reader = estimator.on_cpu()?;
    Ok(task.with_encoder(
        ObservationGroup { name: GROUP.to_owned(), columns },
        Arc::new(move |frame| reader.estimate(frame)),
    ))
}
