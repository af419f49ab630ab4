//! Finds the paths that one file of Rust names, outside its tests.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

pub type Path = Vec<String>;

#[derive(Default)]
pub struct Scan {
    /// The modules that it declares, which have files of their own.
    pub children: Vec<String>,
    /// Each name that a `use` brings in, with its path.
    pub imported: Vec<(String, Path)>,
    /// The paths in its code, and those of its private `use`s. A name that it only re-exports is not among them.
    pub used: Vec<Path>,
}

impl Scan {
    pub fn of(source: &str) -> Self {
        let mut scan = Self::default();
        scan.add_code(source.parse().expect("the source is Rust"));
        scan
    }

    fn add_code(&mut self, code: TokenStream) {
        let tokens: Vec<_> = code.into_iter().collect();
        let (mut rest, mut follows_pub) = (&tokens[..], false);
        while let Some(first) = rest.first() {
            let is_public = std::mem::replace(&mut follows_pub, is(first, "pub"));
            rest = match rest {
                [hash, attribute, after @ ..] if is(hash, "#") && is_for_tests(attribute) => {
                    let ends_item = |token| is(token, ";") || inside(token, Delimiter::Brace).is_some();
                    &after[after.iter().position(ends_item).map_or(after.len(), |end| end + 1)..]
                }
                // As in `pub(in crate::formats)`, which imports nothing.
                [_, scope, after @ ..] if follows_pub && inside(scope, Delimiter::Parenthesis).is_some() => {
                    after
                }
                [word, name, end, after @ ..] if is(word, "mod") && is(end, ";") => {
                    self.children.push(name.to_string());
                    after
                }
                [word, after @ ..] if is(word, "use") && !after.first().is_some_and(|next| is(next, "<")) => {
                    let (tree, after) = after.split_at(after.iter().position(|it| is(it, ";")).unwrap_or(0));
                    self.add_use(&[], tree, is_public);
                    after
                }
                [TokenTree::Ident(_), ..] => {
                    let (path, after) = split_path(rest);
                    self.used.push(path);
                    after
                }
                [TokenTree::Group(group), after @ ..] => {
                    self.add_code(group.stream());
                    after
                }
                _ => &rest[1..],
            };
        }
    }

    fn add_use(&mut self, prefix: &[String], tree: &[TokenTree], is_public: bool) {
        let (own, rest) = split_path(tree);
        let mut path = [prefix, &own].concat();
        if let Some(list) = rest.last().and_then(|last| inside(last, Delimiter::Brace)) {
            for branch in list.split(|token| is(token, ",")).filter(|branch| !branch.is_empty()) {
                self.add_use(&path, branch, is_public);
            }
            return;
        }
        path.pop_if(|last| last == "self");
        if rest.last().is_some_and(|last| is(last, "*")) {
            path.push("*".into());
        }
        // What is left is `as NAME`, if anything.
        let name = rest.last().map(TokenTree::to_string).or(path.last().cloned()).unwrap_or_default();
        if !is_public {
            self.used.push(path.clone());
        }
        self.imported.push((name, path));
    }
}

/// The names that `::` joins at the start, and the tokens after them.
fn split_path(mut tokens: &[TokenTree]) -> (Path, &[TokenTree]) {
    let mut path = Path::new();
    while let [TokenTree::Ident(name), after @ ..] = tokens {
        path.push(name.to_string());
        match after {
            [one, two, more @ ..] if is(one, ":") && is(two, ":") => tokens = more,
            _ => return (path, after),
        }
    }
    (path, tokens)
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

fn inside(token: &TokenTree, delimiter: Delimiter) -> Option<Vec<TokenTree>> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => {
            Some(group.stream().into_iter().collect())
        }
        _ => None,
    }
}

fn is_for_tests(attribute: &TokenTree) -> bool {
    let text = attribute.to_string().replace(' ', "");
    text == "[cfg(test)]" || text.starts_with("[cfg(all(test,")
}
