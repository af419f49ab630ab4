//! What `--fail-above` found, in words and for scripts.

use anyhow::{Context, Result};
use clap::ValueEnum;
use profiler_profiles::formats::quantity::{change, quantity};
use profiler_profiles::{Glob, Judgement, Run, Verdict, judge};
use serde_json::{Value, json};

use super::side::Side;
use crate::cli::tools::table::rounded;
use crate::cli::tools::words;

const FAILED: u8 = 3;
const UNSURE: u8 = 4;
/// A side that has lost a larger share of its samples does not show what ran.
const MAX_LOST: f64 = 0.05;

/// What to do when the gate cannot vouch for the new side.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Unsure {
    #[default]
    Fail,
    Pass,
}

pub struct Gate<'a> {
    pub sides: [&'a Side; 2],
    pub globs: &'a [Glob],
    pub percent: f64,
    pub unsure: Unsure,
}

pub struct Finding {
    status: u8,
    pub sentence: String,
    pub facts: Value,
}

/// A verdict, as it is told.
struct Outcome {
    status: u8,
    /// In JSON.
    name: &'static str,
    start: &'static str,
    advice: String,
}

pub fn percentage(text: &str) -> Result<f64> {
    let percent = text.trim_end_matches('%').parse::<f64>().ok();
    percent
        .filter(|percent| percent.is_finite() && *percent >= 0.0)
        .context("expected a percentage, such as 5")
}

/// A rise that is certain outranks a doubt about another function.
pub fn exit_status(findings: &[Finding]) -> u8 {
    let is_found = |status: &u8| findings.iter().any(|finding| finding.status == *status);
    [FAILED, UNSURE].into_iter().find(is_found).unwrap_or(0)
}

impl Gate<'_> {
    /// One for each pattern, or one for the total.
    pub fn findings(&self) -> Vec<Finding> {
        match self.globs {
            [] => vec![self.finding(None)],
            globs => (0..globs.len()).map(|index| self.finding(Some(index))).collect(),
        }
    }

    fn finding(&self, function: Option<usize>) -> Finding {
        let glob = function.map(|index| &self.globs[index]);
        let (percent, kind) = (self.percent, words::shown_type(&self.sides[0].mean));
        let runs = self.sides.map(|side| function.map_or(&side.totals[..], |index| &side.functions[index]));
        let judgement = self.judge(runs);
        let Judgement { base: before, new: after, noise, .. } = judgement;
        let of_base = |value: f64| (before != 0.0).then(|| rounded(100.0 * value / before.abs()));
        let subject = match glob {
            Some(glob) => format!("'{glob}'"),
            None if kind.is_cpu() => format!("total {}", kind.title()),
            None => "the total".into(),
        };
        let [from, to, noise_amount] =
            [before, after, noise].map(|value| quantity(value.round() as i64, &kind));
        let noise_text = match of_base(noise) {
            _ if noise == 0.0 => "the noise is not known".into(),
            Some(percent) => format!("noise explains up to {percent:.1}%"),
            None => format!("noise explains up to {noise_amount}"),
        };
        let Outcome { mut status, name, start, mut advice } = match self.loss(&judgement, runs) {
            Some(outcome) => outcome,
            None if function.is_some_and(|index| !self.sides[1].has_matched(index)) => {
                let advice = " The pattern matches only the base: was the function renamed or inlined?";
                Outcome { status: UNSURE, name: "only_in_base", start: "Cannot tell", advice: advice.into() }
            }
            None => self.measured(&judgement),
        };
        if status == UNSURE && self.unsure == Unsure::Pass {
            status = 0;
            advice += " --unsure pass lets this through.";
        }
        let relative = change(before, after);
        let sentence = format!(
            "{start}: {subject} went from {from} to {to} ({relative}). The limit is {percent}%, and {noise_text}.{advice}"
        );
        let facts = json!({
            "function": glob.map(Glob::to_string),
            "verdict": name,
            "status": status,
            "message": sentence,
            "base": before.round() as i64,
            "new": after.round() as i64,
            "change_percent": of_base(after - before),
            "noise_percent": of_base(noise),
            "limit_percent": percent,
        });
        Finding { status, sentence, facts }
    }

    fn judge(&self, [base, new]: [&[Run]; 2]) -> Judgement {
        judge(base, new, self.percent / 100.0, self.globs.len().max(1))
    }

    /// What the samples say, if they can be trusted.
    fn measured(&self, judgement: &Judgement) -> Outcome {
        let certain =
            |status, name, start, advice: &str| Outcome { status, name, start, advice: advice.into() };
        let trimmed = " These figures leave out the lowest and highest runs.";
        let (name, start, fix) = match judgement.verdict {
            Verdict::Passed => return certain(0, "passed", "Gate passed", ""),
            Verdict::Failed if judgement.is_trimmed => {
                return certain(FAILED, "failed", "Gate failed", trimmed);
            }
            Verdict::Failed => return certain(FAILED, "failed", "Gate failed", ""),
            Verdict::TooFewSamples => {
                ("too_few_samples", "Too few samples to tell", "Record for longer, or raise --freq.")
            }
            Verdict::TooNoisy => {
                ("too_noisy", "Too much run-to-run noise to tell", "Add runs, or quieten the machine.")
            }
        };
        if judgement.is_above(self.percent / 100.0) {
            return Outcome { status: UNSURE, name, start, advice: format!(" {fix}") };
        }
        let advice = format!(" So much noise could hide a rise. {fix}");
        Outcome { status: 0, name, start: "Gate passed", advice }
    }

    /// `None` if few samples were lost, or if the gate fails even so.
    fn loss(&self, judgement: &Judgement, [base, new]: [&[Run]; 2]) -> Option<Outcome> {
        let shares = self.sides.map(Side::lost_share);
        let lossy = ["base", "new side"].into_iter().zip(shares).filter(|(_, share)| *share > MAX_LOST);
        let losses: Vec<_> = lossy
            .map(|(side, share)| format!(" The {side} has lost {:.1}% of its samples.", 100.0 * share))
            .collect();
        if losses.is_empty() {
            return None;
        }
        // What the new side has lost can only hide a rise, but what the base has lost looks like one.
        let restore = |run: &Run| Run { value: run.value / (1.0 - shares[0]), ..*run };
        let restored: Vec<_> = base.iter().map(restore).collect();
        if judgement.verdict == Verdict::Failed && self.judge([&restored, new]).verdict == Verdict::Failed {
            return None;
        }
        let advice = losses.concat() + " Record again, at a lower --freq.";
        Some(Outcome { status: UNSURE, name: "lost_samples", start: "Too many lost samples to tell", advice })
    }
}
