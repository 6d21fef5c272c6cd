//! Turns curves into a figure.

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, iproduct};
use plotters::style::Color;

use super::options::FigureOptions;
use super::{Curve, Curves};
use crate::figure::layout::Figure;
use crate::figure::{Axis, Panel, Trace, TraceStyle};
use crate::render::style::{
    BAND_OPACITY, DARK_GREY, DISTINCT_LINES, LineStyle, PRIOR_LABEL, baseline_line, curve_line, prior_line,
};
use crate::runs::names;

const THIN_WIDTH: f32 = 0.55;
/// A curve of up to this many points shows them, so that its lines are not taken for measurements.
const MOST_MARKED: usize = 15;

impl Curves {
    pub fn figure(&self, options: &FigureOptions, warnings: &mut Vec<String>) -> Result<Figure> {
        if let Some(finals) = self.against_setting() {
            return finals.figure(options, warnings);
        }
        for (log, range) in [(options.log_x, options.x_range), (options.log_y, options.y_range)] {
            ensure!(!log || range.is_none_or(|(low, _)| low > 0.0), "a log axis needs a range above zero");
        }
        ensure!(options.y_labels.len() <= self.metrics.len(), "give at most one --y-label for each metric");
        if self.groups.len() > DISTINCT_LINES {
            warnings
                .push(format!("only {DISTINCT_LINES} groups can look different; merge some with --group-by"));
        }
        let mut legend = Vec::new();
        for (group, label) in self.groups.iter().enumerate() {
            let own = || self.curves.iter().filter(|curve| curve.group == group);
            let style = group_style(group, own().any(|curve| curve.runs > 1), own().all(is_marked));
            legend.push((label.clone(), style));
        }
        // A lone curve against a setting is of all the runs, and needs no name.
        if self.are_final && self.groups.len() == 1 && self.options.labels.is_empty() {
            legend.clear();
        }
        let mut levels = vec![Vec::new(); self.metrics.len()];
        let kinds = options.baselines.iter().map(|baseline| &baseline.name).unique().collect_vec();
        for baseline in &options.baselines {
            let name = &baseline.name;
            ensure!(
                !options.log_y || baseline.value > 0.0,
                "a log axis has no place for the baseline {name}"
            );
            let metric =
                baseline.metric.as_deref().map_or(Some(0), |metric| names::find(metric, &self.metrics));
            let metric = metric.with_context(|| {
                format!("the baseline {name} is for none of the plotted metrics: {}", self.metrics.join(", "))
            })?;
            let kind = kinds.iter().position(|kind| *kind == name).unwrap_or_default();
            levels[metric].push((baseline.value, baseline_line(kind)));
        }
        legend
            .extend(kinds.iter().zip(0..).map(|(name, kind)| (name.to_string(), baseline_line(kind).into())));
        if self.curves.iter().any(|curve| curve.thins_at.is_some()) {
            legend.push(("Fewer runs".to_owned(), LineStyle::solid(DARK_GREY, THIN_WIDTH).into()));
        }

        let is_drawn = |level: &f64| !options.log_y || *level > 0.0;
        if self
            .curves
            .iter()
            .any(|curve| curve.prior.as_ref().is_some_and(is_drawn) || !curve.priors.is_empty())
        {
            legend.push((PRIOR_LABEL.to_owned(), prior_line(DARK_GREY).into()));
        }

        let mut panels = Vec::new();
        for (metric, panel) in iproduct!(0..self.metrics.len(), 0..self.panels.len()) {
            let own = self
                .curves
                .iter()
                .filter(|curve| curve.metric == metric && curve.panel == panel)
                .collect_vec();
            let priors = own
                .iter()
                .filter_map(|curve| Some((curve.prior.filter(is_drawn)?, curve.group)))
                .collect_vec();
            // A level that every group shares belongs to none of their colours. Any other takes one's.
            let is_shared =
                priors.len() == self.groups.len() && priors.iter().map(|prior| prior.0).all_equal();
            let color = |group| if is_shared { DARK_GREY } else { curve_line(group).color };
            let priors = priors.into_iter().map(|(level, group)| (level, prior_line(color(group))));
            panels.push(Panel {
                title: self.panels[panel].clone(),
                x: self.x_axis(panel, options),
                y: self.y_axis(&own, metric, panel, options, warnings)?,
                traces: own.into_iter().flat_map(traces).collect(),
                levels: levels[metric].iter().copied().chain(priors).collect(),
                vertical_lines: Vec::new(),
            });
        }
        let columns = match (self.metrics.len(), self.panels.len()) {
            (2.., tasks @ 2..=4) => tasks,
            _ if panels.len() == 4 => 2,
            _ => 3,
        };
        Ok(Figure {
            title: options.title.clone().unwrap_or_default(),
            panels,
            columns: options.columns.map_or(columns, usize::from),
            legend,
            size: options.size,
        })
    }

    /// A task's metrics share their x axis.
    fn x_axis(&self, panel: usize, options: &FigureOptions) -> Axis {
        let lines = self.curves.iter().filter(|curve| curve.panel == panel).map(|curve| &curve.aligned.line);
        Axis {
            label: options.x_label.clone().unwrap_or(if self.are_final {
                self.x.clone()
            } else {
                names::label(&self.x)
            }),
            is_bare: false,
            log: options.log_x,
            range: options.x_range,
            includes: lines.flat_map(|line| [line[0].0, line[line.len() - 1].0]).collect(),
        }
    }

    /// Also says what a log axis hides of these curves.
    fn y_axis(
        &self,
        curves: &[&Curve],
        metric: usize,
        panel: usize,
        options: &FigureOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Axis> {
        let name = &self.metrics[metric];
        let place = if self.panels.len() > 1 { format!(" in {}", self.panels[panel]) } else { String::new() };
        let points =
            || curves.iter().flat_map(|curve| curve.aligned.line.iter()).filter(|point| !point.1.is_nan());
        let hidden =
            points().filter(|(x, y)| options.log_x && *x <= 0.0 || options.log_y && *y <= 0.0).count();
        if hidden > 0 {
            ensure!(
                hidden < points().count(),
                "a log axis needs values above zero, and {name} has none{place}; use a linear one"
            );
            warnings.push(format!(
                "a log axis has no place for zero or less: it hides {hidden} of the points of {name}{place}"
            ));
        }
        let is_rate =
            names::plain(name).contains("success") && points().all(|point| (0.0..=1.0).contains(&point.1));
        Ok(Axis {
            label: options.y_labels.get(metric).cloned().unwrap_or(self.label(name)),
            log: options.log_y,
            is_bare: false,
            range: options.y_range,
            includes: if is_rate { vec![0.0, 1.0] } else { Vec::new() },
        })
    }
}

fn group_style(group: usize, has_band: bool, markers: bool) -> TraceStyle {
    let line = curve_line(group);
    TraceStyle { line, band: has_band.then_some(line.color.mix(BAND_OPACITY)), markers }
}

fn is_marked(curve: &Curve) -> bool {
    curve.aligned.line.len() <= MOST_MARKED
}

/// The line goes on thinner from where the first run ends early.
fn traces(curve: &Curve) -> Vec<Trace> {
    let line = &curve.aligned.line;
    let style = group_style(curve.group, curve.runs > 1, is_marked(curve));
    let band = line
        .iter()
        .zip(&curve.aligned.spread)
        .filter(|(_, spread)| spread.runs > 1)
        .map(|(point, spread)| (point.0, spread.low, spread.high));
    let whole = Trace { line: line.clone(), band: band.collect(), style };
    let Some(end) = curve.thins_at else {
        let priors = (!curve.priors.is_empty())
            .then(|| Trace::new(curve.priors.clone(), prior_line(style.line.color).into()));
        return priors.into_iter().chain([whole]).collect();
    };
    let full = line.partition_point(|point| point.0 <= end);
    let thin = LineStyle { width: THIN_WIDTH, ..style.line };
    vec![
        Trace { line: line[..full].to_vec().into(), ..whole },
        Trace::new(line[full.saturating_sub(1)..].to_vec(), thin.into()),
    ]
}
