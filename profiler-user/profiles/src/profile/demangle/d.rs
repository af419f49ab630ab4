//! D's symbols, by the section "Name Mangling" of its ABI. Parameters are left out, and a template's arguments
//! become `!(…)`.

use super::input::Input;

const CALLING_CONVENTIONS: [&str; 5] = ["F", "U", "W", "R", "Y"];
const ATTRIBUTES: [&str; 10] = ["Na", "Nb", "Nc", "Nd", "Ne", "Nf", "Ni", "Nj", "Nl", "Nm"];
const MODIFIERS: [&str; 4] = ["x", "y", "O", "Ng"];
const STORAGE_CLASSES: [&str; 6] = ["M", "Nk", "I", "J", "K", "L"];

pub fn name(symbol: &str) -> Option<String> {
    if symbol == "_Dmain" {
        return Some("D main".into());
    }
    // GDC's thunk adjusts `this` by so many bytes, and jumps to a method.
    let thunked = symbol.strip_prefix("_DTi").map(|rest| rest.trim_start_matches(char::is_numeric));
    let symbol = thunked.unwrap_or(symbol);
    let mut input = Input::new(symbol);
    let parts = Grammar { symbol }.mangled_name(&mut input)?;
    if !input.rest.is_empty() && !input.rest.starts_with('.') {
        return None;
    }
    let mut name = String::new();
    let mut template = None;
    for Part { identifier, is_template } in parts {
        // A function template holds a function of its own name.
        if template.take() == Some(identifier) && !is_template {
            continue;
        }
        name += if name.is_empty() { "" } else { "." };
        name += match identifier {
            "__ctor" => "this",
            "__dtor" => "~this",
            other => other,
        };
        if is_template {
            name += "!(…)";
            template = Some(identifier);
        }
    }
    Some(format!("{}{name}{}", if thunked.is_some() { "thunk to " } else { "" }, input.rest))
}

struct Part<'a> {
    identifier: &'a str,
    is_template: bool,
}

/// Each method reads one production.
struct Grammar<'a> {
    /// Back references point into it.
    symbol: &'a str,
}

impl<'a> Grammar<'a> {
    fn mangled_name(&self, input: &mut Input<'a>) -> Option<Vec<Part<'a>>> {
        input.expect("_D")?;
        let parts = self.qualified_name(input)?;
        if !input.eat("Z") {
            input.eat("M");
            self.type_(input)?;
        }
        Some(parts)
    }

    fn qualified_name(&self, input: &mut Input<'a>) -> Option<Vec<Part<'a>>> {
        let mut parts = Vec::new();
        loop {
            // An anonymous scope has no name.
            while input.eat("0") {}
            parts.push(input.nested(|input| self.part(input))?);
            // A function's signature belongs to the name only if more of the name follows.
            let before = input.rest;
            input.eat("M");
            while input.eat_any(&MODIFIERS) {}
            if self.signature(input).is_none() || !self.is_at_part(input) {
                input.rest = before;
            }
            if !self.is_at_part(input) {
                return Some(parts);
            }
        }
    }

    fn is_at_part(&self, input: &Input<'a>) -> bool {
        let target = self.back_reference(&mut Input::new(input.rest));
        target.as_ref().unwrap_or(input).is_at_digit() || input.rest.starts_with("__")
    }

    fn part(&self, input: &mut Input<'a>) -> Option<Part<'a>> {
        let is_template = input.eat_any(&["__T", "__U"]);
        let identifier = match input.peek()? {
            'Q' => self.back_reference(input)?.identifier()?,
            _ => input.identifier()?,
        };
        if is_template {
            input.until("Z", |input| self.template_argument(input))?;
        }
        Some(Part { identifier, is_template })
    }

    /// What the reference points to. Its distance is in base 26, with the last digit in lower case.
    fn back_reference(&self, input: &mut Input<'a>) -> Option<Input<'a>> {
        let position = self.symbol.len() - input.rest.len();
        input.expect("Q")?;
        let leading = input.take_while(|digit| digit.is_ascii_uppercase());
        let last = input.take(1)?.bytes().find(u8::is_ascii_lowercase)?;
        let mut distance = 0usize;
        for digit in leading.bytes().chain([last.to_ascii_uppercase()]) {
            distance = distance.checked_mul(26)?.checked_add((digit - b'A').into())?;
        }
        self.symbol.get(position.checked_sub(distance)?..).map(Input::new)
    }

    fn template_argument(&self, input: &mut Input<'a>) -> Option<()> {
        input.eat("H");
        match input.take(1)? {
            "T" => self.type_(input),
            "V" => {
                let type_ = self.back_reference(&mut Input::new(input.rest));
                let is_map = type_.as_ref().unwrap_or(input).peek() == Some('H');
                self.type_(input)?;
                self.value(input, is_map)
            }
            "S" if input.rest.starts_with("_D") => self.mangled_name(input).map(drop),
            "S" => self.qualified_name(input).map(drop),
            "X" => input.identifier().map(drop),
            _ => None,
        }
    }

    fn value(&self, input: &mut Input<'a>, is_map: bool) -> Option<()> {
        match input.take(1)? {
            "n" => {}
            "i" | "N" => _ = input.digits(),
            "e" => real(input)?,
            "c" => {
                real(input)?;
                input.expect("c")?;
                real(input)?;
            }
            "a" | "w" | "d" => {
                let bytes = input.number()?;
                input.expect("_")?;
                input.take(bytes.checked_mul(2)?)?;
            }
            "A" | "S" => {
                for _ in 0..input.number()?.checked_mul(if is_map { 2 } else { 1 })? {
                    input.nested(|input| self.value(input, false))?;
                }
            }
            "f" => _ = self.mangled_name(input)?,
            _ => return None,
        }
        Some(())
    }

    /// A function's type up to its return type.
    fn signature(&self, input: &mut Input<'a>) -> Option<()> {
        input.eat_any(&CALLING_CONVENTIONS).then_some(())?;
        while input.eat_any(&ATTRIBUTES) {}
        while !input.eat_any(&["X", "Y", "Z"]) {
            while input.eat_any(&STORAGE_CLASSES) {}
            self.type_(input)?;
        }
        Some(())
    }

    fn type_(&self, input: &mut Input<'a>) -> Option<()> {
        input.nested(|input| {
            // These come before another type: arrays, pointers, delegates and vectors.
            while input.eat_any(&MODIFIERS) || input.eat_any(&["A", "P", "D", "Nh"]) {}
            if CALLING_CONVENTIONS.iter().any(|convention| input.rest.starts_with(convention)) {
                self.signature(input)?;
                return self.type_(input);
            }
            if input.peek()? == 'Q' {
                return self.back_reference(input).map(drop);
            }
            match input.take(1)? {
                "G" => input.number().and_then(|_| self.type_(input)),
                "H" => self.type_(input).and_then(|()| self.type_(input)),
                "B" => (0..input.number()?).try_for_each(|_| self.type_(input)),
                "C" | "S" | "E" | "T" => self.qualified_name(input).map(drop),
                "N" | "z" => input.take(1).map(drop),
                basic => basic.starts_with(char::is_lowercase).then_some(()),
            }
        })
    }
}

fn real(input: &mut Input) -> Option<()> {
    if !input.eat_any(&["NAN", "INF", "NINF"]) {
        input.eat("N");
        input.take_while(|digit| digit.is_ascii_hexdigit());
        input.expect("P")?;
        input.eat("N");
        input.number()?;
    }
    Some(())
}
