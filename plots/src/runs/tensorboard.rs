//! Curves from the event files of one folder.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Log, Request, Series, cannot_read, check_size, names, repeat_warning, sort_and_merge, value_at};
use crate::events::{Scalar, read_scalars};

/// The tags seen so far, with the scalars of those that were asked for.
#[derive(Default)]
struct Tags {
    locations: HashMap<String, usize>,
    names: Vec<String>,
    histories: Vec<Option<History>>,
}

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
        let Some(restart) = self.this_file.iter().map(|scalar| scalar.step).reduce(f64::min) else {
            return false;
        };
        let reached = self.this_file.iter().map(|scalar| scalar.step).fold(restart, f64::max);
        let stops_sooner = self.earlier_files.iter().any(|scalar| scalar.step > reached);
        let had_curve = self.earlier_files.len() > 1;
        self.earlier_files.retain(|scalar| scalar.step < restart);
        let starts_over = had_curve && self.earlier_files.is_empty();
        let elapsed = self.earlier_files.last().map_or(0.0, |scalar| scalar.seconds);
        let added = std::mem::take(&mut self.this_file).into_iter();
        self.earlier_files.extend(added.map(|scalar| Scalar { seconds: elapsed + scalar.seconds, ..scalar }));
        stops_sooner || starts_over
    }
}

/// `files` are in the order in which they were begun.
pub fn read(files: &[PathBuf], request: Request, warnings: &mut Vec<String>) -> Result<Log> {
    let is_steps = names::rank(names::STEPS, request.x).is_some();
    let is_seconds = names::rank(names::SECONDS, request.x).is_some();
    let x_tag = (!is_steps).then_some(request.x);
    let is_wanted = |tag: &str| {
        request.metrics.iter().map(String::as_str).chain(x_tag).any(|name| names::rank(name, tag).is_some())
    };
    let mut tags = Tags::default();
    let mut kept = 0;
    for path in files {
        zpolicy_files::check_not_pointer(path).with_context(|| cannot_read(path))?;
        let faults = read_scalars(path, |tag, scalar| {
            let place = tags.locations.get(tag).copied().unwrap_or_else(|| {
                tags.locations.insert(tag.to_owned(), tags.names.len());
                tags.names.push(tag.to_owned());
                tags.histories.push(is_wanted(tag).then(History::default));
                tags.names.len() - 1
            });
            if let Some(history) = &mut tags.histories[place] {
                history.this_file.push(scalar);
                kept += 1;
            }
            check_size(kept)
        });
        warnings.extend(faults.with_context(|| cannot_read(path))?);
        if tags.histories.iter_mut().flatten().map(History::end_file).filter(|&odd| odd).count() > 0 {
            warnings.push(format!(
                "{} restarts the run and replaces what earlier files logged from its first step on; \
                 if they are separate runs, give each a folder",
                path.display()
            ));
        }
    }

    let scalars = |name: &str| -> &[Scalar] {
        let history = names::find(name, &tags.names).and_then(|place| tags.histories[place].as_ref());
        history.map_or(&[], |history| &history.earlier_files)
    };
    let mut x_by_step: Series =
        x_tag.map_or(&[][..], scalars).iter().map(|scalar| (scalar.step, scalar.value)).collect();
    sort_and_merge(&mut x_by_step);
    let x = |scalar: &Scalar| match () {
        () if is_steps => Some(scalar.step),
        () if is_seconds && x_by_step.is_empty() => Some(scalar.seconds),
        () => value_at(&x_by_step, scalar.step),
    };
    let mut series = Vec::new();
    for metric in request.metrics {
        let point = |scalar: &Scalar| Some((x(scalar).filter(|x| x.is_finite())?, scalar.value));
        let mut points: Series = scalars(metric).iter().filter_map(point).collect();
        if sort_and_merge(&mut points) && is_steps {
            warnings.push(repeat_warning(files[0].parent().unwrap_or(&files[0]), metric));
        }
        series.push(points);
    }
    Ok(Log { series, present: tags.names, ..Log::default() })
}
