//! The table of what grew and shrank.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use profiler_profiles::ValueType;
use profiler_profiles::formats::quantity::{change, grouped};
use serde_json::json;

use super::side::Side;
use crate::cli::tools::table::{Cell, Column, Table, rounded};
use crate::cli::tools::words;

/// A change of fewer standard deviations is marked as noise.
const DEVIATIONS: f64 = 2.0;

pub fn heading([base, new]: [&Side; 2], renamed: Option<(String, String)>, matching: [f64; 2]) -> Table {
    let mut table = Table::default();
    let [before, after] = [base, new].map(|side| side.mean.total());
    let difference = signed(after.saturating_sub(before), &words::shown_type(&base.mean));
    table.above = vec![
        format!("{}  [{}]", base.description("Base"), base.name),
        format!("{}  [{}]", new.description("New").replacen(": ", ":  ", 1), new.name),
        format!(
            "Change: {difference} ({}). Stacks on both sides hold {:.0}% of the base and {:.0}% of the new.",
            change(before as f64, after as f64),
            100.0 * matching[0],
            100.0 * matching[1]
        ),
    ];
    table.above.extend(renamed.map(|(old, name)| format!("'{old}' and '{name}' are taken for one program.")));
    for ((role, side), matching) in [("base", base), ("new", new)].into_iter().zip(matching) {
        let mut facts = words::facts(&side.mean);
        facts.insert("runs".into(), side.runs().into());
        facts.insert("lost_percent".into(), rounded(100.0 * side.lost_share()).into());
        facts.insert("matching_percent".into(), rounded(100.0 * matching).into());
        table.facts.insert(role.into(), facts.into());
    }
    table.facts.insert("delta".into(), json!(after.saturating_sub(before)));
    table
}

fn signed(value: i64, kind: &ValueType) -> String {
    match value {
        0 => "0".into(),
        1.. => format!("+{}", words::amount(value, kind)),
        _ => words::amount(value, kind),
    }
}

/// The functions whose own time changed most come first.
pub fn add_rows(table: &mut Table, sides: [&Side; 2], limit: usize) {
    // For each name, self and total, each for the base and the new.
    let mut functions = BTreeMap::<String, [[i64; 2]; 2]>::new();
    for (at, side) in sides.iter().enumerate() {
        for function in side.mean.hottest_functions(usize::MAX) {
            let [own, total] = functions.entry(function.name).or_default();
            (own[at], total[at]) = (function.self_value, function.total_value);
        }
    }
    let delta = |[base, new]: [i64; 2]| new.saturating_sub(base);
    let mut functions: Vec<_> = functions.into_iter().collect();
    functions
        .sort_by_key(|(_, pairs)| Reverse(pairs.map(|pair| (delta(pair).unsigned_abs(), delta(pair) > 0))));
    let numbers = [
        ("delta_self", "self +/-"),
        ("self_change_percent", "change"),
        ("base_self", "base"),
        ("new_self", "new"),
        ("delta_total", "total +/-"),
        ("base_total", ""),
        ("new_total", ""),
    ];
    table.columns = numbers.map(|(key, title)| Column::number(key, title)).into();
    table.columns.extend([Column::text("function", "function"), Column::text("unit", "")]);

    let (kind, weights) = (words::shown_type(&sides[0].mean), sides.map(Side::sample_weight));
    let mut has_noise = false;
    for (name, [own @ [base, new], total]) in functions.iter().take(limit) {
        let deviation = ((*base as f64).abs() * weights[0] + (*new as f64).abs() * weights[1]).sqrt();
        let is_noise = base != new && (delta(*own) as f64).abs() < DEVIATIONS * deviation;
        has_noise |= is_noise;
        let relative = if base == new { String::new() } else { change(*base as f64, *new as f64) };
        let percent = (*base != 0).then(|| rounded(100.0 * delta(*own) as f64 / (*base as f64).abs()));
        let amount = |&value: &i64| {
            Cell::new(value, if value == 0 { "0".into() } else { words::amount(value, &kind) })
        };
        table.rows.push(vec![
            Cell::new(delta(*own), signed(delta(*own), &kind)),
            Cell::new(percent, if is_noise { format!("~{relative}") } else { relative }),
            amount(base),
            amount(new),
            Cell::new(delta(*total), signed(delta(*total), &kind)),
            amount(&total[0]),
            amount(&total[1]),
            Cell::text(name),
            Cell::text(&kind.unit),
        ]);
    }
    table.below.extend(has_noise.then(|| "~ marks a change within sampling noise.".into()));
    if functions.len() > limit {
        table.below.push(format!("{} more; --limit 0 shows all.", grouped((functions.len() - limit) as i64)));
    }
}
