//! Pretrains a frozen encoder on demonstrations' frames, and adds its outputs to their observations.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use ndarray::{Array2, Axis};
use zpolicy_files::plain;
use zpolicy_kernels::Device;
use zpolicy_sim::{ImageSpec, Task, for_each_parallel, thread_count};
use zpolicy_skills::demos::{Column, Demonstration, Demonstrations, FrameFile, Role, select};
use zpolicy_skills::vision::{EncoderForm, Estimator};
use zpolicy_skills::{Derived, Frames, SkillsConfig, Supervisor, Targets, derived_from};

use super::drawn_frames::{HELD_OUT_ONE_IN, MAX_FRAMES, draw_frames};
use super::footage::Footage;
use super::in_task::replace;
use crate::execution::seeing::image_shapes;

/// These words of `skills.encoder_targets` ask for features, and name no column.
const ACTIONS: &str = "actions";
const PIXELS: &str = "pixels";
/// A copy of a column that the encoder is to tell has this before its name.
const TARGET: &str = "encoder target/";
/// A backbone reads about this many pictures, and skips rows if there are more. But it reads a camera this often a second.
const BACKBONE_PICTURES: usize = 24_000;
const BACKBONE_HZ: f64 = 3.0;

/// Copies the columns that `skills.encoder_targets` names, before the task's names replace the data's.
pub fn keep_targets(source: &mut Demonstrations, config: &SkillsConfig) -> Result<()> {
    let (features, words): (Vec<_>, Vec<_>) =
        config.encoder_targets.iter().partition(|word| [ACTIONS, PIXELS].contains(&&*plain(word)));
    ensure!(
        features.is_empty() || words.is_empty(),
        "skills.encoder_targets has both columns and {ACTIONS} or {PIXELS}. Keep one kind"
    );
    if words.is_empty() {
        return Ok(());
    }
    let names = Vec::from_iter(source.columns.iter().map(|column| &*column.name));
    let chosen: Vec<_> = words
        .iter()
        .map(|word| select(word, &names))
        .flatten_ok()
        .try_collect()
        .context("skills.encoder_targets")?;
    let columns =
        chosen.iter().map(|&column| Column::new(format!("{TARGET}{}", names[column]), Role::State)).collect();
    let values = source.episodes.iter().map(|episode| episode.values.select(Axis(1), &chosen)).collect();
    replace(source, |_| false, columns, values)
}

/// `backbone` is the folder of any backbone to read the frames with.
pub fn learn_to_see(
    task: &Arc<Task>,
    sources: &mut [Demonstrations],
    (form, backbone, config): (EncoderForm, Option<&Path>, &SkillsConfig),
    (seed, device): (u64, &Device),
    supervisor: &mut dyn Supervisor,
) -> Result<Estimator> {
    ensure!(
        !task.images().is_empty(),
        "skills.encoder reads cameras, and {} observes none. Set task.cameras, or skills.encoder=none",
        task.spec().name
    );
    let shown = Vec::from_iter(
        sources.iter().flat_map(|source| source.episodes.iter().map(move |episode| (source, episode))),
    );
    ensure!(
        shown.iter().any(|(_, episode)| episode.rows() > 0),
        "skills.encoder learns from demonstrations. Give them in skills.demos"
    );
    if let Some(folder) = backbone {
        let rows: usize = shown.iter().map(|(_, episode)| episode.rows()).sum();
        let longest = (task.spec().rate_hz / BACKBONE_HZ) as usize;
        let stride = match config.encoder_steps {
            // A rehearsal needs only the shapes.
            0 => usize::MAX,
            _ => (rows * task.images().len()).div_ceil(BACKBONE_PICTURES).min(longest).max(1),
        };
        let (frames, moments) = frames_as_shown(task, &shown, config, Some(stride))?;
        let (estimator, found) =
            Estimator::train_on_backbone(frames, folder, config, (seed, device), supervisor)?;
        // A row without a frame of its own takes the one before it, as a slower camera would give.
        let firsts = moments
            .iter()
            .enumerate()
            .filter(|(_, moment)| moment.1 == 0)
            .sorted_by_key(|(_, moment)| moment.0);
        let of_episode = |(first, &(index, _)): (usize, &(usize, usize))| {
            found.select(Axis(0), &Vec::from_iter((0..shown[index].1.rows()).map(|row| first + row / stride)))
        };
        let mut estimates = firsts.map(of_episode).collect_vec().into_iter();
        for source in sources {
            let count = source.episodes.iter().filter(|episode| episode.rows() > 0).count();
            put_estimates(source, &estimator, estimates.by_ref().take(count).collect())?;
        }
        return Ok(estimator);
    }
    let mut states = Vec::new();
    for (source, episode) in &shown {
        if let Footage::Drawn(own, _) = Footage::of(task, source, episode).context("skills.encoder")? {
            states.push(own);
        }
    }
    let frames = if config.encoder_targets.is_empty() && states.len() == shown.len() {
        draw_frames(task, &states, config.encoder_steps, seed)?
    } else {
        frames_as_shown(task, &shown, config, None)?.0
    };
    let estimator = Estimator::train(&frames, form, config, seed, device, supervisor)?;
    sources.iter_mut().try_for_each(|source| add_estimates(task, source, &estimator))?;
    Ok(estimator)
}

/// Adds the columns that the estimator gives, in place of any that have their names.
pub fn add_estimates(task: &Task, source: &mut Demonstrations, estimator: &Estimator) -> Result<()> {
    // A backbone takes minutes, and has read these demonstrations if it was pretrained on them a moment ago.
    let is_there = |name: &String| source.column_index(name).is_some();
    if estimator.description.backbone.is_some()
        && estimator.description.observed_columns().iter().all(is_there)
    {
        return Ok(());
    }
    let mut estimates = Vec::new();
    // Each thread holds one episode's frames at a time.
    for episodes in source.episodes.chunks(thread_count()) {
        let mut frames = vec![Vec::new(); episodes.len()];
        for_each_parallel(&mut frames, |index, own| {
            let episode = &episodes[index];
            let mut footage = Footage::of(task, source, episode)?;
            *own = (0..episode.rows()).map(|row| footage.frame(row)).collect::<Result<_>>()?;
            Ok(())
        })?;
        for own in frames {
            estimates.push(estimator.estimate(&own)?);
        }
    }
    put_estimates(source, estimator, estimates)
}

fn put_estimates(
    source: &mut Demonstrations,
    estimator: &Estimator,
    estimates: Vec<Array2<f32>>,
) -> Result<()> {
    let names = estimator.description.observed_columns();
    let columns = names.iter().map(|name| Column::new(name, Role::Observation)).collect();
    replace(source, |column| names.contains(&column.name), columns, estimates)
}

type Shown<'a> = (&'a Demonstrations, &'a Demonstration);

/// Takes the demonstrations' own moments, with targets from their columns. Returns each one's episode and row too.
fn frames_as_shown(
    task: &Task,
    shown: &[Shown],
    config: &SkillsConfig,
    stride: Option<usize>,
) -> Result<(Frames, Vec<(usize, usize)>)> {
    let is_held_out = |index: usize| {
        let (source, episode) = shown[index];
        match task.can().is_simulated() {
            true => shown.len() >= HELD_OUT_ONE_IN && index.is_multiple_of(HELD_OUT_ONE_IN),
            // The held-out error is then the only measure, so the encoder must not have seen those episodes.
            false => source.held_out.iter().any(|&own| std::ptr::eq(&source.episodes[own], episode)),
        }
    };
    let to_draw: usize = shown.iter().map(|(_, episode)| episode.rows() - episode.frames.len()).sum();
    let file = FrameFile::new(task.images().iter().map(ImageSpec::bytes).sum())?;
    let mut moments = Vec::new();
    let mut frames = Vec::new();
    for index in (0..shown.len()).sorted_by_key(|&index| is_held_out(index)) {
        let (source, episode) = shown[index];
        let mut footage = Footage::of(task, source, episode)?;
        let usual = if episode.frames.is_empty() { to_draw.div_ceil(MAX_FRAMES).max(1) } else { 1 };
        for row in (0..episode.rows()).step_by(stride.unwrap_or(usual)) {
            frames.push(episode.frames.get(row).cloned().map_or_else(|| file.add(&footage.frame(row)?), Ok)?);
            moments.push((index, row));
        }
    }
    // Returns [moments, names], some rows later.
    let table = |names: &[String], ahead: usize| {
        let find = |(source, _): &Shown| {
            let column = |name: &String| {
                source
                    .column_index(name)
                    .with_context(|| format!("{} lacks {name}, which the encoder learns from", source.source))
            };
            names.iter().map(column).collect()
        };
        let columns = shown.iter().map(find).collect::<Result<Vec<Vec<_>>>>()?;
        anyhow::Ok(Array2::from_shape_fn((moments.len(), names.len()), |(moment, column)| {
            let (index, row) = moments[moment];
            shown[index].1.values[[(row + ahead).min(shown[index].1.rows() - 1), columns[index][column]]]
        }))
    };
    let named = |is_wanted: &dyn Fn(&Column) -> bool| {
        Vec::from_iter(
            shown[0].0.columns.iter().filter(|column| is_wanted(column)).map(|column| column.name.clone()),
        )
    };
    let labels = named(&|column| column.name.starts_with(TARGET));
    let wants = |word| config.encoder_targets.iter().any(|own| plain(own) == word);
    let predicts_actions = config.encoder_targets.is_empty() || wants(ACTIONS);
    let targets = if labels.is_empty() {
        ensure!(
            predicts_actions || wants(PIXELS),
            "skills.encoder_targets names columns, which only files in skills.demos have. Leave it out"
        );
        let learned = shown[0].0.learned_columns();
        let poses = named(&|column| learned.contains(column));
        let observed = named(&|column| column.role == Role::Observation && !learned.contains(column));
        let now = table(&poses, 0)?;
        let mut actions = Array2::zeros((moments.len(), 0));
        for quarters in [1, 2, 4] {
            let later = table(&poses, (config.length() * quarters / 4).max(1))?;
            actions.append(Axis(1), less_where_steadier(later, &now).view())?;
        }
        Targets::Features {
            known: table(&observed, 0)?,
            actions: predicts_actions.then_some(actions),
            rebuilds: wants(PIXELS),
        }
    } else {
        with_angles_as_points(&labels, &table(&labels, 0)?, &table(&labels, 1)?)?
    };
    let held_out = moments.iter().filter(|(index, _)| is_held_out(*index)).count();
    Ok((Frames { images: image_shapes(task.spec()), frames, targets, held_out }, moments))
}

/// A pose is mostly where it was, which takes no camera to tell. So its change is the target, unless that varies more.
fn less_where_steadier(mut later: Array2<f32>, now: &Array2<f32>) -> Array2<f32> {
    for (mut column, present) in later.columns_mut().into_iter().zip(now.columns()) {
        let change = &column - &present;
        if change.std(0.0) < column.std(0.0) {
            column.assign(&change);
        }
    }
    later
}

/// An angle jumps where it wraps round, so its sine and its cosine are told instead.
fn with_angles_as_points(names: &[String], now: &Array2<f32>, next: &Array2<f32>) -> Result<Targets> {
    let mut columns = Vec::new();
    let mut values = Array2::zeros((now.nrows(), 0));
    for (index, name) in names.iter().map(|name| &name[TARGET.len()..]).enumerate() {
        let own = now.column(index);
        let pairs = own.iter().zip(next.column(index)).map(|(&a, &b)| [a, b]);
        if derived_from(index, pairs).contains(&Derived::Turn(index)) {
            columns.extend([format!("{name}.sin"), format!("{name}.cos")]);
            values.push_column(own.sin().view())?;
            values.push_column(own.cos().view())?;
        } else {
            columns.push(name.to_owned());
            values.push_column(own)?;
        }
    }
    Ok(Targets::State { columns, values })
}
