//! The counts in folded and DTrace text, which may have fractions.

use anyhow::{Result, bail};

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
        match (text.parse::<i64>(), || text.parse::<f64>()) {
            (Ok(whole @ 0..), _) => Ok(Self { whole, fraction: 0.0 }),
            (_, exact) => match exact() {
                Ok(exact) if exact < 0.0 => bail!("the count {} is negative", quoted(word)),
                Ok(exact) if exact < i64::MAX as f64 => {
                    Ok(Self { whole: exact as i64, fraction: exact.fract() })
                }
                Ok(_) => bail!("the count {} is beyond 64 bits", quoted(word)),
                Err(_) if text.contains(',') => {
                    bail!("the count {} has a comma; write it as 1234 or 1.5", quoted(word))
                }
                Err(_) => bail!("{} is not a count", quoted(word)),
            },
        }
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
        let Some(total) = self.total.checked_add(count.whole) else {
            bail!("the counts add up to over 64 bits")
        };
        self.total = total;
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
