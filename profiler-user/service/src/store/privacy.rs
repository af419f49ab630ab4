//! Who may read a store: its owner, and a group if the mode of its folder says so.

use std::io;
use std::path::Path;

use profiler_support::files::{Folder, MODE_BITS, SHARED_FILE, is_temporary};
use rustix::fs::Stat;

use super::layout::{self, MARKER, ORDER, hour_name};

/// Setgid, with read and search for the group. A umask never gives that, so somebody has chosen it.
const SHARING_BITS: u32 = 0o2050;
/// With any of these, the setgid bit is more likely to come from the parent folder than from a choice.
const OTHERS_BITS: u32 = 0o007;
const GROUP_AND_OTHERS_BITS: u32 = 0o077;
const STICKY_BIT: u32 = 0o1000;
/// What else a folder may hold and still be the store's alone. The exporter keeps its spool private itself.
const NEIGHBOURS: [&str; 2] = ["spool", "lost+found"];

/// The group that the store in `root` is shared with.
pub(super) fn chosen_group(root: &Folder) -> Option<u32> {
    let status = root.status().ok()?;
    let is_chosen = status.st_mode & (SHARING_BITS | OTHERS_BITS) == SHARING_BITS;
    (is_chosen && !is_planted(root, &status)).then_some(status.st_gid)
}

/// In a place like `/tmp`, a stranger can make the folder before we do, and must not choose its readers.
fn is_planted(root: &Folder, status: &Stat) -> bool {
    let ours = [0, rustix::process::geteuid().as_raw(), root.owner.map_or(0, |(user, _)| user)];
    let parent = root.child("..").and_then(|parent| parent.status());
    !ours.contains(&status.st_uid) && parent.is_ok_and(|parent| parent.st_mode & STICKY_BIT != 0)
}

/// Gives the store's own folders and files the mode that `root` gives to new ones. It goes on after a failure.
pub(super) fn protect(root: &Folder, path: &Path) {
    let mut outcome = protect_root(root, path);
    for (name, status) in root.files().filter(|(name, _)| name == MARKER || name == ORDER) {
        outcome = outcome.and(root.protect_file(&name, &status));
    }
    for hour in layout::hours(path).unwrap_or_default() {
        let Ok(folder) = root.child(hour_name(hour)) else { continue };
        outcome = outcome.and(folder.protect());
        for (name, status) in folder.files().filter(|(name, _)| layout::parse_file(name, hour).is_some()) {
            outcome = outcome.and(folder.protect_file(&name, &status));
        }
    }
    if let Err(error) = outcome {
        log::warn!("cannot set who may read all of {}: {error}", path.display());
    }
}

/// A folder that serves other ends too, such as a home folder or `/tmp`, keeps its mode. The hours' folders
/// guard the windows all the same.
fn protect_root(root: &Folder, path: &Path) -> io::Result<()> {
    let is_ours = |name: String| {
        [MARKER, ORDER].iter().chain(&NEIGHBOURS).any(|known| *known == name)
            || layout::parse_hour(&name).is_some()
            || is_temporary(&name)
    };
    let Stat { st_mode: mode, st_uid: user, .. } = root.status()?;
    if root.shared_with.is_some() || mode & STICKY_BIT != 0 || !root.names()?.all(is_ours) {
        return Ok(());
    }
    root.protect()?;
    if mode & GROUP_AND_OTHERS_BITS == 0 {
        return Ok(());
    }
    // After `sudo mkdir`, whoever called sudo would be locked out of a store of their own.
    let maker = root.files().find(|(name, _)| name == MARKER).map(|(_, marker)| marker.st_uid);
    if user == 0 && maker == root.owner.map(|(caller, _)| caller) {
        root.hand_over();
    }
    if root.names()?.any(|name| layout::parse_hour(&name).is_some()) {
        log::warn!(
            "the store {} is now private; to share it with a group, run chgrp GROUP and chmod 2750 on that folder",
            path.display()
        );
    }
    Ok(())
}

/// An hour's folder, for saving an index in. Anybody who reads may save one, root included, so an index gets the
/// owner and the group that all the hour's windows have. If they differ, it stays private to whoever saves it.
pub(super) fn folder_for_index(store: &Path, hour: i64) -> io::Result<Folder> {
    let root = Folder::open(store, None)?;
    let mut folder = root.child(hour_name(hour))?;
    let (mut owner, mut shared_with) = (None, chosen_group(&root));
    let mut has_one_owner = true;
    for (_, window) in folder.files().filter(|(name, _)| layout::parse_window(name).is_some()) {
        has_one_owner &= owner.get_or_insert((window.st_uid, window.st_gid)).0 == window.st_uid;
        if window.st_mode & MODE_BITS != SHARED_FILE || shared_with != Some(window.st_gid) {
            shared_with = None;
        }
    }
    (folder.owner, folder.shared_with) = (owner.filter(|_| has_one_owner), shared_with);
    Ok(folder)
}
