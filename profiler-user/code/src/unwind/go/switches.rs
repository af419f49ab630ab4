//! The rules for the runtime's functions that leave a goroutine's stack for their thread's own, and keep the way back
//! in the goroutine's descriptor. Offsets that differ between versions are read from the runtime's own code.

use std::ops::Range;

use profiler_common::unwind::Rule;
use profiler_common::unwind::go::{G_M, Switch};

use super::depths::rules_by_depth;
use super::operations::{Operation, operations};
use crate::binary::go::{Function, GoTable};
use crate::unwind::code::Span;

/// `morestack` and `systemstack` come from one file, whose code is shorter than this.
const NEARBY_BYTES: u64 = 16 << 10;

pub fn rules(table: &GoTable, elf: &[u8], function: &Function) -> Vec<Span> {
    let runtime = Runtime { table, elf };
    // A wrapper shares its name with the function that it calls.
    let spans = match (function.name().unwrap_or_default(), function.writes_sp()) {
        (b"runtime.morestack", true) => runtime.in_morestack(function),
        (b"runtime.systemstack", true) => runtime.in_systemstack(function),
        (b"runtime.asmcgocall", true) => runtime.in_asmcgocall(function),
        (b"runtime.newstack", _) => Some(runtime.in_newstack(function)),
        _ => None,
    };
    spans.unwrap_or_default()
}

struct Runtime<'a> {
    table: &'a GoTable,
    elf: &'a [u8],
}

impl Runtime<'_> {
    fn in_morestack(&self, function: &Function) -> Option<Vec<Span>> {
        let nearby = function.entry.saturating_sub(NEARBY_BYTES)..function.end.saturating_add(NEARBY_BYTES);
        let is_systemstack =
            |other: &Function| other.writes_sp() && other.name() == Some(b"runtime.systemstack");
        let (_, curg) =
            self.call_on_system_stack(&self.table.functions(self.elf, nearby).find(is_systemstack)?)?;
        let link =
            operations(self.table.arch, function).into_iter().find_map(|(_, operation)| match operation {
                Operation::StoreLink(offset) => Some(offset),
                _ => None,
            });
        let rule = Switch::Growth { curg, link: link.unwrap_or(0) }.rule();
        let by_depth = rules_by_depth(self.table, self.elf, function.entry..function.end);
        Some(
            by_depth
                .into_iter()
                .filter(|(_, old)| *old == Rule::ENTRY)
                .map(|(span, _)| (span, rule))
                .collect(),
        )
    }

    /// Instead of growing the stack, it may preempt the goroutine. The scheduler then makes another one current.
    fn in_newstack(&self, function: &Function) -> Vec<Span> {
        let preempting = ["runtime.gopreempt_m", "runtime.goschedImpl", "runtime.preemptPark"];
        let calls = self.calls(function, |target| target.is_some_and(|at| self.is_named(at, &preempting)));
        calls.into_iter().map(|call| (call, Rule::ENTRY)).collect()
    }

    /// Mostly the frame pointer leads back, but on arm64 before Go 1.25 it is overwritten.
    fn in_systemstack(&self, function: &Function) -> Option<Vec<Span>> {
        let (call, curg) = self.call_on_system_stack(function)?;
        let (_, by_depth) = rules_by_depth(self.table, self.elf, call.clone()).pop()?;
        let rule = Switch::SystemStack { curg, depth: depth_at(function, call.start) }.rule();
        (by_depth == Rule::UNSUPPORTED).then(|| vec![(call, rule)])
    }

    /// The frame pointer would not do, since a callback from C may move the goroutine's stack.
    fn in_asmcgocall(&self, function: &Function) -> Option<Vec<Span>> {
        let landing_pad = ["runtime.asmcgocall_landingpad"];
        let calls = self.calls(function, |target| target.is_none_or(|at| self.is_named(at, &landing_pad)));
        // Once C has returned, it first takes `g` from the stack.
        let returned = calls.first()?.end;
        let slot = operations(self.table.arch, function).into_iter().find_map(|(addresses, operation)| {
            match operation {
                Operation::LoadFromStack(offset) if addresses.start >= returned => Some(offset),
                _ => None,
            }
        })?;
        let rule = |call: &Range<u64>| Switch::CallOfC { slot, depth: depth_at(function, call.start) }.rule();
        Some(calls.iter().map(|call| (call.clone(), rule(call))).collect())
    }

    /// The call in `systemstack` after which it switches back to `g.m.curg`, and the offset of `curg`.
    fn call_on_system_stack(&self, systemstack: &Function) -> Option<(Range<u64>, u64)> {
        let mut call = None;
        for pair in operations(self.table.arch, systemstack).windows(2) {
            match (pair[0].1, pair[1].1) {
                (Operation::Call(target), _) => call = target.is_none().then(|| pair[0].0.clone()),
                (Operation::Load(G_M), Operation::Load(curg)) if call.is_some() => {
                    return Some((call?, curg));
                }
                _ => {}
            }
        }
        None
    }

    fn calls(&self, function: &Function, is_wanted: impl Fn(Option<u64>) -> bool) -> Vec<Range<u64>> {
        let mut operations = operations(self.table.arch, function);
        operations
            .retain(|&(_, operation)| matches!(operation, Operation::Call(target) if is_wanted(target)));
        operations.into_iter().map(|(addresses, _)| addresses).collect()
    }

    fn is_named(&self, address: u64, names: &[&str]) -> bool {
        let function = self.table.functions(self.elf, address..address.saturating_add(1)).next();
        let name = function.and_then(|function| function.name());
        names.iter().any(|wanted| name == Some(wanted.as_bytes()))
    }
}

fn depth_at(function: &Function, address: u64) -> u64 {
    let run = function.stack_depths().find(|run| run.addresses.contains(&address));
    run.map_or(u64::MAX, |run| run.value as u64)
}
