//! The parts of a window that goes as several profiles, with the rows of each numbered after those of the one before.

use std::collections::VecDeque;

use profiler_profiles::{Label, Profile};

use super::parts::{Limits, Part, Parts};

pub struct WindowParts {
    /// Each after the number of its first row.
    views: VecDeque<(usize, Parts)>,
}

impl WindowParts {
    /// Leaves out the first `done` rows. `relabel` makes a set of labels fit the server.
    pub fn new(views: Vec<Profile>, limits: Limits, done: usize, relabel: impl Fn(&mut Vec<Label>)) -> Self {
        let mut rows = 0;
        let views = views.into_iter().map(|view| {
            let (first_row, parts) = (rows, Parts::new(view, limits, done.saturating_sub(rows), &relabel));
            rows += parts.rows();
            (first_row, parts)
        });
        Self { views: views.collect() }
    }

    pub fn is_finished(&self) -> bool {
        self.views.iter().all(|(_, parts)| parts.is_finished())
    }
}

impl Iterator for WindowParts {
    type Item = Part;

    fn next(&mut self) -> Option<Part> {
        loop {
            let (first_row, parts) = self.views.front_mut()?;
            if let Some(part) = parts.next() {
                return Some(Part { rows: *first_row + part.rows.start..*first_row + part.rows.end, ..part });
            }
            self.views.pop_front();
        }
    }
}
