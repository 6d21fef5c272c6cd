//! Each member's scores, settings and parents, as a table and a figure.

use anyhow::Result;
use zpolicy_kernels::write_atomically;
use zpolicy_plots::{Mark, MarkStyle, Plot, Section, Table, write_chart};

use super::Population;
use super::evolution::{Member, ranked};

impl Population {
    /// Writes `lineage.csv`, and the figure as `lineage.png` and `lineage.pdf`.
    pub fn write_lineage(&self) -> Result<()> {
        let history = &self.history;
        let file = |name: &str| self.folder.path.join(name);
        // A task with no notion of success ranks by a 0 in its place, which is no result.
        let has_success = self.summary(ranked(self.latest())[0])?.success.is_some();
        let names = history.rules.genes.iter().map(|gene| &*gene.name);
        let header = ["episodes", "member", "parent", "val_success", "val_return"].into_iter().chain(names);
        let has_score = history.generations.iter().flatten().any(|member| member.task_score.is_some());
        let header = header.chain(has_score.then_some("val_score"));
        let mut rows = vec![Vec::from_iter(header.map(str::to_owned))];
        for (members, generation) in history.generations.iter().zip(1..) {
            for (index, Member { values, parent, score, task_score }) in members.iter().enumerate() {
                let counts = [generation * history.rules.every, index as u64, *parent as u64]
                    .map(|count| count.to_string());
                let scores =
                    score.map_or_else(Default::default, |score| score.map(|value| value.to_string()));
                let own = has_score.then(|| task_score.map_or(String::new(), |score| score.to_string()));
                rows.push(
                    counts
                        .into_iter()
                        .chain(scores)
                        .chain(values.iter().map(f64::to_string))
                        .chain(own)
                        .collect(),
                );
            }
        }
        if !has_success {
            rows.iter_mut().skip(1).for_each(|row| row[3].clear());
        }
        write_atomically(&file("lineage.csv"), &Table::new(rows).csv()?)?;
        ["lineage.png", "lineage.pdf"]
            .iter()
            .try_for_each(|name| write_chart(&file(name), vec![self.section(has_success)]))
    }

    fn section(&self, has_success: bool) -> Section {
        let success = has_success.then(|| self.plot("Success on val", |member| Some(member.score?[0])));
        let mut plots = Vec::from_iter(success);
        plots.push(self.plot("Return on val", |member| Some(member.score?[1])));
        for (index, gene) in self.history.rules.genes.iter().enumerate() {
            let values = || self.history.generations.iter().flatten().map(|member| member.values[index]);
            let least = values().fold(f64::MAX, f64::min);
            let most = values().fold(0.0, f64::max);
            let is_wide = least > 0.0 && most > 10.0 * least;
            let plot = self.plot(&gene.name, |member| {
                Some(if is_wide { member.values[index].log10() } else { member.values[index] })
            });
            plots.push(Plot { y_label: if is_wide { "log10" } else { "" }.to_owned(), ..plot });
        }
        let members = (0..self.history.rules.members.min(16))
            .map(|index| (format!("Member {index}"), MarkStyle::Series(index)));
        Section {
            heading: "Each line leads from a member's parent to that member, a generation later".to_owned(),
            columns: if plots.len() == 4 { 2 } else { 3 },
            legend: members
                .chain([("The best member's ancestors".to_owned(), MarkStyle::Backdrop(0))])
                .collect(),
            plots,
        }
    }

    fn plot(&self, title: &str, read: impl Fn(&Member) -> Option<f64>) -> Plot {
        let generations = &self.history.generations;
        let point = |generation: usize, index: usize| {
            Some((
                (generation + 1) as f64 * self.history.rules.every as f64,
                read(&generations[generation][index])?,
            ))
        };
        let mut heir = ranked(self.latest())[0];
        let mut ancestors = Vec::new();
        for generation in (0..generations.len()).rev() {
            ancestors.extend(point(generation, heir));
            heir = generations[generation][heir].parent;
        }
        ancestors.reverse();
        let mut marks = vec![(Mark::Line(ancestors), MarkStyle::Backdrop(0))];
        for (generation, members) in generations.iter().enumerate() {
            for (index, member) in members.iter().enumerate() {
                let from = generation.checked_sub(1).and_then(|earlier| point(earlier, member.parent));
                let ends: Vec<_> = from.into_iter().chain(point(generation, index)).collect();
                marks.push((
                    if ends.len() == 2 { Mark::Line(ends) } else { Mark::Dots(ends) },
                    MarkStyle::Series(index),
                ));
            }
        }
        Plot {
            title: title.to_owned(),
            x_label: "Episodes of each member".to_owned(),
            marks,
            ..Plot::default()
        }
    }
}
