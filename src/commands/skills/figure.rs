//! The figure of `zpolicy skills show`.

use std::slice::from_ref;

use itertools::{Itertools, chain};
use zpolicy_plots::{Mark, MarkStyle, Plot, Section};
use zpolicy_skills::demos::Role;
use zpolicy_skills::{Description, Rebuilt, SWEEP, SkillDiagnostics};

const COLUMNS_DRAWN: usize = 4;
const CODES_DRAWN: usize = 64;
const LATENTS_SWEPT: usize = 8;
/// The index of the black series.
const BLACK: usize = 6;
/// Radians, or metres: a motion far under this should look flat.
const LEAST_SPAN: f64 = 0.1;

pub struct Figure<'a> {
    pub skills: &'a Description,
    pub diagnostics: &'a SkillDiagnostics,
    /// What the stretches are, such as "held-out data".
    pub data: &'a str,
}

/// The unit of an error over the moving columns, after a space.
pub fn unit(skills: &Description) -> &'static str {
    if skills.columns.iter().any(|column| column.role == Role::Joint) { " rad" } else { "" }
}

/// Returns the first, middle and last of `count` indices with their names, without repeats.
fn extremes(count: usize, names: [&str; 3]) -> Vec<(usize, &str)> {
    match count {
        1 => vec![(0, "All")],
        2 => vec![(0, names[0]), (1, names[2])],
        _ => [0, count / 2, count - 1].into_iter().zip(names).collect(),
    }
}

impl Figure<'_> {
    pub fn sections(&self) -> Vec<Section> {
        match (self.diagnostics.latents.codes.is_empty(), self.has_data()) {
            (true, true) => vec![self.reconstructions(), self.latent_space(), self.sweeps()],
            (true, false) => vec![self.draws(), self.latent_space(), self.sweeps()],
            (false, true) => vec![self.reconstructions(), self.code_usage(), self.codes()],
            (false, false) => vec![self.codes()],
        }
    }

    fn has_data(&self) -> bool {
        !self.diagnostics.rebuilt.is_empty()
    }

    /// Returns (colour, column) for each column that is drawn.
    fn drawn_columns(&self) -> impl Iterator<Item = (usize, usize)> {
        self.diagnostics.moving.iter().copied().take(COLUMNS_DRAWN).enumerate()
    }

    fn column_legend(&self) -> Vec<(String, MarkStyle)> {
        let entry = |(colour, column): (usize, usize)| {
            (self.skills.columns[column].name.clone(), MarkStyle::Series(colour))
        };
        self.drawn_columns().map(entry).collect()
    }

    fn line(&self, values: impl Iterator<Item = (usize, f32)>) -> Mark {
        Mark::Line(values.map(|(row, value)| (row as f64 / self.skills.rate_hz, value.into())).collect())
    }

    /// `poses` is [rows × columns].
    fn column(&self, poses: &[f32], column: usize) -> impl Iterator<Item = (usize, f32)> {
        poses.iter().copied().skip(column).step_by(self.skills.columns.len()).enumerate()
    }

    /// Draws each of the columns that move most.
    fn lines(&self, poses: &[f32]) -> Vec<(Mark, MarkStyle)> {
        self.drawn_columns()
            .map(|(colour, column)| (self.line(self.column(poses, column)), MarkStyle::Series(colour)))
            .collect()
    }

    fn pose_plot(&self, title: String, marks: Vec<(Mark, MarkStyle)>) -> Plot {
        let y_label = if unit(self.skills).is_empty() { "Value" } else { "Angle (rad)" };
        Plot { title, x_label: "Time (s)".into(), y_label: y_label.into(), marks, least_span: LEAST_SPAN }
    }

    fn reconstructions(&self) -> Section {
        let stretches = &self.diagnostics.rebuilt;
        let plot = |(index, rank): (usize, &str)| {
            let stretch @ Rebuilt { truth, decoded, spans, .. } = &stretches[index];
            let cuts = spans[1..].iter().map(|span| (span.start as f64 - 0.5) / self.skills.rate_hz);
            let mut marks = cuts.map(|time| (Mark::VerticalLine(time), MarkStyle::Guide)).collect_vec();
            for (colour, column) in self.drawn_columns() {
                marks.push((
                    self.line(self.column(&truth.poses[..decoded.len()], column)),
                    MarkStyle::Backdrop(colour),
                ));
                let skills =
                    spans.iter().map(|span| self.column(decoded, column).take(span.end).skip(span.start));
                marks.extend(skills.map(|skill| (self.line(skill), MarkStyle::Series(colour))));
            }
            let error = self.diagnostics.error(from_ref(stretch), |_| true);
            self.pose_plot(format!("{rank}: {error:.3}{}", unit(self.skills)), marks)
        };
        let keys = [
            ("Demonstration", MarkStyle::Backdrop(BLACK)),
            ("Decoded", MarkStyle::Series(BLACK)),
            ("Cut", MarkStyle::Guide),
        ];
        Section {
            heading: format!("(a) Reconstructions of {}, in the columns that move most", self.data),
            plots: extremes(stretches.len(), ["Best", "Median", "Worst"]).into_iter().map(plot).collect(),
            columns: stretches.len().min(3),
            legend: chain(self.column_legend(), keys.map(|(key, ink)| (key.to_owned(), ink))).collect(),
        }
    }

    fn draws(&self) -> Section {
        let draws = &self.diagnostics.latents.draws;
        let plot = |(index, rank): (usize, &str)| {
            self.pose_plot(format!("{rank} of {}", draws.len()), self.lines(&draws[index]))
        };
        Section {
            heading: "(a) Skills drawn from N(0, I), in the columns that move most".into(),
            plots: extremes(draws.len(), ["Stillest", "Median", "Liveliest"]).into_iter().map(plot).collect(),
            columns: 3,
            legend: self.column_legend(),
        }
    }

    fn latent_space(&self) -> Section {
        let latents = &self.diagnostics.latents;
        let has_data = self.has_data();
        let across = latents.sweeps[0].latent;
        let up = latents.sweeps.get(1).map(|sweep| sweep.latent);
        let dot = |(z, rank): &(Vec<f32>, f32)| {
            let point = (z[across].into(), up.map_or(*rank, |up| z[up]).into());
            (Mark::Dots(vec![point]), MarkStyle::Ramp((rank * 5.0) as usize))
        };
        let map = Plot {
            title: if has_data { "Encoded skills" } else { "Drawn skills" }.into(),
            x_label: format!("z{across}"),
            y_label: up.map_or("Rank".into(), |up| format!("z{up}")),
            marks: latents.points.iter().map(dot).collect(),
            ..Plot::default()
        };
        let effects = latents.sweeps.iter().map(|sweep| (sweep.latent as f64, sweep.effect));
        let usage = bars("Use of each latent", "Latent", "Change of pose", effects);
        let plots = chain([map, usage], has_data.then(|| self.steps())).collect_vec();
        let ends = if has_data {
            ["Early in its stretch", "Midway", "Late"]
        } else {
            ["Moves least", "Median", "Moves most"]
        };
        Section {
            heading: "(b) The latent space".into(),
            columns: plots.len(),
            plots,
            legend: ends
                .into_iter()
                .zip([0, 2, 4])
                .map(|(key, step)| (key.to_owned(), MarkStyle::Ramp(step)))
                .collect(),
        }
    }

    /// The lengths of the skills, or if they have one length, the error along them.
    fn steps(&self) -> Plot {
        let diagnostics = self.diagnostics;
        let architecture = &self.skills.architecture;
        let Some(shortest) = architecture.min_length else {
            let error = |step: usize| {
                ((step + 1) as f64, diagnostics.error(&diagnostics.rebuilt, |other| other == step))
            };
            let label = if unit(self.skills).is_empty() { "Error" } else { "Error (rad)" };
            return bars("Error along a skill", "Step", label, (0..architecture.length).map(error));
        };
        let found =
            diagnostics.rebuilt.iter().flat_map(|stretch| &stretch.spans).map(|span| span.len()).counts();
        let lengths = chain(shortest..=architecture.length, found.keys().copied()).sorted().dedup();
        let counts = lengths.map(|length| (length as f64, *found.get(&length).unwrap_or(&0) as f64));
        bars("Lengths found", "Steps", "Skills", counts)
    }

    fn code_usage(&self) -> Section {
        let shares = self
            .diagnostics
            .latents
            .codes
            .iter()
            .zip(0..)
            .map(|(code, number)| (number.into(), 100.0 * code.share));
        let plots = vec![bars("Use of each code", "Code", "Skills (%)", shares), self.steps()];
        Section { heading: "(b) The codebook".into(), columns: 2, plots, legend: Vec::new() }
    }

    fn codes(&self) -> Section {
        let has_data = self.has_data();
        let all = self.diagnostics.latents.codes.iter().enumerate();
        let mut codes = all.filter(|(_, code)| code.share > 0.0 || !has_data).collect_vec();
        let which = match codes.len() {
            count if count > CODES_DRAWN => format!("The {CODES_DRAWN} most used codes"),
            _ if has_data => "Each code in use".into(),
            _ => "Each code".into(),
        };
        codes.sort_by(|a, b| b.1.share.total_cmp(&a.1.share));
        codes.truncate(CODES_DRAWN);
        // A pose goes on from wherever the robot is, while an action's level is its meaning.
        let has_poses = self.skills.columns.iter().any(|column| column.role.is_pose());
        let width = self.skills.columns.len();
        let drawn = |path: &[f32]| {
            (0..path.len()).map(|at| path[at] - if has_poses { path[at % width] } else { 0.0 }).collect_vec()
        };
        let span = |path: &[f32]| {
            let values = self.drawn_columns().flat_map(|(_, column)| self.column(path, column));
            values
                .map(|(_, value)| value)
                .minmax()
                .into_option()
                .map_or(0.0, |(low, high)| f64::from(high - low))
        };
        let least_span = codes.iter().map(|(_, code)| span(&drawn(&code.path))).fold(LEAST_SPAN, f64::max);
        let plots = codes.into_iter().map(|(number, code)| {
            let share = if has_data { format!(": {:.1}%", 100.0 * code.share) } else { String::new() };
            Plot {
                least_span,
                ..self.pose_plot(format!("Code {number}{share}"), self.lines(&drawn(&code.path)))
            }
        });
        let how = if has_poses { ", as changes from its first pose" } else { "" };
        Section {
            heading: format!("{}{which}{how}", if has_data { "(c) " } else { "" }),
            plots: plots.collect(),
            columns: 4,
            legend: self.column_legend(),
        }
    }

    fn sweeps(&self) -> Section {
        let sweeps = &self.diagnostics.latents.sweeps;
        let plots = sweeps.iter().take(LATENTS_SWEPT).map(|sweep| {
            let lines = sweep.paths.iter().map(|path| self.line(path.iter().copied().enumerate()));
            let title = format!("z{}{}", sweep.latent, if sweep.is_used { "" } else { ", unused" });
            Plot {
                y_label: self.skills.columns[sweep.column].name.clone(),
                ..self.pose_plot(title, lines.zip((0..).map(MarkStyle::Ramp)).collect())
            }
        });
        let which = match sweeps.len() {
            count if count > LATENTS_SWEPT => format!("the {LATENTS_SWEPT} most used of {count} latents"),
            _ => "each latent".into(),
        };
        let key = |(step, value): (usize, f32)| {
            let text =
                if value == 0.0 { "Unchanged".into() } else { format!("{value:+} σ").replace('-', "−") };
            (text, MarkStyle::Ramp(step))
        };
        Section {
            heading: format!("(c) A sweep along {which}, in the column that it moves most"),
            plots: plots.collect(),
            columns: sweeps.len().min(4),
            legend: SWEEP.into_iter().enumerate().map(key).collect(),
        }
    }
}

fn bars(title: &str, x_label: &str, y_label: &str, bars: impl Iterator<Item = (f64, f64)>) -> Plot {
    Plot {
        title: title.into(),
        x_label: x_label.into(),
        y_label: y_label.into(),
        marks: vec![(Mark::Bars(bars.collect()), MarkStyle::Series(0))],
        ..Plot::default()
    }
}
