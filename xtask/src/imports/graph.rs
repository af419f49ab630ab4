//! Which files of one crate import each other.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::PathBuf;

use super::scan::{Path, Scan};

/// So many re-exports are followed from a name to its definition.
const MAX_REEXPORTS: usize = 12;

/// Each module's file and what that names, by the module's path from the crate's root.
pub struct Crate(BTreeMap<Path, (PathBuf, Scan)>);

impl Crate {
    pub fn read(root_file: PathBuf) -> Self {
        let (mut modules, mut waiting) = (BTreeMap::new(), vec![(Path::new(), root_file)]);
        while let Some((module, file)) = waiting.pop() {
            let scan = Scan::of(&fs::read_to_string(&file).expect("the file is readable"));
            let owns_folder = module.is_empty() || file.ends_with("mod.rs");
            let folder = if owns_folder { file.with_file_name("") } else { file.with_extension("") };
            for name in &scan.children {
                let files = [format!("{name}.rs"), format!("{name}/mod.rs")].map(|child| folder.join(child));
                let found = files.into_iter().find(|child| child.exists());
                waiting.extend(found.map(|child| (child_of(&module, name), child)));
            }
            modules.insert(module, (file, scan));
        }
        Self(modules)
    }

    pub fn files(&self) -> usize {
        self.0.len()
    }

    /// The shortest circle through each file that is on one, from the circle's first file in alphabetical order.
    pub fn circles(&self) -> BTreeSet<Vec<&PathBuf>> {
        let imports: BTreeMap<_, _> =
            self.0.iter().map(|(module, (file, _))| (file, self.imports(module))).collect();
        let circles = imports.keys().filter_map(|&start| {
            let mut circle = shortest_circle(&imports, start)?;
            let first = (0..circle.len()).min_by_key(|&at| circle[at])?;
            circle.rotate_left(first);
            Some(circle)
        });
        circles.collect()
    }

    fn imports(&self, module: &Path) -> BTreeSet<&PathBuf> {
        let homes = self.0[module].1.used.iter().filter_map(|path| self.home_of(module, path, MAX_REEXPORTS));
        homes.filter(|home| home != module).map(|home| &self.0[&home].0).collect()
    }

    /// The module that defines what a path names. `None` if the path starts with a local name or another crate's, and
    /// for a module, which counts only where its items are used.
    fn home_of(&self, start: &Path, path: &[String], reexports: usize) -> Option<Path> {
        let mut module = start.clone();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.0.contains_key(&child_of(&module, name)) && index + 1 < path.len() => {
                    module.push(name.clone())
                }
                _ => {
                    let imported =
                        self.0[&module].1.imported.iter().find(|(own, _)| own == name && own != "*");
                    return match imported {
                        Some((_, target)) => self.home_of(
                            &module,
                            &[target, &path[index + 1..]].concat(),
                            reexports.checked_sub(1)?,
                        ),
                        None if index == 0 || self.0.contains_key(&child_of(&module, name)) => None,
                        None => Some(module),
                    };
                }
            }
        }
        None
    }
}

fn child_of(module: &Path, name: &str) -> Path {
    [&module[..], &[name.into()]].concat()
}

fn shortest_circle<'a>(
    imports: &BTreeMap<&'a PathBuf, BTreeSet<&'a PathBuf>>,
    start: &'a PathBuf,
) -> Option<Vec<&'a PathBuf>> {
    let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        for &next in &imports[way.last()?] {
            if next == start {
                return Some(way);
            }
            if seen.insert(next) {
                ways.push_back([&way[..], &[next]].concat());
            }
        }
    }
    None
}
