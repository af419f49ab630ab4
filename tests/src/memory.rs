//! A real memory limit, past which the kernel kills.

use std::fs;
use std::path::PathBuf;

use crate::container::{Cgroup, mounts};

/// A cgroup with a memory limit and no swap, on whichever version has the controller.
pub struct MemoryCgroup {
    folder: PathBuf,
    _cgroup: Cgroup,
}

impl MemoryCgroup {
    pub fn with_mebibytes(limit: u64) -> Self {
        let cgroup = Cgroup::create();
        let legacy = mounts("cgroup").into_iter().find(|mount| mount.join("memory.limit_in_bytes").exists());
        let (folder, limit_file, swap_file) = match legacy {
            // Below our own, so that whatever limits the tests still holds.
            Some(mount) => {
                let own = fs::read_to_string("/proc/self/cgroup").unwrap();
                let own = own.lines().find_map(|line| line.split_once(":memory:/")).unwrap().1;
                (mount.join(own).join(&cgroup.path[1..]), "memory.limit_in_bytes", "memory.swappiness")
            }
            None => {
                fs::write(cgroup.folder.with_file_name("cgroup.subtree_control"), "+memory").unwrap();
                (cgroup.folder.clone(), "memory.max", "memory.swap.max")
            }
        };
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(limit_file), (limit << 20).to_string()).unwrap();
        // The file is missing on a kernel without swap.
        fs::write(folder.join(swap_file), "0").ok();
        Self { folder, _cgroup: cgroup }
    }

    /// A shell command that moves its own shell into the cgroup.
    pub fn enter(&self) -> String {
        format!("echo $BASHPID > '{}/cgroup.procs'", self.folder.display())
    }
}

impl Drop for MemoryCgroup {
    fn drop(&mut self) {
        fs::remove_dir(&self.folder).ok();
    }
}
