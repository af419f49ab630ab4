//! `profiler [FLAGS] [-- COMMAND]`

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use profiler_capture::kernel::check_event;
use profiler_capture::kernel::doctor::{Facts, Request};
use profiler_capture::process::{CgroupChoice, Hierarchy};
use profiler_capture::record::{Options, Recording, Scope};
use profiler_code::binary::DebugFinder;
use profiler_profiles::timeline::{Events, Timeline};
use profiler_profiles::{Metadata, Profile, ValueType};
use profiler_service::windows::{Scheduler, WindowPlan};
use profiler_support::worker;
use rustix::process::Signal;

use super::args::RecordArguments;
use super::ending::{POLL_INTERVAL, Task};
use super::output::{Outputs, Target, Written};
use super::processor::{Processed, Processor};
use super::signals::Signals;
use super::slices::Slices;
use super::terminal::{self, say};
use super::watch::{self, End, ProcessEnd};
use super::{child, doctor, ending, fetch, privileges, summary, values};

/// A window is copied for the store, for collectors and for whoever else waits for it.
const WINDOW_COPIES: u64 = 2;

pub async fn run(arguments: RecordArguments) -> Result<u8> {
    profiler_support::memory::tune_for_recording();
    check_sample_type(&arguments)?;
    let blocklist =
        privileges::as_user(|| values::blocklist(&arguments.blocklist, &arguments.blocklist_file))?;
    let debug_dirs = privileges::as_user(|| values::debug_dirs(&arguments.debug_dir))?;
    let finder = Arc::new(DebugFinder::new(debug_dirs, fetch::client()?));
    let (labels, dropped_labels) = (arguments.label.clone(), arguments.drop_label.clone());
    let processor = Arc::new(Processor { blocklist, labels, dropped_labels, scope: scope(&arguments)? });
    let scope = &processor.scope;
    privileges::raise_file_limit();
    let watch_pid = |&pid: &u32| ProcessEnd::of(pid).with_context(|| format!("cannot follow PID {pid}"));
    let mut targets = scope.pids.iter().map(watch_pid).collect::<Result<Vec<_>>>()?;
    let facts = Facts::gather();
    let request = Request { open_scope: scope.if_open(), ..doctor::request(&arguments.kernel)? };
    // Before any file, store or port is prepared.
    request.plan(&facts).map_err(doctor::failure)?;
    arguments.event.into_iter().try_for_each(check_event)?;
    let mut signals = Signals::catch_all_but_interrupt()?;
    let (outputs, plan) = destinations(&arguments, processor.shown_host())?;
    let makes_windows = plan.is_some();
    let exporter = plan.as_ref().and_then(|plan| plan.sinks.exporter.clone());
    // A store keeps the windows anyway.
    let checkpoint = outputs.checkpoint().filter(|_| arguments.service.store.is_none()).map(Arc::new);

    // A service pays for each label in every window. The id of a main thread would give a hidden PID away.
    let adds_thread_ids = !makes_windows && !processor.hides("pid") && !processor.hides("tid");
    let options = Options {
        frequency: arguments.kernel.freq,
        event: arguments.event,
        records_memory: arguments.memory,
        records_waits: arguments.wall,
        records_wakers: arguments.wakers,
        keeps_each_tick: outputs.needs_times(),
        keeps_thread_ids: outputs.style.fold.include_tid || adds_thread_ids,
        may_drop_thread_ids: !outputs.style.fold.include_tid,
        keeps_dispatch: arguments.keep_dispatch_frames,
        memory_limit: Some(memory_limit(arguments.memory_limit)),
        profile_copies: if makes_windows { WINDOW_COPIES } else { outputs.profile_copies() },
        is_of_own_process: false,
        holds_executed_files: !makes_windows || scope.command.is_some(),
    };
    options.check()?;
    let recording =
        Recording::start(&facts, request, options, scope, finder.clone()).map_err(doctor::failure)?;
    let slices = Arc::new(Slices::new(recording.slicer(), processor.clone()));
    let mut scheduler = Scheduler::start(slices.clone(), plan, checkpoint.clone())?;
    signals.catch_interrupt()?;
    summary::announce(&processor, &recording, arguments.duration);
    profiler_support::memory::release_own_code();
    let mut command = None;
    if let Some(name) = &scope.command {
        let stdout_is_taken = arguments.output.iter().any(Target::is_stdout)
            || arguments.stats.as_deref() == Some(Path::new("-"));
        match child::spawn(&arguments.command, stdout_is_taken) {
            // Its end is the recording's, whatever else is in scope.
            Ok(child) => targets = vec![ProcessEnd::of(command.insert(child).id())?],
            Err(error) => {
                say(format!("profiler: cannot run {name}: {error}"));
                return Ok(child::status_for_spawn_error(&error));
            }
        }
    } else if scope.is_open_ended() {
        targets.clear();
    }

    // A COMMAND owns the terminal.
    let shows_progress = terminal::shows_progress() && command.is_none();
    let (end, is_stuck) = tokio::select! {
        end = watch::until_end(&recording, &mut signals, arguments.duration, &targets, shows_progress) => (end, false),
        () = scheduler.failure() => (End::Signal(Signal::TERM), true),
        () = watch::until_a_worker_dies() => (End::Signal(Signal::TERM), false),
    };
    // A cut needs the recording to run, but a checkpoint must not make it last longer.
    if makes_windows {
        let notice = "Waiting for the current window; Ctrl-C gives it up.";
        signals.wait_for(notice, || scheduler.stop(POLL_INTERVAL)).await;
    }
    let lacks_windows = makes_windows && !scheduler.has_windows();
    let mut stopped = recording.stop();
    terminal::end_progress();
    if !makes_windows {
        let notice = "Waiting for a checkpoint; Ctrl-C stops waiting.";
        signals.wait_for(notice, || scheduler.stop(POLL_INTERVAL)).await;
    }
    let status = match &mut command {
        Some(child) => ending::end_command(child, &targets[0], end, &mut signals).await?,
        None => 0,
    };

    let is_hurried = makes_windows && end == End::Signal(Signal::TERM);
    let fetched = ending::wait_for_names(&mut stopped, &finder, &mut signals, is_hurried).await;
    let completing = Task::start(move || {
        let last = stopped.finish(&processor.blocklist, &finder, &fetched);
        let events = last.events;
        let last = processor.process(last.profile, last.stats);
        let Processed { mut profile, stats, unmatched } = slices.finish(scheduler, last);
        profile.metadata.notes.remarks.extend(summary::why_quiet(&stats, &processor.scope));
        let (profile, timeline) = split_times(Timeline { profile, events });
        let report = summary::report(&profile, &stats, &processor.scope);
        (profile, timeline, stats, report, unmatched)
    })?;
    // Completing the last window includes sending it.
    let notice = "Waiting for the collectors; Ctrl-C stops sending.";
    if let Some(exporter) = &exporter
        && !signals.wait_for(notice, || completing.is_done()).await
    {
        exporter.stop_after(Duration::ZERO);
    }
    let notice = "Waiting for the profile to be completed; Ctrl-C gives it up.";
    let (mut profile, mut timeline, stats, report, unmatched) =
        completing.join(&mut signals, notice).await.context("the profile was not completed")?;
    if let Some(name) = &arguments.sample_type {
        for profile in [&mut profile].into_iter().chain(timeline.as_mut().map(|it| &mut it.profile)) {
            profile.select_sample_type(name)?;
            profile.weigh_by_time();
        }
    }
    let mut stats = stats.to_json();
    if let Some(exporter) = exporter {
        stats["collectors"] = serde_json::json!(exporter.counts());
    }
    let stats = format!("{stats:#}");
    let writing = Task::start(move || outputs.write(&profile, timeline.as_slice(), Some(&stats)))?;
    let notice = "Waiting for the outputs to be written; Ctrl-C gives them up.";
    let written = writing.join(&mut signals, notice).await.context("not every output was written")?;
    report.into_iter().for_each(say);
    summary::warn_of_unmatched(&unmatched);
    if !lacks_windows && !written.iter().any(|output| matches!(output, Written::Failed { rescued: None, .. }))
    {
        checkpoint.iter().for_each(|checkpoint| checkpoint.remove());
    }
    summary::report_written(&written)?;
    if let Some(thread) = worker::dead().first() {
        bail!("stopped, since the thread {thread} has died; what there was is saved");
    }
    ensure!(
        !is_stuck && !lacks_windows,
        "stopped, since samples were no longer being resolved, named or stored"
    );
    Ok(status)
}

/// Before sampling starts, so that no recording is made in vain.
fn check_sample_type(arguments: &RecordArguments) -> Result<()> {
    let Some(name) = &arguments.sample_type else { return Ok(()) };
    let (event, records_waits, records_memory) = (arguments.event, arguments.wall, arguments.memory);
    let mut sample_types = vec![ValueType::samples()];
    sample_types.extend(Options { event, records_waits, records_memory, ..Options::default() }.event_types());
    sample_types.extend(records_waits.then(ValueType::wall));
    let recorded = Metadata { sample_types, ..Metadata::default() };
    let hint = match name.contains("_space") {
        true if !records_memory => "; --memory adds alloc_space and inuse_space",
        false if !records_waits => "; --wall adds off_cpu and wall",
        _ => "",
    };
    ensure!(
        recorded.column_named(name).is_some(),
        "--sample-type: this recording will have no '{name}', only {}{hint}",
        recorded.type_names()
    );
    Ok(())
}

/// By default the cgroup's limit, and at most half of the machine's memory.
fn memory_limit(given: Option<u64>) -> u64 {
    let machine = rustix::system::sysinfo();
    let half_of_machine = machine.totalram * u64::from(machine.mem_unit) / 2;
    let default = || Hierarchy::own_memory_limit().unwrap_or(u64::MAX).min(half_of_machine);
    given.unwrap_or_else(default).max(values::MIN_MEMORY_LIMIT)
}

/// Refuses, before sampling starts, whatever could not be written, stored, served or sent.
fn destinations(arguments: &RecordArguments, host: Option<String>) -> Result<(Outputs, Option<WindowPlan>)> {
    let (targets, stats, owner) = (&arguments.output, arguments.stats.as_deref(), privileges::sudo_caller());
    let collectors = arguments.collectors.prepare()?;
    let makes_windows = !collectors.is_empty() || arguments.service.wants_windows();
    let default_folder = if makes_windows { None } else { Some(Path::new("")) };
    let mut outputs = Outputs::prepare_with_defaults_in(default_folder, targets, stats, owner)?;
    outputs.style = arguments.style.style();
    if !makes_windows {
        return Ok((outputs, None));
    }
    ensure!(
        !outputs.needs_times(),
        "a timeline cannot be recorded together with --store, --listen or a collector, whose windows keep no times"
    );
    let mut sinks = privileges::as_user(|| arguments.service.prepare(owner, host))?;
    sinks.exporter =
        arguments.collectors.start(collectors, arguments.service.store.as_deref())?.map(Arc::new);
    for collector in sinks.exporter.iter().flat_map(|exporter| exporter.counts()) {
        say(format!("Sending to {} at {}", collector.name, collector.url));
    }
    let user_labels = arguments.label.iter().map(|(key, _)| key.clone()).collect();
    let plan = WindowPlan { interval: arguments.interval, sinks, user_labels, total: outputs.total_plan() };
    Ok((outputs, Some(plan)))
}

/// The profile for the formats that keep no times, and the timeline if there is one.
fn split_times(timeline: Timeline) -> (Profile, Option<Timeline>) {
    let Events::Ticks(ticks) = &timeline.events else { return (timeline.profile, None) };
    ticks.loss().inspect(|loss| log::warn!("{loss}"));
    (timeline.to_profile(), Some(timeline))
}

fn scope(arguments: &RecordArguments) -> Result<Scope> {
    let mut pids = arguments.pid.iter().map(|&id| Scope::process_of(id)).collect::<Result<Vec<_>>>()?;
    pids.sort_unstable();
    pids.dedup();
    Ok(Scope {
        pids,
        cgroups: CgroupChoice::find(&arguments.cgroup, &arguments.unit, &arguments.container)?,
        without_children: arguments.no_children,
        comms: arguments.comm.clone(),
        // Only the program's name: its arguments may hold secrets, and the scope is written into the profile.
        command: arguments.command.first().map(|program| program.to_string_lossy().into_owned()),
        command_user: arguments.command.first().map(|_| child::user()),
    })
}
