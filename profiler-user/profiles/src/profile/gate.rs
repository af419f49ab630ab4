//! Tells a real rise from noise.
//!
//! A rise fails the gate if it is above the limit, and if chance would hardly ever give it.

use std::f64::consts::PI;

/// How often a rise may exceed each kind of noise by chance, for all of a comparison's gates together.
const BEYOND_SAMPLING: f64 = 0.01;
const BEYOND_RUNS: f64 = 0.02;
/// One run a side does not show how much runs differ. This is the standard deviation on a quiet machine.
const ASSUMED_SPREAD: f64 = 0.02;
/// One run in this many, at each end, may be an outlier.
const RUNS_FOR_AN_OUTLIER: usize = 5;
/// With this many degrees of freedom, Student's distribution is as good as the normal one.
const MANY: usize = 1000;

/// What one run spent in the thing that is gated.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub value: f64,
    /// What one sample weighs; 0 if the values are not sampled.
    pub sample_weight: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed,
    /// A rise of the limit's size could hide in the noise. These two name the larger part of it.
    TooFewSamples,
    TooNoisy,
}

/// All in the runs' unit.
#[derive(Clone, Copy, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    /// The means of the runs.
    pub base: f64,
    pub new: f64,
    /// The largest rise that chance explains.
    pub noise: f64,
    /// Whether these figures leave out each side's lowest and highest runs.
    pub is_trimmed: bool,
}

impl Judgement {
    /// Whether the measured rise is above this fraction of the base, whatever the noise.
    pub fn is_above(&self, limit: f64) -> bool {
        self.new - self.base > limit * self.base.abs()
    }
}

/// `limit` is a fraction of the base, and `gates` the number of things that are judged. No side may be empty.
pub fn judge(base: &[Run], new: &[Run], limit: f64, gates: usize) -> Judgement {
    let of_all = judge_means([base, new], limit, gates, false);
    // One disturbed run widens the spread enough to hide a rise that all the others show.
    let is_hidden = of_all.verdict == Verdict::TooNoisy && of_all.is_above(limit);
    let trimmed = is_hidden.then(|| judge_means([base, new], limit, gates, true));
    trimmed.filter(|trimmed| trimmed.verdict == Verdict::Failed).unwrap_or(of_all)
}

fn judge_means(sides: [&[Run]; 2], limit: f64, gates: usize, is_trimmed: bool) -> Judgement {
    let sum_of_means =
        |of: fn(&Run) -> f64| sides.iter().map(|runs| mean(runs, of) / runs.len() as f64).sum();
    // A count of samples varies by its square root. Half a sample on each side allows for small counts.
    let variance: f64 = sum_of_means(|run| run.value.abs() * run.sample_weight);
    let step = sum_of_means(|run| run.sample_weight) / 2.0;
    let sampling = critical_t(MANY, BEYOND_SAMPLING / gates as f64) * variance.sqrt() + step;

    // Both sides' runs tell how much runs differ: a t-test with pooled variance, or Yuen's if trimmed.
    let [base, new] = sides.map(|runs| Spread::of(runs, is_trimmed));
    let freedom = base.runs + new.runs - 2;
    let pooled = (base.squares + new.squares) / freedom.max(1) as f64;
    let deviation = (pooled * (1.0 / base.runs as f64 + 1.0 / new.runs as f64)).sqrt();
    let between_runs = critical_t(freedom.max(1), BEYOND_RUNS / gates as f64) * deviation;

    let (rise, allowed, measured) =
        (new.mean - base.mean, limit * base.mean.abs(), sampling.max(between_runs));
    let assumed = match freedom == 0 && rise > allowed && step > 0.0 {
        true => critical_t(MANY, BEYOND_RUNS / gates as f64) * ASSUMED_SPREAD * base.mean.hypot(new.mean),
        false => 0.0,
    };
    let noise = measured.max(assumed);
    let verdict = match () {
        () if rise > allowed && rise > noise => Verdict::Failed,
        () if noise <= allowed || rise + noise <= allowed => Verdict::Passed,
        () if sampling >= noise => Verdict::TooFewSamples,
        () => Verdict::TooNoisy,
    };
    Judgement { verdict, base: base.mean, new: new.mean, noise, is_trimmed }
}

struct Spread {
    /// Of the runs that are kept.
    runs: usize,
    mean: f64,
    /// The sum of squared deviations, in which an outlier counts as the nearest run that is kept.
    squares: f64,
}

impl Spread {
    fn of(runs: &[Run], is_trimmed: bool) -> Self {
        let mut sorted = runs.to_vec();
        sorted.sort_by(|a, b| a.value.total_cmp(&b.value));
        let outliers = if is_trimmed { runs.len() / RUNS_FOR_AN_OUTLIER } else { 0 };
        let kept = &sorted[outliers..runs.len() - outliers];
        let clamped = |run: &Run| run.value.max(kept[0].value).min(kept[kept.len() - 1].value);
        let middle = mean(runs, clamped);
        let squares = runs.iter().map(|run| (clamped(run) - middle).powi(2)).sum();
        Self { runs: kept.len(), mean: mean(kept, |run| run.value), squares }
    }
}

fn mean(runs: &[Run], of: impl Fn(&Run) -> f64) -> f64 {
    runs.iter().map(of).sum::<f64>() / runs.len() as f64
}

/// The value that Student's t exceeds with this chance.
fn critical_t(freedom: usize, chance: f64) -> f64 {
    let freedom = freedom.min(MANY);
    // The chance of |t| < √freedom × tan(angle) is a finite series in cos(angle).
    let within = |angle: f64| {
        let (sine, cosine) = angle.sin_cos();
        let (mut term, mut sum) = (if freedom % 2 == 1 { cosine } else { 1.0 }, 0.0);
        for power in (freedom % 2..freedom - 1).step_by(2) {
            sum += term;
            term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
        }
        if freedom % 2 == 1 { (angle + sine * sum) * 2.0 / PI } else { sine * sum }
    };
    let (mut low, mut high) = (0.0, PI / 2.0);
    for _ in 0..32 {
        let middle = (low + high) / 2.0;
        *(if within(middle) < 1.0 - 2.0 * chance { &mut low } else { &mut high }) = middle;
    }
    (freedom as f64).sqrt() * low.tan()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(counts: &[u32]) -> Vec<Run> {
        counts.iter().map(|&count| Run { value: count.into(), sample_weight: 1.0 }).collect()
    }

    /// How many of 1,000 pairs fail a gate of 5%. Runs differ by `spread`, and each is sampled.
    fn failures(samples: f64, spread: f64, run_count: usize, growth: f64) -> usize {
        let mut random = fastrand::Rng::with_seed(99);
        let mut normal = || (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (2.0 * PI * random.f64()).cos();
        let mut side = |samples: f64| -> Vec<_> {
            let mut run =
                || (samples * (1.0 + spread * normal()) + samples.sqrt() * normal()).round().max(0.0);
            (0..run_count).map(|_| Run { value: run(), sample_weight: 1.0 }).collect()
        };
        let fails =
            |_: &u32| judge(&side(samples), &side(samples * growth), 0.05, 1).verdict == Verdict::Failed;
        (0..1000).filter(fails).count()
    }

    #[test]
    fn identical_programs_raise_under_five_percent_of_false_alarms() {
        for (samples, spread, runs) in [
            (10.0, 0.0, 1),
            (500.0, 0.0, 1),
            (50_000.0, 0.02, 1),
            (500.0, 0.1, 3),
            (9000.0, 0.06, 5),
            (9000.0, 0.2, 10),
        ] {
            let alarms = failures(samples, spread, runs, 1.0);
            assert!(alarms < 50, "{alarms} of 1,000 with {samples} samples and {runs} runs");
        }
    }

    #[test]
    fn a_real_ten_percent_is_caught() {
        for (samples, spread, runs) in [(5000.0, 0.0, 1), (3000.0, 0.02, 5), (1000.0, 0.03, 10)] {
            let caught = failures(samples, spread, runs, 1.1);
            assert!(caught >= 950, "{caught} of 1,000 with {samples} samples and {runs} runs");
        }
    }

    #[test]
    fn it_says_why_it_cannot_tell() {
        let verdict = |base, new| judge(&runs(base), &runs(new), 0.05, 1).verdict;
        assert_eq!(verdict(&[10], &[15]), Verdict::TooFewSamples);
        assert_eq!(verdict(&[0], &[3]), Verdict::TooFewSamples);
        assert_eq!(verdict(&[0], &[30]), Verdict::Failed);
        assert_eq!(verdict(&[100], &[20]), Verdict::Passed);
        assert_eq!(verdict(&[100_000], &[104_000]), Verdict::Passed);
        assert_eq!(verdict(&[100_000], &[105_500]), Verdict::TooNoisy);
        assert_eq!(verdict(&[8000, 10_000, 12_000], &[9000, 11_000, 13_000]), Verdict::TooNoisy);
    }

    #[test]
    fn one_disturbed_run_neither_hides_a_rise_nor_makes_one() {
        let judged = |new| judge(&runs(&[8000, 8050, 8100, 8150, 9500]), &runs(new), 0.05, 1);
        let slower = judged(&[8800, 8850, 8900, 8950, 11_000]);
        assert_eq!((slower.verdict, slower.base, slower.new), (Verdict::Failed, 8100.0, 8900.0));
        assert_eq!(judged(&[8000, 8050, 8100, 8150, 20_000]).verdict, Verdict::TooNoisy);
    }

    #[test]
    fn critical_values_are_those_of_the_tables() {
        for (freedom, expected) in [(1, 31.821), (2, 6.965), (5, 3.365), (8, 2.896), (1000, 2.330)] {
            assert!((critical_t(freedom, 0.01) - expected).abs() < 0.001, "{freedom}");
        }
    }
}
