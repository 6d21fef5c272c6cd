//! Warnings, each said once however many files give it.

/// The most kinds of warning that are kept. Further kinds are only counted.
const MAX_KINDS: usize = 30;

#[derive(Default)]
pub struct Warnings {
    kinds: Vec<Warning>,
    unlisted: usize,
}

struct Warning {
    text: String,
    /// Where the warning first arose.
    place: String,
    count: usize,
}

impl Warnings {
    pub fn add(&mut self, text: impl Into<String>) {
        self.add_at(String::new(), text);
    }

    /// Warns once of something that may be so in many places.
    pub fn add_at(&mut self, place: String, text: impl Into<String>) {
        self.insert(Warning { text: text.into(), count: usize::from(!place.is_empty()), place });
    }

    pub fn absorb(&mut self, other: Self, file: &str) {
        self.unlisted += other.unlisted;
        for Warning { text, place, count } in other.kinds {
            let place = if place.is_empty() { file.to_owned() } else { format!("{file}, {place}") };
            self.insert(Warning { text, place, count: count.max(1) });
        }
    }

    fn insert(&mut self, warning: Warning) {
        match self.kinds.iter().position(|known| known.text == warning.text) {
            Some(index) => self.kinds[index].count += warning.count,
            None if self.kinds.len() < MAX_KINDS => self.kinds.push(warning),
            None => self.unlisted += 1,
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |Warning { text, place, count }: &Warning| match count {
            0 => text.clone(),
            1 => format!("{place}: {text}"),
            _ => format!("{place} and {} more: {text}", count - 1),
        };
        let rest = (self.unlisted > 0).then(|| format!("{} more warnings are not shown", self.unlisted));
        self.kinds.iter().map(line).chain(rest).collect()
    }
}
