//! The part of a symbol that a demangler has yet to read.

/// Real symbols nest a few dozen deep.
const MAX_DEPTH: usize = 128;
/// A grammar that needs backtracking could otherwise take exponential time.
const MAX_STEPS: usize = 1 << 16;

pub struct Input<'a> {
    pub rest: &'a str,
    depth: usize,
    steps: usize,
}

impl<'a> Input<'a> {
    pub fn new(rest: &'a str) -> Self {
        Self { rest, depth: 0, steps: 0 }
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn is_at_digit(&self) -> bool {
        self.peek().is_some_and(|first| first.is_ascii_digit())
    }

    pub fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(bytes)?;
        self.rest = rest;
        Some(taken)
    }

    pub fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|it| !test(it)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Skips the prefix if it is there, and returns whether it was.
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    pub fn eat_any(&mut self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.eat(prefix))
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(|it| it.is_ascii_digit())
    }

    pub fn number(&mut self) -> Option<usize> {
        self.digits().parse().ok()
    }

    /// A length, and that many bytes.
    pub fn identifier(&mut self) -> Option<&'a str> {
        let length = self.number()?;
        self.take(length)
    }

    /// Every cycle of a grammar must pass through here, which bounds the stack and the time.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == MAX_DEPTH || self.steps == MAX_STEPS {
            return None;
        }
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Reads items up to `end`, and skips that too.
    pub fn until(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        while !self.eat(end) {
            self.nested(&item)?;
        }
        Some(())
    }
}
