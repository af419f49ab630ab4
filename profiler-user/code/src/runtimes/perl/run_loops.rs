//! Finding the native frame that runs each group of Perl frames.
//!
//! Perl's contexts hold no address on the native stack, but they show where native code began a run loop. So the
//! groups are paired with the loops on the native stack, in order.

use bytemuck::{Pod, Zeroable};
use profiler_common::runtime::perl::ID;
use profiler_common::runtime::{RuntimeFrame, anchor};
use profiler_common::unwind::Site;

use crate::unwind::UserStack;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    RunLoop,
    /// It compiles, runs or destroys the main program.
    Main,
    /// It pushes a context before it compiles a string, and begins a loop only afterwards.
    Eval,
    /// It begins a loop for a sub.
    Call,
}

/// The exported functions that matter. A stripped Perl has no others.
pub const ENTRIES: [(&str, Role); 8] = [
    ("Perl_runops_standard", Role::RunLoop),
    ("Perl_runops_debug", Role::RunLoop),
    ("perl_parse", Role::Main),
    ("perl_run", Role::Main),
    ("perl_destruct", Role::Main),
    ("Perl_eval_sv", Role::Eval),
    ("Perl_call_sv", Role::Call),
    ("Perl_amagic_call", Role::Call),
];

/// The file offsets at which each of [`ENTRIES`] starts and ends.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Entries(pub [[u32; 2]; ENTRIES.len()]);

impl Entries {
    fn role(&self, site: Site) -> Option<Role> {
        let (_, offset) = site.binary().filter(|_| site.runtime() == ID)?;
        let index = self.0.iter().position(|&[start, end]| (start.into()..end.into()).contains(&offset.0))?;
        Some(ENTRIES[index].1)
    }
}

/// Gives Perl's frames their anchors, and removes those that no native frame runs.
pub fn find_anchors(entries: &Entries, is_threaded: bool, stack: &mut UserStack) {
    let (runners, runs_main) = runners(entries, stack);
    let frames: Vec<_> = stack.runtime_frames.extract_if(.., |frame| frame.code.runtime() == ID).collect();
    let mut groups: Vec<_> = frames.split_inclusive(|frame| frame.anchor != 0).collect();
    let is_native_whole = !stack.stop.truncates();
    // An unthreaded Perl's variables are the same for every thread, so only a runner shows that it is this one's.
    if runners.is_empty() && (is_native_whole || !is_threaded) {
        return;
    }
    // Only at the leaf end can a context lack its loop, or a loop its context. So they are counted from the root, if
    // both stacks have it.
    let (mut idle_runners, mut idle_groups) = (0, 0);
    if is_native_whole && stack.cut_runtimes & ID.bit() == 0 {
        // A further thread, or a program that embeds Perl, calls subs without a main program.
        if !runs_main {
            groups.pop();
        }
        idle_runners = runners.len().saturating_sub(groups.len());
        idle_groups = groups.len().saturating_sub(runners.len());
    }
    for (index, &group) in groups.iter().enumerate() {
        // Between two comparisons, a sort's sub has its context but does not run.
        if index == 0 && idle_groups > 0 && group.len() == 1 {
            continue;
        }
        let runner = index.checked_sub(idle_groups).and_then(|index| runners.get(idle_runners + index));
        let found =
            runner.and_then(|&runner| stack.stack_pointers.get(runner)).map_or(0, |&it| anchor(it.into()));
        let place = |&frame: &RuntimeFrame| RuntimeFrame {
            anchor: if frame.anchor == 0 { 0 } else { found },
            ..frame
        };
        stack.runtime_frames.extend(group.iter().map(place));
    }
}

/// The indexes of the native frames that run a group, leaf first, and whether the last runs the main program.
fn runners(entries: &Entries, stack: &UserStack) -> (Vec<usize>, bool) {
    let roles: Vec<_> = stack.sites.iter().map(|&site| entries.role(site)).collect();
    let mut runners = Vec::new();
    for (index, &role) in roles.iter().enumerate() {
        let is_in_loop = index > 0 && roles[index - 1] == Some(Role::RunLoop);
        match role {
            Some(Role::RunLoop) if !only_catches(stack, &roles, index) => runners.push(index),
            Some(Role::Main | Role::Eval) if !is_in_loop => runners.push(index),
            _ => {}
        }
        // Whatever is further out belongs to another interpreter.
        if role == Some(Role::Main) {
            return (runners, true);
        }
    }
    (runners, false)
}

/// Whether the loop at `index` only goes on with its caller's ops. `S_docatch` begins one for an eval in a callback,
/// to catch exceptions. It has no exported name, but it is the one function with a `jmp_buf` that an op calls to loop.
fn only_catches(stack: &UserStack, roles: &[Option<Role>], index: usize) -> bool {
    const SMALLEST_JMP_BUF: u32 = 200;
    let caller = index + 1;
    let Some(&[low, high]) = stack.stack_pointers.get(caller..caller + 2) else { return false };
    // The op's own frame is missing if it made a tail call.
    let is_called_by_op = roles.iter().skip(caller + 1).take(2).any(|&role| role == Some(Role::RunLoop));
    stack.sites[caller].runtime() == ID
        && roles[caller].is_none()
        && is_called_by_op
        && high.wrapping_sub(low) >= SMALLEST_JMP_BUF
}

#[cfg(test)]
mod tests {
    use profiler_common::address::FileOffset;
    use profiler_common::runtime::{COUNTED_ANCHOR, CodeId};
    use profiler_common::unwind::{BinaryId, RuntimeId, Stop};

    use super::*;
    use crate::runtimes::{Woven, weave};

    /// Native frames are letters: `L` a loop, `P` `perl_parse`, `R` `perl_run`, `E` `Perl_eval_sv`, `C`
    /// `Perl_call_sv`, `p` another of Perl's functions, and `x` a foreign one. Perl's frames are digits, with a space
    /// after each group, and 0 is only an anchor.
    fn woven(native: &str, groups: &str, stop: Stop, is_threaded: bool) -> String {
        let entries = Entries(b"L-PR-EC-".map(|letter| [letter.into(), u32::from(letter) + 1]));
        let site = |letter: u8| {
            let runtime = if letter == b'x' { RuntimeId::NONE } else { ID };
            Site::in_binary(BinaryId::new(1, runtime), FileOffset(letter.into()))
        };
        let mut stack = UserStack::native(native.bytes().map(site).collect(), stop);
        stack.stack_pointers = (1..=native.len() as u32).map(|index| 300 * index).collect();
        for group in groups.split(' ') {
            let frame = |digit: u8| RuntimeFrame {
                code: CodeId::new(ID, (digit - b'0').into()),
                position: 0,
                anchor: 0,
            };
            stack.runtime_frames.extend(group.bytes().map(frame));
            stack.runtime_frames.last_mut().unwrap().anchor = COUNTED_ANCHOR;
        }
        find_anchors(&entries, is_threaded, &mut stack);
        let mut letters = String::new();
        weave(&mut stack, |frame| match frame {
            Woven::Native(site) => letters.push(site.0 as u8 as char),
            Woven::Runtime(frame) => letters.push((b'0' + frame.code.token() as u8) as char),
        });
        letters
    }

    #[test]
    fn each_group_goes_inside_the_loop_that_runs_it() {
        for (native, groups, expected) in [
            ("pLCxpLRx", "12 34", "p12LCxp34LRx"),
            // An eval in a callback, with and without the frame of its op.
            ("LCxLppLCxLRx", "1 23 4", "1LCxLpp23LCx4LRx"),
            ("LCxLpLCxLRx", "1 23 4", "1LCxLp23LCx4LRx"),
            // A sort in a comparison, and between two.
            ("LpppLRx", "1 23", "1Lppp23LRx"),
            ("ppLRx", "1 23", "pp23LRx"),
            // A callback has returned, and its loop is about to.
            ("LCxLRx", "12", "LCx12LRx"),
            // BEGIN blocks of the main program and of a string.
            ("LCpPx", "1 2", "1LCp2Px"),
            ("LCpExLRx", "1 2 3", "1LCp2Ex3LRx"),
            // A further thread has no main program.
            ("LCx", "12 3", "12LCx"),
            ("px", "1", "px"),
        ] {
            assert_eq!(woven(native, groups, Stop::Entry, true), expected);
        }
    }

    #[test]
    fn a_cut_native_stack_gets_only_frames_that_are_known_to_be_its_threads() {
        assert_eq!(woven("LCx", "1 2 3", Stop::NoRule, false), "1LCx23");
        assert_eq!(
            [true, false].map(|is_threaded| woven("x", "12", Stop::NoRule, is_threaded)),
            ["x12", "x"]
        );
    }
}
