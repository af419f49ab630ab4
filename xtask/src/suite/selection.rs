//! Which tests run where.

use std::path::PathBuf;

use crate::command::quote;
use crate::guest::Series;

const HOST_TARGETS: [&str; 7] = ["e2e", "abuse", "tools", "export", "toolbox", "timeline", "page"];

/// The tests of `e2e` that depend on the kernel's version or settings. The host run proves the rest.
const ON_EACH_KERNEL: &[&str] = &[
    // The verifier, the helpers and the ring.
    "verifier::every_program_keeps_to_its_budget_of_steps",
    "accounting::what_is_lost_while_the_profiler_is_stopped_is_counted_and_explained",
    "unwinding::without_frame_pointers",
    "unwinding::a_stack_past_the_limit_is_marked_and_counted",
    "unwinding::of_32_bit_code_only_the_leaf_is_recorded",
    "python::debians_stripped_python_has_its_frames_among_native_and_kernel_ones",
    // The layouts of VMAs and inodes, and the inode numbers of overlays.
    "unwinding::once_a_binary_is_hot_the_kernel_unwinds_alone",
    "lifetimes::libraries_that_take_turns_at_one_address_are_never_mixed_up",
    "lifetimes::a_binary_overwritten_in_place_between_two_runs",
    "lifetimes::a_binary_on_an_overlay",
    "lifetimes::a_process_whose_main_thread_has_ended",
    // The tracepoints, namespaces and cgroups.
    "scopes::a_pid_covers_present_and_future_descendants_and_nothing_else",
    "scopes::with_no_scope_it_covers_its_pid_namespace_and_those_inside",
    "accounting::a_target_that_gets_no_cpu_is_said_to",
    "containers::a_cgroup_and_a_unit_cover_children_later_processes_and_a_restart",
    "containers::containers_that_have_ended_keep_their_labels_and_their_own_names_for_one_path",
    "windows::sigterm_stores_the_last_part_with_its_throttling_and_writes_no_default_files",
    // The scheduler's hooks and the task iterator.
    "waits::each_thread_adds_up_to_the_clock_and_agrees_with_schedstat",
    "waits::a_wait_has_its_stack_its_kind_and_its_waker",
    // The flags of page allocations, the count of anonymous pages, and the software events.
    "memory::each_stack_has_what_it_made_resident_and_what_it_still_holds",
    "memory::running_processes_add_up_to_the_kernels_count_with_what_they_had_before",
    "events::page_faults_add_up_to_those_of_getrusage",
    // Privileges, of which Debian's kernels ask more.
    "containers::from_a_container_with_the_hosts_pids_it_names_other_containers",
    "containers::from_a_container_with_its_own_pids_it_sees_that_container_alone",
    "refusals::the_documented_capabilities_are_enough",
];

/// Those of `tools` that run a runtime's BPF program. The x86-64 guests have this machine's programs, and the arm64
/// ones have Debian's.
const RUNTIMES_ON_EACH_KERNEL: &[&str] = &[
    "java::java_has_its_frames_among_native_and_kernel_ones",
    "node::the_systems_node_has_its_frames_among_native_ones",
    "perl::calls_to_c_and_back_are_in_order",
    "ruby::calls_to_c_and_back_are_in_order",
    "php::compiled_php_has_its_frames_among_native_and_kernel_ones",
];

/// Native, kernel, Go and Python frames, the registers of faults and system calls, and the emulated counter.
const ON_ARM64: &[&str] = &[
    "verifier::every_program_keeps_to_its_budget_of_steps",
    "unwinding::with_signed_return_addresses",
    "unwinding::stripped_go_has_whole_stacks_with_inlining",
    "memory::each_stack_has_what_it_made_resident_and_what_it_still_holds",
    "events::cycles_have_whole_stacks_or_the_machine_is_said_to_lack_them",
    "go::stacks_lead_back_through_growth_c_and_faults",
    "python::debians_stripped_python_has_its_frames_among_native_and_kernel_ones",
];

pub enum Tests {
    /// Those whose names contain one of these. With none, all.
    Matching(Vec<String>),
    Named(&'static [&'static str]),
}

/// Test targets, each with the tests to run.
pub struct Selection(Vec<(&'static str, Tests)>);

impl Selection {
    pub fn on_host(is_full: bool, filters: &[String]) -> Self {
        let mut targets = HOST_TARGETS.to_vec();
        if is_full {
            targets.push("versions");
        }
        Self::matching(&targets, filters)
    }

    pub fn in_guest(series: Series, filters: &[String]) -> Self {
        match series {
            Series::Linux5_10 => Self::matching(&["old_kernel"], filters),
            Series::Systemd => Self::matching(&["deploy"], filters),
            _ if filters.is_empty() => Self::matching(&["e2e", "machine"], filters).with_runtimes(),
            _ => Self::matching(&["e2e", "machine"], filters),
        }
    }

    pub fn short_in_guest(series: Series) -> Self {
        match series {
            Series::Linux6_1 | Series::Linux6_12 => {
                Self(vec![("e2e", Tests::Named(ON_EACH_KERNEL)), ("machine", Tests::Matching(Vec::new()))])
                    .with_runtimes()
            }
            Series::Arm6_1 | Series::Arm6_12 => Self(vec![("e2e", Tests::Named(ON_ARM64))]),
            Series::Linux5_10 | Series::Systemd | Series::Debug => Self::in_guest(series, &[]),
        }
    }

    fn with_runtimes(mut self) -> Self {
        // The last test of `machine` locks the kernel down for good.
        self.0.insert(0, ("tools", Tests::Named(RUNTIMES_ON_EACH_KERNEL)));
        self
    }

    fn matching(targets: &[&'static str], filters: &[String]) -> Self {
        Self(targets.iter().map(|&target| (target, Tests::Matching(filters.to_vec()))).collect())
    }

    pub fn targets(&self) -> Vec<&'static str> {
        self.0.iter().map(|(target, _)| *target).collect()
    }

    /// A shell script that runs the executable of every target, and fails if any did.
    pub fn script(&self, executables: &[PathBuf]) -> String {
        let mut script = String::from("status=0\n");
        for ((_, tests), executable) in self.0.iter().zip(executables) {
            let executable = quote(executable);
            let arguments = match tests {
                Tests::Matching(filters) => filters.iter().map(quote).collect::<Vec<_>>().join(" "),
                Tests::Named(names) => {
                    let names = names.join(" ");
                    // A test that has been renamed must not drop out unnoticed.
                    script += &format!(
                        "listed=$({executable} --list)
                        for name in {names}; do
                            [[ $listed == *\"$name: test\"* ]] || {{ echo \"There is no test $name\"; status=1; }}
                        done\n"
                    );
                    format!("--exact {names}")
                }
            };
            script += &format!("{executable} --test-threads=1 {arguments} || status=1\n");
        }
        script + "exit $status"
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn run(selection: &Selection, executables: &[PathBuf]) -> (Option<i32>, String) {
        let output = Command::new("bash").args(["-c", &selection.script(executables)]).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    }

    #[test]
    fn a_failing_target_fails_the_script_and_later_ones_still_run() {
        let selection = Selection::matching(&["first", "second"], &["a b".into()]);
        let outcome = run(&selection, &["/bin/false".into(), "/bin/echo".into()]);
        assert_eq!(outcome, (Some(1), "--test-threads=1 a b\n".into()));
    }

    #[test]
    fn a_name_that_no_test_has_fails_the_script() {
        let selection = Selection(vec![("first", Tests::Named(&["gone::away"]))]);
        assert_eq!(run(&selection, &["/bin/true".into()]), (Some(1), "There is no test gone::away\n".into()));
    }
}
