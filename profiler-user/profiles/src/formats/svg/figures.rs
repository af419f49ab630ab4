//! What a box says about its size, and about how that changed.

use super::layout::Span;
use crate::formats::quantity::{change, grouped, quantity};
use crate::profile::{Metadata, ValueType};

pub struct Figures<'a> {
    pub metadata: &'a Metadata,
    pub count_name: Option<&'a str>,
    pub is_difference: bool,
}

impl Figures<'_> {
    /// For a recording, the samples and the time.
    pub fn amounts(&self, span: &Span) -> Vec<String> {
        let Some(shown) = self.metadata.default_type() else { return Vec::new() };
        if self.is_difference {
            let (base, new) = span.sides();
            return vec![format!("{} → {}", self.counted(base, shown), self.counted(new, shown))];
        }
        if self.metadata.count_column().is_some() && !shown.is_samples() && !shown.is_bytes() {
            return vec![self.counted(span.count, &ValueType::samples()), quantity(span.weight, shown)];
        }
        vec![self.counted(span.weight, shown)]
    }

    pub fn of_box(&self, span: &Span, share: f64) -> String {
        let mut figures = self.amounts(span);
        let (base, new) = span.sides();
        let relative = if self.is_difference {
            change(base as f64, new as f64)
        } else {
            format!("{:.2}%", share * 100.0)
        };
        figures.insert(figures.len().min(1), relative);
        figures.join(", ")
    }

    fn counted(&self, value: i64, of: &ValueType) -> String {
        match self.count_name {
            // The script finds the figures by their brackets.
            Some(name) => format!("{} {}", grouped(value), name.replace('(', "[").replace(')', "]")),
            None => quantity(value, of),
        }
    }
}
