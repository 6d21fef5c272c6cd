//! Each member's scores, settings and parents, as a table and a figure.

use anyhow::Result;
use itertools::Itertools;
use zpolicy_kernels::write_atomically;
use zpolicy_plots::{Mark, MarkStyle, Plot, Section, Table, write_chart};

use super::Population;
use super::evolution::Member;

impl Population {
    /// Writes `lineage.csv`, and the figure as `lineage.png` and `lineage.pdf`.
    pub fn write_lineage(&self) -> Result<()> {
        let history = &self.history;
        let file = |name: &str| self.folder.path.join(name);
        // A task with no notion of success ranks by a 0 in its place, which is no result.
        let has_success = self.summary(self.best())?.success.is_some();
        let has_score = history.generations.iter().flatten().any(|member| member.task_score.is_some());
        let mut header = vec![self.history.rules.unit(), "member", "parent", "val_success", "val_return"];
        header.extend(
            history.rules.genes.iter().map(|gene| &*gene.name).chain(has_score.then_some("val_score")),
        );
        let mut table = Table::new([header.iter().map(ToString::to_string).collect()]);
        for (members, generation) in history.generations.iter().zip(1..) {
            for (index, Member { values, parent, score, task_score }) in members.iter().enumerate() {
                let mut row = vec![
                    Some((generation * history.rules.every) as f64),
                    Some(index as f64),
                    Some(*parent as f64),
                    score.filter(|_| has_success).map(|score| score[0]),
                    score.map(|score| score[1]),
                ];
                row.extend(values.iter().copied().map(Some).chain(has_score.then_some(*task_score)));
                table.rows.push(
                    row.iter().map(|cell| cell.map_or(String::new(), |cell| cell.to_string())).collect(),
                );
            }
        }
        write_atomically(&file("lineage.csv"), &table.csv()?)?;
        write_chart(&file("lineage.png"), vec![self.section(has_success)])?;
        write_chart(&file("lineage.pdf"), vec![self.section(has_success)])
    }

    fn section(&self, has_success: bool) -> Section {
        let success = has_success.then(|| self.plot("Success on val", |member| Some(member.score?[0])));
        let mut plots = Vec::from_iter(success);
        plots.push(self.plot("Return on val", |member| Some(member.score?[1])));
        for (index, gene) in self.history.rules.genes.iter().enumerate() {
            let values = self.history.generations.iter().flatten().map(|member| member.values[index]);
            let (least, most) = values.minmax().into_option().unwrap_or_default();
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
        let mut heir = self.best();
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
                let ends = from.into_iter().chain(point(generation, index)).collect_vec();
                let mark = if ends.len() == 2 { Mark::Line } else { Mark::Dots };
                marks.push((mark(ends), MarkStyle::Series(index)));
            }
        }
        Plot {
            title: title.to_owned(),
            x_label: if self.history.rules.is_offline {
                "Offline gradient steps"
            } else {
                "Episodes of each member"
            }
            .to_owned(),
            marks,
            ..Plot::default()
        }
    }
}
