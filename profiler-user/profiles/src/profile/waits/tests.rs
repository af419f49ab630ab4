use super::IdleThreads;
use crate::profile::examples::{PERIOD, recording};
use crate::profile::{Blocklist, Label, Profile, ValueType};

const KERNEL: &str = "futex_wait@[kernel.kallsyms];schedule@[kernel.kallsyms]";

/// Each row is a thread's name, a stack in which `K` stands for the kernel's frames, and a number of periods.
fn wall_profile(rows: &[(&str, &str, i64)]) -> Profile {
    let stacks: Vec<_> =
        rows.iter().map(|(_, stack, _)| stack.replace(";K;", &format!(";{KERNEL};"))).collect();
    let samples: Vec<_> = rows.iter().zip(&stacks).map(|(row, stack)| ("app", &**stack, row.2)).collect();
    let mut profile = recording(&samples);
    profile.metadata.duration_ns = 100 * PERIOD;
    profile.metadata.sample_types.push(ValueType::off_cpu());
    for (index, (thread, ..)) in rows.iter().enumerate() {
        profile.label_sets[index].push(Label::text("thread", *thread));
        let (is_wait, time) =
            (profile.wait_kind(&profile.samples[index]).is_some(), profile.samples[index].values[1]);
        profile.samples[index].values = if is_wait { vec![0, 0, time] } else { vec![time / PERIOD, time, 0] };
    }
    profile.add_wall_time();
    profile
}

fn self_times(mut profile: Profile) -> Vec<(String, i64)> {
    profile.cut_at_application();
    let functions = profile.hottest_functions(99).into_iter().filter(|function| function.self_value > 0);
    functions.map(|function| (function.name, function.self_value / PERIOD)).collect()
}

#[test]
fn wall_time_is_the_sum_and_its_samples_are_periods() {
    let profile = wall_profile(&[("a", "main;work", 3), ("a", "main;K;[sleeping]", 7)]);
    assert_eq!(profile.totals(), [10, 3 * PERIOD, 7 * PERIOD, 10 * PERIOD]);
    assert_eq!(profile.metadata.default_type(), Some(&ValueType::wall()));
    assert!(profile.shows_waits());
    let mut cpu = profile;
    cpu.select_sample_type("cpu").unwrap();
    assert_eq!((cpu.samples.len(), cpu.shows_waits()), (1, false));
}

#[test]
fn a_wait_is_blamed_on_the_innermost_function_of_the_application() {
    let profile = wall_profile(&[
        ("a", "_start;main;fetch;recv@libc.so.6;K;[sleeping]", 9),
        ("a", "main;save>std::sync::Mutex::lock;syscall;K;[woken by b];[sleeping]", 8),
        ("a", "main;run;handle@[python];run;wait_for_it@libx.so;K;[uninterruptible]", 7),
        ("a", "main;work", 6),
        ("a", "[no stack];[runnable]", 4),
        ("a", "kthread@[kernel.kallsyms];K;[runnable]", 5),
    ]);
    let expected = [("fetch", 9), ("save", 8), ("handle", 7), ("work", 6), ("kthread", 5), ("[no stack]", 4)];
    assert_eq!(self_times(profile.clone()), expected.map(|(name, periods)| (name.to_owned(), periods)));
    let longest = profile.longest_waits(2, 2);
    assert_eq!(longest[0].functions, ["fetch", "main"]);
    assert_eq!((longest[1].kind, longest[1].waker.as_deref()), ("[sleeping]", Some("b")));
}

#[test]
fn a_function_that_waits_for_many_callers_passes_the_blame_on() {
    let profile = wall_profile(&[
        ("a", "main;ProcSleep;WaitLatch;WaitEventSetWait>WaitBlock;K;[sleeping]", 9),
        ("a", "main;secure_read;WaitEventSetWait>WaitBlock;K;[sleeping]", 8),
        ("a", "main;checkpointer;WaitLatch;WaitEventSetWait>WaitBlock;K;[sleeping]", 7),
        ("a", "main;wait_for_reply;K;[sleeping]", 6),
    ]);
    let names: Vec<_> = self_times(profile).into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["ProcSleep", "secure_read", "checkpointer", "wait_for_reply"]);
}

#[test]
fn only_threads_that_wait_for_work_all_along_are_set_aside() {
    let mut profile = wall_profile(&[
        ("pool", "worker;pthread_cond_wait@libc.so.6;K;[sleeping]", 400),
        ("queue", "work@[python];Condition.wait@[python];lock_acquire;K;[sleeping]", 100),
        ("stuck", "worker;pthread_mutex_lock@libc.so.6;K;[sleeping]", 100),
        ("reply", "ask;recv@libc.so.6;poll@libc.so.6;K;[sleeping]", 100),
        ("disk", "save;select@libc.so.6;K;[uninterruptible]", 100),
        ("brief", "task;usleep@libc.so.6;K;[sleeping]", 20),
        ("mixed", "main;usleep@libc.so.6;K;[sleeping]", 90),
        ("mixed", "main;work", 10),
    ]);
    assert_eq!(profile.set_idle_threads_aside(), IdleThreads { threads: 2, value: 500 * PERIOD });
    let left: Vec<_> = profile.totals_by_label("thread").into_iter().map(|(name, _)| name).collect();
    assert_eq!(left, ["disk", "mixed", "reply", "stuck", "brief"]);

    let mut alone = wall_profile(&[("a", "main;sleep@libc.so.6;K;[sleeping]", 100)]);
    assert_eq!(alone.set_idle_threads_aside(), IdleThreads::default());
}

#[test]
fn a_pools_wait_between_two_requests_is_set_aside_although_its_threads_work() {
    let (pool, lock) = ("java.util.Pool.run@[jvm]", "PyThread_acquire_lock");
    let [between, request] = ["", "handle@[jvm];"].map(|own| format!("main;{pool};{own}{lock};K;[sleeping]"));
    let mut profile = wall_profile(&[("a", &between, 60), ("a", &request, 40)]);
    assert_eq!(profile.set_idle_threads_aside(), IdleThreads { threads: 1, value: 60 * PERIOD });
    // Without any code of the application's own, nothing tells the two apart.
    let mut profile = wall_profile(&[("a", &between, 60), ("a", &format!("main;{pool}"), 40)]);
    assert_eq!(profile.set_idle_threads_aside(), IdleThreads::default());
}

#[test]
fn a_blocked_process_is_not_named_as_a_waker() {
    let mut profile = wall_profile(&[
        ("a", "main;[woken by secret/io];[sleeping]", 2),
        ("a", "f;[woken by b];[sleeping]", 1),
    ]);
    let mut blocklist = Blocklist::default();
    ["comm:secret", "*sleep*"].into_iter().for_each(|pattern| blocklist.add(pattern).unwrap());
    profile.label_sets.iter_mut().for_each(|labels| labels.push(Label::text("waker_tid", "7")));
    blocklist.apply(&mut profile);
    assert_eq!(profile.totals_by_label("waker_tid"), [("7".into(), PERIOD)]);
    let wakers = |profile: &Profile| {
        profile.longest_waits(1, 9).into_iter().filter_map(|it| it.waker).collect::<Vec<_>>()
    };
    assert_eq!(wakers(&profile), ["[blocked]", "b"]);
    profile.hide_labels(&[], &["thread".into()]);
    assert_eq!(wakers(&profile), ["[blocked]", "[blocked]"]);
}
