//! Opening paths that others control, without following them out of their root or waking a device.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

const LOOK: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// The kernel's own limit for one path.
const MAX_LINKS: usize = 40;
/// Each folder on the way holds a descriptor until the path is resolved.
const MAX_DEPTH: usize = 256;

/// Resolves a path as a process with this root would. `openat2` can do that too, but seccomp filters often refuse it,
/// and systemd's always does under `DynamicUser=` or `RestrictSUIDSGID=`.
///
/// The kernel is given one name at a time, and never `..` or a link to follow. So nothing leads out of the
/// root, even if the tree changes meanwhile.
pub(super) fn resolve_in_root(root: BorrowedFd, path: &Path) -> io::Result<OwnedFd> {
    let mut remaining = names_backwards(path.as_os_str().as_bytes())?;
    let mut entered: Vec<OwnedFd> = Vec::new();
    let mut links = 0;
    while let Some(name) = remaining.pop() {
        if name.is_empty() || name == b"." {
            continue;
        }
        if name == b".." {
            entered.pop();
            continue;
        }
        let folder = entered.last().map_or(root, AsFd::as_fd);
        match fs::readlinkat(folder, &name, Vec::new()) {
            Ok(_) if links == MAX_LINKS => return Err(Errno::LOOP.into()),
            Ok(_) if is_planted_link(folder, &name)? => return Err(Errno::ACCESS.into()),
            Ok(target) => {
                links += 1;
                if target.as_bytes().starts_with(b"/") {
                    entered.clear();
                }
                remaining.extend(names_backwards(target.as_bytes())?);
            }
            Err(Errno::INVAL) if entered.len() == MAX_DEPTH => return Err(Errno::NAMETOOLONG.into()),
            // It exists, and is not a link.
            Err(Errno::INVAL) => {
                let kind = if remaining.is_empty() { OFlags::empty() } else { OFlags::DIRECTORY };
                entered.push(fs::openat(folder, &name, LOOK | OFlags::NOFOLLOW | kind, Mode::empty())?);
            }
            Err(error) => return Err(error.into()),
        }
    }
    entered.pop().map_or_else(|| root.try_clone_to_owned(), Ok)
}

/// The parts of a path, with the first one last.
fn names_backwards(path: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    if path.len() >= libc::PATH_MAX as usize {
        return Err(Errno::NAMETOOLONG.into());
    }
    Ok(path.rsplit(|&byte| byte == b'/').map(Vec::from).collect())
}

/// Whether another user has left this link in a shared folder such as `/tmp`. The kernel would not follow it
/// for us either, under `fs.protected_symlinks`.
fn is_planted_link(folder: BorrowedFd, name: &[u8]) -> io::Result<bool> {
    let folder_stat = fs::fstat(folder)?;
    if !Mode::from_raw_mode(folder_stat.st_mode).contains(Mode::SVTX | Mode::WOTH) {
        return Ok(false);
    }
    let owner = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_uid;
    Ok(owner != folder_stat.st_uid && owner != rustix::process::geteuid().as_raw())
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::symlink;

    use profiler_support::files::reopen_regular;
    use rustix::fs::FileType;

    use super::*;

    #[test]
    fn links_stay_inside_the_root_and_only_regular_files_open() {
        let outside = tempfile::tempdir().unwrap();
        let inside = outside.path().join("root");
        std::fs::create_dir(&inside).unwrap();
        std::fs::write(outside.path().join("secret"), "outside").unwrap();
        std::fs::write(inside.join("secret"), "inside").unwrap();
        symlink("../secret", inside.join("up")).unwrap();
        symlink(outside.path().join("secret"), inside.join("absolute")).unwrap();
        fs::mknodat(fs::CWD, inside.join("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();

        let root = File::open(&inside).unwrap();
        let open = |path: &str| reopen_regular(resolve_in_root(root.as_fd(), path.as_ref())?.as_fd());
        assert_eq!(io::read_to_string(open("/up").unwrap()).unwrap(), "inside");
        assert_eq!(open("/absolute").unwrap_err().kind(), io::ErrorKind::NotFound);
        assert_eq!(open("/fifo").unwrap_err().to_string(), "not a regular file");
    }

    #[test]
    fn a_path_leads_where_the_kernel_says_that_it_does() {
        let top = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(top.path().join("a/a/b")).unwrap();
        for folder in ["", "a", "a/a"].map(|folder| top.path().join(folder)) {
            std::fs::write(folder.join("file"), "").unwrap();
            let links =
                [("up", "../.."), ("top", "/a"), ("next", "a/top/"), ("loop", "loop"), ("f", "../file")];
            links.iter().for_each(|(name, target)| symlink(target, folder.join(name)).unwrap());
        }
        let names = ["a", "a", "a", "b", "file", "up", "top", "next", "loop", "f", "..", ".", ""];
        let (root, mut random) = (File::open(top.path()).unwrap(), fastrand::Rng::with_seed(1));
        let inode = |found: OwnedFd| fs::fstat(found).unwrap().st_ino;
        for _ in 0..3000 {
            let path: String =
                (0..random.usize(1..6)).flat_map(|_| ["/", random.choice(names).unwrap()]).collect();
            // The kernel asks for another try when any rename or mount races with `..`.
            let ask = || fs::openat2(&root, &path, LOOK, Mode::empty(), fs::ResolveFlags::IN_ROOT);
            let expected = std::iter::repeat_with(ask).find(|it| !matches!(it, Err(Errno::AGAIN))).unwrap();
            let found = resolve_in_root(root.as_fd(), path.as_ref())
                .map_err(|error| Errno::from_io_error(&error).unwrap());
            assert_eq!(found.map(inode), expected.map(inode), "{path}");
        }
    }

    #[test]
    fn a_path_that_is_too_deep_or_too_long_is_refused() {
        let top = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(top.path().join("a/".repeat(MAX_DEPTH + 1))).unwrap();
        let root = File::open(top.path()).unwrap();
        resolve_in_root(root.as_fd(), "a/".repeat(MAX_DEPTH).as_ref()).unwrap();
        for path in ["a/".repeat(MAX_DEPTH + 1), "./".repeat(2048)] {
            assert_eq!(
                resolve_in_root(root.as_fd(), path.as_ref()).unwrap_err().raw_os_error(),
                Some(libc::ENAMETOOLONG)
            );
        }
    }
}
