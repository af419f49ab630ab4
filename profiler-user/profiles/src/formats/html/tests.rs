use profiler_testing::seeded;
use proptest::prelude::*;

use super::*;
use crate::profile::examples::{any_profile, counts, hostile_profile, recording};

fn page(profile: &Profile) -> String {
    let mut bytes = Vec::new();
    write(profile, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn data(page: &str) -> Value {
    let (_, rest) = page.split_once("type=\"application/json\">").unwrap();
    serde_json::from_str(rest.split_once('<').unwrap().0).unwrap()
}

#[test]
fn frames_have_a_kind_and_their_busiest_line() {
    let stack = "[truncated];main;js@[jit];py::f:a.py@[jit];@libx.so;read@[kernel.kallsyms]";
    let mut profile = recording(&[("app", stack, 1), ("app", "[truncated];main", 5)]);
    profile.locations[7].lines[0].line = 9;
    let tree = &data(&page(&profile))["parts"][0]["tree"];
    let kinds = tree["symbols"].as_array().unwrap().iter().map(|symbol| symbol[0].as_str().unwrap());
    assert_eq!(kinds.collect::<String>(), "rpunjiuk");
    profile.locations.iter_mut().skip(6).for_each(|location| location.lines[0].line = 9);
    assert_eq!(data(&page(&profile))["parts"][0]["tree"]["line"], json!([0, 0, 9, 9, 7, 7, 0, 7]));
}

fn stacks_in(page: &str) -> BTreeMap<String, i64> {
    let (data, mut found) = (data(page), BTreeMap::new());
    let at = |value: &Value| value.as_u64().unwrap() as usize;
    for part in data["parts"].as_array().unwrap() {
        let [parent, symbol, symbols] = ["parent", "symbol", "symbols"].map(|column| &part["tree"][column]);
        for row in part["rows"].as_array().unwrap().chunks(4) {
            let nodes = std::iter::successors(Some(at(&row[0])), |&node| Some(at(&parent[node])));
            let name = |node| symbols[at(&symbol[node])][2].as_str().unwrap();
            let mut names: Vec<_> = nodes.take_while(|&node| node != 0).map(name).collect();
            names.reverse();
            *found.entry(names.join(";")).or_default() += row[2].as_i64().unwrap();
        }
    }
    found
}

#[test]
fn a_large_tree_is_written_in_parts_that_hold_every_stack() {
    let mut profile = recording(&[("a", "f", 1), ("b", "g", 2), ("a", "h", 4)]);
    profile.samples[1].stack = vec![1; PART_NODES];
    let page = page(&profile);
    assert_eq!(data(&page)["parts"].as_array().unwrap().len(), 2);
    assert!(stacks_in(&page) == counts(&profile));
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn the_page_holds_every_stack(profile in any_profile()) {
        prop_assert_eq!(stacks_in(&page(&profile)), counts(&profile));
    }

    #[test]
    fn no_name_adds_markup(profile in hostile_profile()) {
        prop_assert_eq!(page(&profile).matches('<').count(), page(&recording(&[])).matches('<').count());
    }
}
