//! The counts in folded and DTrace text, which may have fractions.

use anyhow::{Context, Result, bail};

use super::lines::quoted;
use crate::formats::options::ReadOptions;
use crate::profile::{Builder, Metadata, Profile, Rounding, ValueType};

#[derive(Clone, Copy)]
pub struct Count {
    whole: i64,
    fraction: f64,
}

/// Whether a word is meant as a count, valid or not.
pub fn looks_like_count(word: &[u8]) -> bool {
    let digits = word.strip_prefix(b"-").or(word.strip_prefix(b"+")).unwrap_or(word);
    matches!(digits, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
        && digits.iter().all(|byte| byte.is_ascii_digit() || b".,eE+-".contains(byte))
}

impl Count {
    pub fn parse(word: &[u8]) -> Result<Self> {
        let text = str::from_utf8(word).unwrap_or_default();
        if let Ok(whole @ 0..) = text.parse::<i64>() {
            return Ok(Self { whole, fraction: 0.0 });
        }
        let fault = match text.parse::<f64>() {
            Ok(exact) if exact < 0.0 => "is negative",
            Ok(exact) if exact < i64::MAX as f64 => {
                return Ok(Self { whole: exact as i64, fraction: exact.fract() });
            }
            Ok(_) => "is beyond 64 bits",
            Err(_) if text.contains(',') => "has a comma; write it as 1234 or 1.5",
            Err(_) => bail!("{} is not a count", quoted(word)),
        };
        bail!("the count {} {fault}", quoted(word))
    }
}

/// A profile of stacks with counts and no labels.
#[derive(Default)]
pub struct Counted {
    pub builder: Builder,
    /// By sample, as far as any has one.
    fractions: Vec<f64>,
    total: i64,
}

impl Counted {
    pub fn add(&mut self, stack: &mut Vec<u32>, count: Count) -> Result<()> {
        self.total = self.total.checked_add(count.whole).context("the counts add up to over 64 bits")?;
        let index = self.builder.add(stack, 0, &[count.whole])?;
        if count.fraction > 0.0 {
            self.fractions.resize(self.fractions.len().max(index + 1), 0.0);
            self.fractions[index] += count.fraction;
        }
        Ok(())
    }

    /// Fractions are summed and scaled before they are rounded.
    pub fn finish(mut self, options: &ReadOptions, warnings: &mut Vec<String>) -> Result<Profile> {
        self.builder.label_set(Vec::new());
        let mut profile =
            self.builder.finish(Metadata { sample_types: vec![ValueType::samples()], ..Metadata::default() });
        let counts = profile.metadata.count_column();
        if self.fractions.is_empty() {
            profile.scale(options.scale)?;
        } else {
            let (mut rounding, mut moved, mut total) = (Rounding::default(), 0.0, 0.0);
            self.fractions.resize(profile.samples.len(), 0.0);
            for (sample, fraction) in profile.samples.iter_mut().zip(self.fractions) {
                let exact = (sample.value(counts) as f64 + fraction) * options.scale;
                let rounded = rounding.next(exact)?;
                sample.values.fill(rounded);
                (moved, total) = (moved + (exact - rounded as f64).abs(), total + exact.abs());
            }
            if moved > total / 1000.0 {
                warnings
                    .push("fractional counts were rounded; --scale 1000 would keep three decimals".into());
            }
        }
        profile.samples.retain(|sample| sample.value(counts) != 0);
        Ok(profile)
    }
}
