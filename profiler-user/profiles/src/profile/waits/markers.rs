//! The frames that end a wait's stack, and the column that adds waits to CPU time.

use crate::profile::{BLOCKED, Profile, Rounding, Sample, ValueType};

/// A wait's last frame is one of these three.
pub const SLEEPING: &str = "[sleeping]";
pub const UNINTERRUPTIBLE: &str = "[uninterruptible]";
pub const RUNNABLE: &str = "[runnable]";
const KINDS: [&str; 3] = [SLEEPING, UNINTERRUPTIBLE, RUNNABLE];
/// It stands for the stack of waits of which none was sampled.
pub const NO_STACK: &str = "[no stack]";

/// The wakers that are not called after a thread.
const WAKERS_WITHOUT_NAME: [&str; 3] = [TIMER, INTERRUPT, OUTSIDER];
pub const TIMER: &str = "a timer";
pub const INTERRUPT: &str = "an interrupt";
pub const OUTSIDER: &str = "another namespace";

/// The label with the waking thread's id.
pub const WAKER_LABEL: &str = "waker_tid";

const WOKEN_BY: &str = "[woken by ";

/// The frame before the last, if it is known who ended the wait.
pub fn woken_by(waker: &str) -> String {
    format!("{WOKEN_BY}{waker}]")
}

/// How a thread is called as a waker. Its process's name comes first, so that the blocklist can tell whose it is.
pub fn thread_name(process: &str, thread: &str) -> String {
    if process == thread { process.into() } else { format!("{process}/{thread}") }
}

/// Whether it is one of the frames that a wait ends with.
pub fn is_kind(name: &str) -> bool {
    KINDS.contains(&name)
}

/// What was given to [`woken_by`].
pub fn waker_in(frame: &str) -> Option<&str> {
    frame.strip_prefix(WOKEN_BY)?.strip_suffix(']')
}

impl Profile {
    /// The last frame of a wait, or `None` for time on the CPU.
    pub fn wait_kind(&self, sample: &Sample) -> Option<&'static str> {
        let name = self.leaf_name(sample)?;
        KINDS.into_iter().find(|&kind| kind == name)
    }

    pub(in crate::profile) fn leaf_name(&self, sample: &Sample) -> Option<&str> {
        let leaf = self.locations[*sample.stack.first()? as usize].lines.first()?;
        Some(&self.functions[leaf.function as usize].name)
    }

    /// Whether any of the time that it shows is off the CPU.
    pub fn shows_waits(&self) -> bool {
        let column = self.metadata.default_column();
        self.samples.iter().any(|sample| sample.value(column) != 0 && self.wait_kind(sample).is_some())
    }

    /// For a recording with the columns `cpu` and `off_cpu`. Their sum becomes the default, and the count of
    /// samples becomes the number of periods in it.
    pub fn add_wall_time(&mut self) {
        let metadata = &mut self.metadata;
        let [cpu, off_cpu] =
            [ValueType::cpu(), ValueType::off_cpu()].map(|kind| metadata.column_named(&kind.name));
        let (counts, period_ns) = (metadata.count_column(), metadata.period.max(1) as f64);
        metadata.sample_types.push(ValueType::wall());
        (metadata.period_type, metadata.default_sample_type) =
            (Some(ValueType::wall()), Some(ValueType::wall().name));
        let mut rounding = Rounding::default();
        for sample in &mut self.samples {
            let wall_ns = sample.value(cpu).saturating_add(sample.value(off_cpu));
            if let Some(counts) = counts {
                sample.values[counts] = rounding.next(wall_ns as f64 / period_ns).unwrap_or(0);
            }
            sample.values.push(wall_ns);
        }
    }

    /// Takes away the name and the id of each waking thread whose process passes the test.
    pub(in crate::profile) fn hide_wakers(&mut self, is_hidden: impl Fn(&str) -> bool) {
        // Either name may have a slash of its own.
        let hides = |name: &str| {
            let ends = name.match_indices('/').map(|(at, _)| at).chain([name.len()]);
            !WAKERS_WITHOUT_NAME.contains(&name) && ends.map(|end| &name[..end]).any(&is_hidden)
        };
        let hidden = woken_by(BLOCKED);
        for function in
            self.functions.iter_mut().filter(|function| waker_in(&function.name).is_some_and(hides))
        {
            function.name.clone_from(&hidden);
        }
        for sample in &self.samples {
            let waker =
                sample.stack.get(1).and_then(|&location| self.locations[location as usize].lines.first());
            if waker.is_some_and(|line| self.functions[line.function as usize].name == hidden) {
                self.label_sets[sample.label_set as usize].retain(|label| label.key != WAKER_LABEL);
            }
        }
    }
}
