//! The outline of a C++ name, such as `shop::Box<…>::get<…>`, for symbols that cpp_demangle refuses. It does not know
//! C++20's constraints and modules.
//!
//! Each function reads one production of the Itanium ABI's grammar. Types and expressions are only skipped, so
//! substitutions need no table.

use cpp_demangle::{DemangleOptions, Symbol};

use super::input::Input;

const ABBREVIATIONS: [(&str, &str); 7] = [
    ("St", "std"),
    ("Sa", "std::allocator"),
    ("Sb", "std::basic_string"),
    ("Ss", "std::string"),
    ("Si", "std::istream"),
    ("So", "std::ostream"),
    ("Sd", "std::iostream"),
];
/// Stands for a part of a name that is only a reference to an earlier one.
const ELIDED: &str = "…";

/// The outline, and a compiler's suffix. `None` unless the whole symbol fits the grammar.
pub fn outline(symbol: &str) -> Option<String> {
    let mut input = Input::new(symbol.strip_prefix("_Z")?);
    let name = encoding(&mut input)?;
    (!input.rest.starts_with('E')).then(|| name + input.rest)
}

fn encoding(input: &mut Input) -> Option<String> {
    let name = name(input)?;
    while input.peek().is_some_and(|next| next != 'E' && next != '.') {
        or_requires_clause(input, type_)?;
    }
    Some(name)
}

fn or_requires_clause(input: &mut Input, item: fn(&mut Input) -> Option<()>) -> Option<()> {
    if input.eat("Q") { expression(input) } else { item(input) }
}

fn name(input: &mut Input) -> Option<String> {
    input.nested(|input| {
        if input.eat("Z") {
            return local_name(input);
        }
        let mut parts = Vec::new();
        if input.eat("N") {
            input.take_while(|qualifier| "HrVKRO".contains(qualifier));
            while !input.eat("E") {
                add_part(input, &mut parts)?;
                // It marks a variable whose initializer holds a lambda.
                input.eat("M");
            }
        } else {
            if input.eat("St") {
                parts.push("std".into());
            }
            add_part(input, &mut parts)?;
        }
        Some(parts.join("::"))
    })
}

fn local_name(input: &mut Input) -> Option<String> {
    let function = encoding(input)?;
    input.expect("E")?;
    if input.eat("d") {
        index(input)?;
    }
    let entity = name(input)?;
    // A discriminator tells entities of one name apart.
    if input.eat("__") {
        index(input)?;
    } else if input.rest.strip_prefix('_').is_some_and(|rest| Input::new(rest).is_at_digit()) {
        input.take(2)?;
    }
    Some(format!("{function}::{entity}"))
}

fn add_part(input: &mut Input, parts: &mut Vec<String>) -> Option<()> {
    let mut part = match ABBREVIATIONS.iter().find(|(code, _)| input.eat(code)) {
        Some((_, name)) => name.to_string(),
        // A parameter of an outer template has a level before its index.
        None if input.eat("TL") => index(input).and_then(|()| index(input)).map(|()| ELIDED.into())?,
        None if input.eat_any(&["S", "T"]) => index(input).map(|()| ELIDED.into())?,
        None if input.eat_any(&["Dt", "DT"]) => input.until("E", expression).map(|()| ELIDED.into())?,
        None => unqualified_name(input, parts.last())?,
    };
    while input.eat("B") {
        input.identifier()?;
    }
    if input.peek() == Some('I') {
        template_arguments(input)?;
        part += if part.ends_with('<') { " <…>" } else { "<…>" };
    }
    parts.push(part);
    Some(())
}

fn unqualified_name(input: &mut Input, scope: Option<&String>) -> Option<String> {
    // Its module, and the marks of a friend and of internal linkage.
    while input.eat_any(&["WP", "W"]) {
        input.identifier()?;
    }
    input.eat_any(&["F", "L"]);
    if input.is_at_digit() {
        let identifier = input.identifier()?;
        return Some(
            if identifier.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { identifier }.into(),
        );
    }
    let class = || scope?.split('<').next()?.rsplit("::").next();
    Some(match input.take(2)? {
        "C1" | "C2" | "C3" | "C4" | "C5" => class()?.into(),
        "CI" => input.take(1).and_then(|_| type_(input)).and(class())?.into(),
        "D0" | "D1" | "D2" | "D4" | "D5" => format!("~{}", class()?),
        "Ut" => format!("{{unnamed type#{}}}", ordinal(input)?),
        "Ul" => {
            input.until("E", |input| or_requires_clause(input, template_argument))?;
            format!("{{lambda#{}}}", ordinal(input)?)
        }
        "cv" => type_(input).map(|()| format!("operator {ELIDED}"))?,
        "li" => format!("operator\"\" {}", input.identifier()?),
        code if code.starts_with(char::is_lowercase) => Symbol::new(format!("_Z{code}v"))
            .ok()?
            .demangle_with_options(&DemangleOptions::new().no_params())
            .ok()?,
        _ => return None,
    })
}

/// Nothing stands for the first, and 0 for the second.
fn ordinal(input: &mut Input) -> Option<usize> {
    let ordinal = input.number().map_or(1, |number| number.saturating_add(2));
    input.expect("_").map(|()| ordinal)
}

/// That of a substitution or of a parameter, in base 36 or 10.
fn index(input: &mut Input) -> Option<()> {
    input.take_while(|digit| digit.is_ascii_digit() || digit.is_ascii_uppercase());
    input.expect("_")
}

/// They are optional.
fn template_arguments(input: &mut Input) -> Option<()> {
    if input.eat("I") {
        input.until("E", |input| or_requires_clause(input, template_argument))?;
    }
    Some(())
}

/// A parameter's declaration, which may come before its argument, counts as one too.
fn template_argument(input: &mut Input) -> Option<()> {
    if input.eat("X") {
        input.until("E", expression)
    } else if input.eat_any(&["J", "Tt"]) {
        input.until("E", |input| or_requires_clause(input, template_argument))
    } else if input.eat_any(&["Ty", "Tp"]) {
        Some(())
    } else if input.peek()? == 'L' {
        expression(input)
    } else {
        input.eat_any(&["Tk", "Tn"]);
        type_(input)
    }
}

fn type_(input: &mut Input) -> Option<()> {
    input.nested(|input| {
        // These come before another type: qualifiers, pointers, references, packs and `noexcept`.
        while input.eat_any(&[
            "r", "V", "K", "P", "R", "O", "C", "G", "Dp", "Do", "Dx", "Dk", "DK", "Ts", "Tu", "Te",
        ]) {}
        if input.eat("F") {
            input.eat("Y");
            while !input.eat_any(&["E", "RE", "OE"]) {
                type_(input)?;
            }
            Some(())
        } else if input.eat("DO") {
            input.until("E", expression).and_then(|()| type_(input))
        } else if input.eat_any(&["A", "Dv"]) {
            input.digits();
            input.until("_", expression).and_then(|()| type_(input))
        } else if input.eat("M") {
            type_(input).and_then(|()| type_(input))
        } else if input.eat_any(&["DF", "DB", "DU"]) {
            input.digits();
            input.take(1).map(drop)
        } else if input.eat_any(&["Da", "Dc", "Dd", "De", "Df", "Dh", "Di", "Dn", "Ds", "Du"]) {
            Some(())
        } else if input.eat("u") {
            simple_id(input)
        } else if input.peek()?.is_ascii_lowercase() {
            input.take(1).map(drop)
        } else {
            name(input).map(drop)
        }
    })
}

fn simple_id(input: &mut Input) -> Option<()> {
    input.identifier()?;
    template_arguments(input)
}

fn expression(input: &mut Input) -> Option<()> {
    input.nested(|input| match input.peek()? {
        '0'..='9' => simple_id(input),
        'T' => name(input).map(drop),
        'L' => literal(input),
        'u' => {
            input.take(1)?;
            input.identifier()?;
            input.until("E", template_argument)
        }
        _ => operation(input),
    })
}

fn literal(input: &mut Input) -> Option<()> {
    if input.eat_any(&["L_Z", "LZ"]) {
        encoding(input)?;
    } else {
        input.expect("L")?;
        type_(input)?;
        input.take_while(|digit| digit != 'E');
    }
    input.expect("E")
}

fn operation(input: &mut Input) -> Option<()> {
    let operands = match input.take(2)? {
        "fp" if input.eat("T") => 0,
        code @ ("fp" | "fL") if code == "fp" || input.is_at_digit() => {
            input.take_while(|it| it.is_ascii_digit() || "prVK".contains(it));
            return input.expect("_");
        }
        "fl" | "fr" => input.take(2).and(Some(1))?,
        "fL" | "fR" => input.take(2).and(Some(2))?,
        "cl" | "il" => return input.until("E", expression),
        "tl" => return type_(input).and_then(|()| input.until("E", expression)),
        "cv" => {
            type_(input)?;
            return if input.eat("_") { input.until("E", expression) } else { expression(input) };
        }
        "nw" | "na" => {
            input.until("_", expression)?;
            type_(input)?;
            input.eat("pi");
            return input.until("E", expression);
        }
        "dc" | "sc" | "cc" | "rc" => type_(input).and(Some(1))?,
        "st" | "at" | "ti" | "dn" => return type_(input),
        "sP" => return input.until("E", template_argument),
        "sr" if input.is_at_digit() => input.until("E", simple_id).and(Some(1))?,
        "sr" => type_(input).and(Some(1))?,
        "on" => return input.take(2).and_then(|_| template_arguments(input)),
        "rQ" => return input.until("_", type_).and_then(|()| input.until("E", requirement)),
        "rq" => return input.until("E", requirement),
        "pp" | "mm" => {
            input.eat("_");
            1
        }
        "tr" => 0,
        "ps" | "ng" | "ad" | "de" | "co" | "nt" | "aw" | "gs" | "dl" | "da" | "sz" | "az" | "te" | "nx"
        | "sZ" | "sp" | "tw" => 1,
        "qu" | "dX" => 3,
        binary if binary.starts_with(char::is_lowercase) => 2,
        _ => return None,
    };
    (0..operands).try_for_each(|_| expression(input))
}

fn requirement(input: &mut Input) -> Option<()> {
    match input.take(1)? {
        "X" | "Q" => expression(input),
        "T" | "R" => type_(input),
        // The expression before it must not throw.
        "N" => Some(()),
        _ => None,
    }
}
