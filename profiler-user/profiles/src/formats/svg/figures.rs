//! What a box says about its size, and about how that changed.

use super::layout::Span;
use crate::formats::quantity::{change, grouped, quantity};
use crate::profile::ValueType;

pub struct Figures<'a> {
    pub types: &'a [ValueType],
    pub count_name: Option<&'a str>,
    pub is_difference: bool,
}

impl Figures<'_> {
    /// For a recording, the samples and the time.
    pub fn amounts(&self, span: &Span) -> Vec<String> {
        let Some(last) = self.types.last() else { return Vec::new() };
        if self.is_difference {
            let (base, new) = span.sides();
            return vec![format!("{} → {}", self.counted(base, last), self.counted(new, last))];
        }
        match self.types {
            [first, _, ..] if first.is_samples() => {
                vec![self.counted(span.count, first), quantity(span.weight, last)]
            }
            _ => vec![self.counted(span.weight, last)],
        }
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
