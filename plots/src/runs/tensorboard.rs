//! Curves from the event files of one folder.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;
use zpolicy_files::{cannot_read, folder_of};

use super::names;
use super::run::{Request, Run, check_size, repeat_warning, sort_and_merge, value_at};
use crate::events::{Scalar, read_scalars};

#[derive(Default)]
struct History {
    earlier_files: Vec<Scalar>,
    this_file: Vec<Scalar>,
}

impl History {
    /// Joins the file just read to those before it, and returns whether that looks unlike a resumed run.
    ///
    /// A restart goes back to a checkpoint, so all that was logged from there on is void. Its clock
    /// goes on from that point, without the pause.
    fn end_file(&mut self) -> bool {
        let Some((restart, reached)) = self.this_file.iter().map(|scalar| scalar.step).minmax().into_option()
        else {
            return false;
        };
        let stops_sooner = self.earlier_files.iter().any(|scalar| scalar.step > reached);
        let had_curve = self.earlier_files.len() > 1;
        self.earlier_files.retain(|scalar| scalar.step < restart);
        let starts_over = had_curve && self.earlier_files.is_empty();
        let elapsed = self.earlier_files.last().map_or(0.0, |scalar| scalar.seconds);
        let added = self.this_file.drain(..);
        self.earlier_files.extend(added.map(|scalar| Scalar { seconds: elapsed + scalar.seconds, ..scalar }));
        stops_sooner || starts_over
    }
}

/// `files` are in the order in which they were begun.
pub fn read(files: &[PathBuf], request: &Request, warnings: &mut Vec<String>) -> Result<Run> {
    let axis = names::axis_of(&request.x);
    let is_steps = axis == Some(names::STEPS);
    let x_tag = (!is_steps).then_some(&request.x);
    let is_wanted =
        |tag: &str| request.metrics.iter().chain(x_tag).any(|name| names::rank(name, tag).is_some());
    let mut present = Vec::new();
    // Only a tag that was asked for has a history.
    let mut histories: HashMap<String, Option<History>> = HashMap::new();
    let mut kept = 0;
    for path in files {
        let faults = read_scalars(path, |tag, scalar| {
            let known = match histories.get_mut(tag) {
                Some(known) => known,
                None => {
                    present.push(tag.to_owned());
                    histories.entry(tag.to_owned()).or_insert(is_wanted(tag).then(History::default))
                }
            };
            if let Some(history) = known {
                history.this_file.push(scalar);
                kept += 1;
            }
            check_size(kept)
        });
        warnings.extend(faults.with_context(|| cannot_read(path))?);
        if histories.values_mut().flatten().fold(false, |is_odd, history| is_odd | history.end_file()) {
            warnings.push(format!(
                "{} restarts the run and replaces what earlier files logged from its first step on; \
                 if they are separate runs, give each a folder",
                path.display()
            ));
        }
    }

    let scalars = |name| {
        let history = names::find(name, &present).and_then(|place| histories[&present[place]].as_ref());
        history.into_iter().flat_map(|history| &history.earlier_files)
    };
    let mut x_by_step = scalars(&request.x).map(|scalar| (scalar.step, scalar.value)).collect();
    sort_and_merge(&mut x_by_step);
    let x = |scalar: &Scalar| match axis {
        Some(names::STEPS) => Some(scalar.step),
        Some(names::SECONDS) if x_by_step.is_empty() => Some(scalar.seconds),
        _ => value_at(&x_by_step, scalar.step),
    };
    let mut series = Vec::new();
    for metric in &request.metrics {
        let point = |scalar: &Scalar| Some((x(scalar).filter(|x| x.is_finite())?, scalar.value));
        let mut points = scalars(metric).filter_map(point).collect();
        if sort_and_merge(&mut points) && is_steps {
            warnings.push(repeat_warning(folder_of(&files[0]), metric));
        }
        series.push(points);
    }
    Ok(Run { series, present, ..Run::default() })
}
