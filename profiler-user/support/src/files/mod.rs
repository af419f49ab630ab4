//! Opening regular files, and writing them: whole or not at all, for their owner alone, and never through another user's link.

mod atomic;
mod destination;
mod entry;
mod folder;
mod open;
mod regular;

pub use atomic::{TemporaryFile, is_temporary, temporary_name};
pub use destination::{Destination, descriptor_named};
pub use entry::Entry;
pub use folder::{Folder, MODE_BITS, Owner, SHARED_FILE, is_disk_full};
pub use open::{open_regular, reopen_regular};
pub use regular::Fill;
