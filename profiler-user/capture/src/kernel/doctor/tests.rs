use rustix::thread::CapabilitySet as Caps;

use super::checks::examine;
use super::*;
use crate::kernel::Access;

fn healthy() -> Facts {
    Facts {
        release: "6.1.0-30-amd64".into(),
        build: "#1 SMP PREEMPT_DYNAMIC Debian 6.1.124-1 (2025-01-12)".into(),
        is_root: true,
        capabilities: Caps::all(),
        is_in_user_namespace: false,
        has_seccomp: false,
        lockdown: Some("integrity".into()),
        has_btf: true,
        proc_is_ours: true,
        sees_kernel_addresses: true,
        kptr_restrict: 1,
        perf_paranoia: 3,
        max_sample_rate: Some(1000),
        own_path: "/bin/profiler".into(),
    }
}

fn problems(facts: &Facts) -> Vec<Finding> {
    examine(facts, 99).into_iter().filter(|finding| finding.verdict != Verdict::Fine).collect()
}

#[test]
fn each_fault_is_one_finding_with_its_fix() {
    assert_eq!(problems(&healthy()), []);
    let old_debian = "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)";
    let without =
        |capabilities| Facts { capabilities: Caps::all() - Caps::SYS_ADMIN - capabilities, ..healthy() };
    for (facts, verdict, text, fix) in [
        (Facts { build: old_debian.into(), ..healthy() }, Verdict::Broken, "deadlock", "--skip-kernel-check"),
        (Facts { release: "6.2.16".into(), ..healthy() }, Verdict::Broken, "deadlock", "6.4"),
        (Facts { is_root: false, ..without(Caps::BPF) }, Verdict::Broken, "not root", "sudo setcap"),
        (without(Caps::PERFMON), Verdict::Broken, "root, but without CAP_PERFMON", "container"),
        (without(Caps::SYS_PTRACE), Verdict::Limited, "CAP_SYS_PTRACE", "CAP_SYS_PTRACE"),
        (Facts { is_in_user_namespace: true, ..healthy() }, Verdict::Broken, "user namespace", "host's root"),
        (
            Facts { lockdown: Some("confidentiality".into()), ..healthy() },
            Verdict::Broken,
            "lockdown",
            "integrity",
        ),
        (Facts { has_btf: false, ..healthy() }, Verdict::Broken, "BTF", "CONFIG_DEBUG_INFO_BTF"),
        (Facts { proc_is_ours: false, ..healthy() }, Verdict::Broken, "/proc", "--mount-proc"),
        (
            Facts { sees_kernel_addresses: false, kptr_restrict: 2, ..healthy() },
            Verdict::Limited,
            "kptr",
            "=1",
        ),
        (Facts { max_sample_rate: Some(50), ..healthy() }, Verdict::Broken, "cap of 50 Hz", "sample_rate=99"),
    ] {
        let [found] = &problems(&facts)[..] else { panic!("{text}: {:?}", problems(&facts)) };
        assert!(
            found.verdict == verdict && found.text.contains(text) && found.fix.contains(fix),
            "{found:?}"
        );
    }
}

#[test]
fn no_rate_is_accepted_where_throttling_deadlocks() {
    for (release, build, is_safe) in [
        ("6.16.0-rc1", "#1 SMP", false),
        ("6.16.0-0.rc0.250529g90b83efa6701.4.fc43.x86_64", "#1 SMP", false),
        ("6.16.0-061600rc2-generic", "#202506152135 SMP", false),
        ("6.16-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.16~rc2-1~exp1 (2025-06-16)", false),
        ("6.16-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.16~rc7-1~exp1 (2025-07-21)", true),
        ("6.15.0-rc1", "#1 SMP", true),
        ("6.16.0-rc3", "#1 SMP", true),
        ("6.16.0", "#1 SMP", true),
        ("6.16.4-rc1", "#1 SMP", true),
        ("6.17.1-300.fc43.x86_64", "#1 SMP", true),
    ] {
        let facts = Facts { release: release.into(), build: build.into(), ..healthy() };
        for frequency in [1, 99, 1000] {
            let is_accepted = examine(&facts, frequency).iter().all(|it| it.verdict == Verdict::Fine);
            assert_eq!(is_accepted, is_safe, "{release} {build} at {frequency} Hz");
        }
    }
}

#[test]
fn a_refusal_is_traced_to_what_denied_it() {
    let denied = anyhow::Error::new(std::io::Error::from_raw_os_error(libc::EACCES)).context("cannot open");
    let capable = Facts { capabilities: Caps::BPF | Caps::PERFMON, ..healthy() };
    assert!(explain(&capable, &denied).fix.contains("perf_event_paranoid=2"));
    assert!(explain(&Facts { has_seccomp: true, ..healthy() }, &denied).fix.contains("seccomp"));
    let verifier = anyhow::anyhow!("unknown func bpf_probe_read_kernel#113");
    assert_eq!(explain(&healthy(), &verifier).topic, Topic::Lockdown);
}

#[test]
fn only_the_versions_with_the_deadlock_are_kept_from_bpf() {
    let unsafe_releases = ["5.19.0-50-generic", "6.0.19", "6.1.35", "6.2.0", "6.2.16", "6.3.9"];
    let safe_releases = ["5.14.0-503.el9.x86_64", "5.18.19", "6.1.36", "6.3.10", "6.4.0"];
    for release in unsafe_releases.into_iter().chain(safe_releases) {
        let found = problems(&Facts { release: release.into(), build: "#1 SMP".into(), ..healthy() });
        assert_eq!(found.is_empty(), safe_releases.contains(&release), "{release}");
        assert!(found.iter().all(|finding| finding.concerns_only_bpf));
    }
}

#[test]
fn the_perf_sampler_serves_what_it_can_and_the_rest_is_refused_with_what_would_work() {
    let user =
        |perf_paranoia| Facts { is_root: false, capabilities: Caps::empty(), perf_paranoia, ..healthy() };
    let plan = |request: &Request, paranoia, access: Option<Access>| {
        let obstacle = problems(&user(paranoia)).into_iter().next();
        let probe = || access.ok_or(std::io::Error::from_raw_os_error(libc::EACCES));
        match request.plan_perf(&user(paranoia), obstacle, probe) {
            Ok(plan) => plan.describe(32 << 10),
            Err(refusal) => format!("refused: {refusal}"),
        }
    };
    let command = Request::default();
    let machine = Request { open_scope: Some("all processes".into()), ..Request::default() };
    let waits = Request { needs_bpf: Some("--wall"), ..Request::default() };
    let only_bpf = Request { sampler: SamplerChoice::Bpf, ..Request::default() };
    for (said, parts) in [
        (plan(&command, 2, Some(Access::OwnUserCode)), ["sampling", "not root", "time in the kernel"]),
        (
            plan(&machine, 0, Some(Access::AllProcesses)),
            ["sampling", "lack the frames of interpreters", "32 KiB"],
        ),
        (plan(&machine, 1, Some(Access::OwnProcesses)), ["refused", "all processes", "-- COMMAND"]),
        (plan(&command, 4, None), ["refused", "perf_event_paranoid is 4", "perf_event_paranoid=2"]),
        (plan(&waits, 2, Some(Access::OwnUserCode)), ["refused", "--wall needs BPF", "sudo"]),
        (plan(&only_bpf, 2, Some(Access::OwnUserCode)), ["refused", "not root", "setcap"]),
    ] {
        assert!(said.starts_with(parts[0]) && parts.iter().all(|part| said.contains(part)), "{said}");
    }
}

#[test]
fn a_fault_of_our_programs_is_told_from_a_kernel_that_is_too_old() {
    let refused = || anyhow::anyhow!("the kernel refused a BPF program");
    assert!(explain(&healthy(), &refused()).is_our_fault());
    let too_old = explain(&healthy(), &refused().context(crate::kernel::btf::MissingHelpers(vec!["loop"])));
    assert!(!too_old.is_our_fault() && too_old.text.contains("lacks bpf_loop"), "{too_old}");
}
