use profiler_testing::{damage, seeded};
use proptest::prelude::*;

use super::*;

const CPP20: [(&str, &str); 8] = [
    ("_ZN4shop5serveEPZNS_5serveEvE22_ZN4shop5serveEv.Frame.actor", "shop::serve.actor"),
    ("_ZN4shop5serveEPZNS_5serveEvE22_ZN4shop5serveEv.Frame.actor.cold", "shop::serve.actor"),
    ("_ZN4shop3genIiEE4TaskT_.resume", "shop::gen<int>.resume"),
    ("_ZN4shop3addITkSt8integraliEET_S1_QgtstS1_Li1E", "shop::add<…>"),
    ("_ZN4shop2rqIiQrQT__XplfL0p_Li1EEEEiS1_", "shop::rq<…>"),
    ("_ZN4shop3BoxIiE3getIiQ5SmallITL0__EEET_S4_", "shop::Box<…>::get<…>"),
    (
        "_ZNKSt8__detail10_Synth3wayclIPiS2_EEDaRKT_RKT0_QrqXltfp_fp0_RNS_18__boolean_testableEE",
        "std::__detail::_Synth3way::operator()<…>",
    ),
    ("_ZN4shopW4shopW4cart1C1fEv", "shop::C::f"),
];
const OCAML: [(&str, &str); 8] = [
    ("camlStdlib__List__map_482", "Stdlib.List.map"),
    ("camlShop.add_item_12", "Shop.add_item"),
    ("camlShop$add_item_12", "Shop.add_item"),
    ("camlShop__fun_301", "Shop.fun_301"),
    ("camlShop__entry", "Shop.entry"),
    ("camlStdlib__Bytes__$2b$2b_127", "Stdlib.Bytes.++"),
    ("caml_alloc_small", "caml_alloc_small"),
    ("camlZip_open_2", "camlZip_open_2"),
];
const D: [(&str, &str); 7] = [
    ("_Dmain", "D main"),
    ("_D4shop4Cart3addMFNbiZv", "shop.Cart.add"),
    ("_D4shop4Cart6__ctorMFZCQvQs", "shop.Cart.this"),
    ("_D4shop__T3sumTiVAyaa2_6869ZQsFiZi.part.0", "shop.sum!(…).part.0"),
    ("_D4shop5outerFSQn4CartZ5innerMFZv", "shop.outer.inner"),
    ("_DTi16_D4shop4Cart3addMFNbiZv", "thunk to shop.Cart.add"),
    ("_DYNAMIC", "_DYNAMIC"),
];

#[test]
fn symbols_of_cpp20_ocaml_and_d_read_as_in_the_source() {
    for (symbol, name) in [&CPP20[..], &OCAML, &D].concat() {
        assert_eq!(function(symbol, String::new()).name, name);
    }
}

#[test]
fn endless_nesting_stays_mangled() {
    for (start, level) in
        [("_Z1fITk1C", "F"), ("_Z1fITk1CX", "ng"), ("_D1f", "HF"), ("_D1f", "FS1a"), ("_D1f", "__T1aS")]
    {
        let symbol = format!("{start}{}", level.repeat(20_000));
        assert!(demangle(&symbol).starts_with(start));
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_damaged_symbol_gives_a_name(
        (symbol, _) in prop::sample::select([&CPP20[..], &OCAML, &D].concat()),
        damage in damage(),
        (at, letters) in (2..6usize, "[A-Za-z0-9_]{0,3}"),
    ) {
        let symbol = format!("{}{letters}{}", &symbol[..at], &symbol[at..]);
        let damaged = damage.apply(symbol.as_bytes(), 2..symbol.len());
        for text in [symbol.as_str(), &String::from_utf8_lossy(&damaged)] {
            prop_assert!(demangle(text).len() < 2 * MAX_NAME_BYTES);
        }
    }
}
