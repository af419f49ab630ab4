//! Finding the files that hold the rest of a file's DWARF: the supplement of `dwz`, and the objects and packages of
//! split DWARF.

use std::path::Path;

use super::debug::DebugFinder;
use super::debug_file::{DebugFile, Origin, SYSTEM_FOLDER, SupplementLink, build_id_path};
use super::elf::Layout;
use super::executable::Binary;
use super::file::MappedFile;

/// The id of a supplement that was not found.
pub struct MissingSupplement(pub String);

pub struct LinkedFiles {
    finder: DebugFinder,
    /// The file's own, and then its binary's if it is a debug file.
    origins: Vec<Origin>,
}

impl LinkedFiles {
    pub fn of_binary(finder: &DebugFinder, binary: &Binary) -> Self {
        Self { finder: finder.clone(), origins: vec![origin_of(binary)] }
    }

    pub fn of_debug_file(finder: &DebugFinder, debug: &DebugFile, binary: Option<&Binary>) -> Self {
        let origins = [debug.origin.clone()].into_iter().chain(binary.map(origin_of)).collect();
        Self { finder: finder.clone(), origins }
    }

    /// `None` if the file needs none.
    pub fn supplement(
        &self,
        file: &MappedFile,
        layout: &Layout,
    ) -> Result<Option<DebugFile>, MissingSupplement> {
        let Some(SupplementLink { path, id }) = SupplementLink::of(file, layout) else { return Ok(None) };
        let by_id = build_id_path(&id).map(|name| Path::new(SYSTEM_FOLDER).join(name));
        let in_roots = [&path].into_iter().chain(&by_id).flat_map(|path| open_from(&self.origins, path));
        // A folder of the user's may be an unpacked package's copy of the system's.
        let folders = self.users_folders();
        let in_folders =
            path.strip_prefix(SYSTEM_FOLDER).into_iter().flat_map(|rest| open_from(&folders, rest));
        let found = in_roots.chain(in_folders).find(|found| found.has_id(&id));
        found.or_else(|| self.finder.by_build_id(&id)).map(Some).ok_or(MissingSupplement(id))
    }

    /// The `.dwp` files that have the binary's name. Any of them may be of another build.
    pub fn packages(&self) -> Vec<DebugFile> {
        let mut packages: Vec<DebugFile> = Vec::new();
        for origin in self.origins.iter().chain(&self.users_folders()) {
            let path = origin.path.to_string_lossy();
            let path = format!("{}.dwp", path.strip_suffix(".debug").unwrap_or(&path));
            for found in [format!("{SYSTEM_FOLDER}{path}"), path].iter().filter_map(|path| origin.open(path))
            {
                if !packages.iter().any(|known| known.file.stamp() == found.file.stamp()) {
                    packages.push(found);
                }
            }
        }
        packages
    }

    /// What `read` makes of the first `.dwo` file that it accepts. `name` starts at the folder in which the compiler
    /// ran, but the file may have moved with the binary.
    pub fn split_object<T>(
        &self,
        folder: &Path,
        name: &Path,
        read: impl FnMut(DebugFile) -> Option<T>,
    ) -> Option<T> {
        let (as_built, folders) = (folder.join(name), self.users_folders());
        let mut moved = vec![name, Path::new(name.file_name()?)];
        moved.retain(|path| path.is_relative());
        moved.dedup();
        let moved = moved
            .into_iter()
            .flat_map(|path| open_from(&self.origins, path).chain(open_from(&folders, path)));
        open_from(&self.origins, &as_built).chain(moved).find_map(read)
    }

    /// As if the binary were in each of them.
    fn users_folders(&self) -> Vec<Origin> {
        let name = self.origins.last().and_then(|origin| origin.path.file_name());
        self.finder.folders.iter().filter_map(|folder| Origin::in_folder(folder, name?)).collect()
    }
}

/// The id of the file that a build lacks: its debug file, or the supplement of that.
pub fn missing_file(finder: &DebugFinder, build_id: &str) -> Option<String> {
    let Some(debug) = finder.by_build_id(build_id) else { return Some(build_id.into()) };
    let linked = LinkedFiles::of_debug_file(finder, &debug, None);
    linked.supplement(&debug.file, &debug.layout).err().map(|MissingSupplement(id)| id)
}

fn origin_of(binary: &Binary) -> Origin {
    Origin::new(binary.root.clone(), binary.path.as_ref())
}

fn open_from(origins: &[Origin], path: &Path) -> impl Iterator<Item = DebugFile> {
    origins.iter().filter_map(move |origin| origin.open(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each of these files, which the script makes, gets a supplement.
    fn have_supplements<const N: usize>(script: &str, names: [&str; N]) -> [bool; N] {
        let folder = profiler_testing::built(script);
        names.map(|name| {
            let found = DebugFile::open(folder.path().join(name)).unwrap();
            let linked = LinkedFiles::of_debug_file(&DebugFinder::new(Vec::new(), None), &found, None);
            matches!(linked.supplement(&found.file, &found.layout), Ok(Some(_)))
        })
    }

    #[test]
    fn a_supplement_is_used_only_if_it_has_the_build_id_in_the_link() {
        let script = r"gcc -shared -Wl,--build-id=0x616263 -x c /dev/null -o shared.debug
            for id in abc abd; do
                printf 'shared.debug\0%s' $id > link
                objcopy --add-section .gnu_debugaltlink=link shared.debug $id.debug
            done";
        assert_eq!(
            have_supplements(script, ["abc.debug", "abd.debug", "shared.debug"]),
            [true, false, false]
        );
    }

    #[test]
    fn a_dwarf_5_supplement_is_used_only_if_it_has_the_checksum_in_the_link() {
        let script = r"gcc -shared -Wl,--build-id=0x616264 -x c /dev/null -o plain
            add() { printf $2 > section; objcopy --add-section .debug_sup=section plain $1; }
            add shared '\5\0\1\0\3abc'
            add right '\5\0\0shared\0\3abc'
            add wrong '\5\0\0shared\0\3abd'
            add cut '\5\0\0shared\0\4abc'
            add empty '\5\0\0shared\0\0'
            add itself '\5\0\0itself\0\3abc'";
        let found = have_supplements(script, ["right", "wrong", "cut", "empty", "itself", "shared"]);
        assert_eq!(found, [true, false, false, false, false, false]);
    }
}
