//! QEMU's command line.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::kernel::Kernel;
use super::{debian, initramfs, share};
use crate::arch::Arch;

const MEMORY: &str = "3G";

/// An oops or a lockup ends the guest at once. Pages are cleared when they are handed out, since QEMU does not
/// see virtiofsd's writes and would go on running the code that a page held before. QEMU can abort if one CPU
/// moves a device while another runs, so `guest-init` starts the second CPU. The rest only saves time.
const KERNEL_ARGUMENTS: &str = "loglevel=5 panic=-1 oops=panic softlockup_panic=1 hung_task_panic=1 \
                                init_on_alloc=1 maxcpus=1 cryptomgr.notests mitigations=off";

pub fn command(scratch: &Path, kernel: &Kernel) -> Result<Command> {
    // Before 8.1, one CPU could run code that another had just patched, which makes the guest's kernel panic.
    // The packages that Debian 12 itself has provide the libraries and the BIOS.
    let qemu = debian::cached("qemu", Arch::X86_64, &["bookworm-backports"], |archive, into| {
        archive.unpack(&["qemu-system-x86", "qemu-system-arm", "qemu-system-data"], into)
    })?;
    let (machine, cpu, arguments) = match kernel.arch {
        // String moves are emulated byte by byte. Left to itself the kernel would distrust the TSC, and the vDSO would
        // make system calls as it does on no real machine; on a busy host it cannot even measure its rate.
        Arch::X86_64 => (
            "q35",
            "max,la57=off,erms=off,fsrm=off,fsrs=off",
            format!("console=ttyS0 no_timer_check tsc=reliable tsc_early_khz={}", tsc_khz()),
        ),
        // Pointers are signed, by a method that is quick to emulate.
        Arch::Arm64 => ("virt", "max,pauth-impdef=on,sve=off,sme=off", "console=ttyAMA0".into()),
    };
    let mut command = Command::new("setpriv");
    command
        .current_dir(scratch)
        // The timeout is xtask's, so a guest must not outlive it.
        .args(["--pdeathsig", "KILL"])
        .arg(qemu.join(format!("usr/bin/qemu-system-{}", kernel.arch.machine())))
        .args(["-L", "/usr/share/seabios"])
        // Nested KVM can hang, and the presence of /dev/kvm does not tell.
        .args(["-accel", "tcg", "-cpu", cpu, "-smp", "2", "-m", MEMORY])
        .args(["-nodefaults", "-no-reboot", "-display", "none", "-nic", "none"])
        .args(["-object", &format!("memory-backend-memfd,id=memory,size={MEMORY},share=on")])
        .args(["-machine", &format!("{machine},memory-backend=memory")])
        .args(["-chardev", &format!("socket,id=share,path={}", share::SOCKET)])
        .args(["-device", "vhost-user-fs-pci,chardev=share,tag=host"])
        .args(["-chardev", "file,id=output,path=/dev/stdout"])
        .args(["-device", "virtio-serial-pci", "-device", "virtserialport,chardev=output"])
        .args(["-serial", "file:console", "-initrd", initramfs::FILE])
        .args(["-append", &format!("{arguments} {KERNEL_ARGUMENTS}")])
        .arg("-kernel")
        .arg(kernel.image())
        .stdin(Stdio::null())
        .stdout(Stdio::piped());
    Ok(command)
}

/// The guest's counter is this machine's.
fn tsc_khz() -> u128 {
    // SAFETY: every x86-64 processor has the instruction.
    let cycles = || unsafe { std::arch::x86_64::_rdtsc() };
    // We may lose the CPU between two readings, so the closest of several counts.
    let both = || {
        let mut readings = [(); 8].map(|()| (cycles(), Instant::now(), cycles()));
        readings.sort_by_key(|(before, _, after)| after.wrapping_sub(*before));
        readings[0]
    };
    let (first_cycles, start, _) = both();
    std::thread::sleep(Duration::from_millis(50));
    let (last_cycles, end, _) = both();
    u128::from(last_cycles.wrapping_sub(first_cycles)) * 1_000_000 / (end - start).as_nanos()
}
