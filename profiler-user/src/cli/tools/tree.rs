//! The trees of `profiler top`.

use anyhow::{Result, bail};
use profiler_profiles::{Profile, TreeRow, TreeView};

use super::table::{Cell, Column, Table, TableFormat};
use super::words::{self, Whole};

const ROWS: usize = 200;
/// In a deeper tree, an only child stands right below its parent.
const MAX_INDENTED_DEPTH: usize = 16;
const MAX_INDENT: usize = 100;

pub fn table(
    profile: &Profile,
    view: TreeView,
    whole: &Whole,
    limit: Option<usize>,
    depth: Option<usize>,
    format: TableFormat,
) -> Result<Table> {
    let is_pruned = limit.is_none() && format == TableFormat::Table;
    let largest = profile.tree(view, 1, 0).0.pop().map(|root| root.total_value);
    let least = match (view, largest) {
        (TreeView::Callers(glob) | TreeView::Callees(glob), None) => bail!(words::no_match(glob, &[profile])),
        _ if !is_pruned => 0,
        (_, largest) => largest.unwrap_or(0).unsigned_abs().div_ceil(100),
    };
    let (nodes, omitted) = profile.tree_to_depth(
        view,
        words::row_limit(limit, format, ROWS),
        least,
        depth.unwrap_or(usize::MAX),
    );
    let has_binaries = nodes.iter().any(|node| !node.binary.is_empty());
    let is_upwards = matches!(view, TreeView::Callers(_));
    let mut table = Table::new(vec![
        Column::number("total_percent", "total%"),
        Column::number("total", "total"),
        if is_upwards { Column::number("", "") } else { Column::number("self", "self") },
        Column::number("depth", ""),
        Column::text("function", if is_upwards { "function, then its callers" } else { "function" }),
        Column::text("binary", if has_binaries { "binary" } else { "" }),
        Column::text("unit", ""),
    ]);
    for (node, lines) in nodes.iter().zip(branches(&nodes)) {
        let own =
            if node.self_value == 0 { String::new() } else { words::amount(node.self_value, &whole.kind) };
        let rest = [
            Cell::new(node.self_value, own),
            Cell::new(node.depth, ""),
            Cell::new(&*node.name, lines + &node.name),
            Cell::text(&node.binary),
        ];
        table.rows.push(whole.row(&[node.total_value], rest));
    }
    if is_pruned && omitted > 0 {
        table.below.push("Small branches are left out; --limit 0 shows all.".into());
    }
    Ok(table)
}

/// The lines in front of each name.
fn branches(nodes: &[TreeRow]) -> impl Iterator<Item = String> {
    let is_deep = nodes.iter().any(|node| node.depth > MAX_INDENTED_DEPTH);
    // For each depth, what stands in front of that node's children.
    let mut fronts: Vec<String> = Vec::new();
    nodes.iter().map(move |node| {
        fronts.truncate(node.depth);
        let front = fronts.last().cloned().unwrap_or_default();
        let (own, below) = match node.depth {
            0 => ("", ""),
            _ if is_deep && node.is_only_child || front.chars().count() >= MAX_INDENT => ("", ""),
            _ if node.is_last_child => ("└ ", "  "),
            _ => ("├ ", "│ "),
        };
        fronts.push(format!("{front}{below}"));
        front + own
    })
}
