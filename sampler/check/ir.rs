//! Reads as much of LLVM's textual IR as tells what refers to what, and where the loops are.

use std::collections::{BTreeMap, BTreeSet};

/// A function or a static, by its crate's position and its symbol.
pub type Key<'a> = (usize, &'a str);

/// A function or a static that a crate defines or imports.
#[derive(Default)]
pub struct Item<'a> {
    /// The Rust path, if the symbol is a mangled one.
    pub path: Option<&'a str>,
    pub is_function: bool,
    pub is_import: bool,
    pub never_returns: bool,
    /// The instructions or the initial value.
    pub lines: Vec<&'a str>,
}

/// The items of several crates.
pub struct Program<'a> {
    pub items: BTreeMap<Key<'a>, Item<'a>>,
    crates: usize,
}

/// The name at the start of the text, which may be in quotes.
fn name(text: &str) -> &str {
    let end = match text.strip_prefix('"') {
        Some(quoted) => quoted.find('"').map(|end| end + 2),
        None => text.find(|letter: char| !letter.is_alphanumeric() && !"-$._".contains(letter)),
    };
    &text[..end.unwrap_or(text.len())]
}

/// Each name that follows `prefix` in the line.
fn names_after<'a>(prefix: &'static str, line: &'a str) -> impl Iterator<Item = &'a str> {
    line.split(prefix).skip(1).map(name)
}

impl<'a> Program<'a> {
    pub fn parse(crates: &'a [String]) -> Program<'a> {
        let mut items = BTreeMap::new();
        for (index, text) in crates.iter().enumerate() {
            let (mut lines, mut item) = (text.lines(), Item::default());
            while let Some(line) = lines.next() {
                // Before a function, rustc puts its path in a comment, and LLVM its attributes.
                if let Some(attributes) = line.strip_prefix("; Function Attrs:") {
                    item.never_returns = attributes.contains("noreturn");
                    continue;
                } else if let Some(path) = line.strip_prefix("; ") {
                    item.path = Some(path);
                    continue;
                }
                let mut item = std::mem::take(&mut item);
                if line.starts_with("define ") {
                    item.is_function = true;
                    item.lines = lines.by_ref().take_while(|&line| line != "}").collect();
                } else if line.starts_with("declare ")
                    || line.starts_with('@') && line.contains(" = external ")
                {
                    item.is_import = true;
                } else if line.starts_with('@') {
                    item.lines.push(line);
                } else {
                    continue;
                }
                items.extend(names_after("@", line).next().map(|symbol| ((index, symbol), item)));
            }
        }
        Program { items, crates: crates.len() }
    }

    /// What an item refers to. An import that another crate defines is that crate's item.
    pub fn references(&self, key: Key<'a>) -> BTreeSet<Key<'a>> {
        let resolve = |symbol| {
            let is_defined = |key: &Key| self.items.get(key).is_some_and(|item| !item.is_import);
            let own = (key.0, symbol);
            let is_import = self.items.get(&own)?.is_import;
            let elsewhere =
                (0..self.crates).map(|other| (other, symbol)).find(|key| is_import && is_defined(key));
            Some(elsewhere.unwrap_or(own))
        };
        self.items[&key].lines.iter().flat_map(|line| names_after("@", line)).filter_map(resolve).collect()
    }
}

impl Item<'_> {
    /// Whether a loop can read the same atomic or volatile variable again: one that does not work out its address anew.
    pub fn polls(&self) -> bool {
        const READS: [&str; 4] = ["= load atomic ", "= load volatile ", "= cmpxchg ", "= atomicrmw "];
        let (mut block, mut reads) = ("", Vec::new());
        let (mut successors, mut block_of) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for &line in &self.lines {
            if !line.is_empty() && !line.starts_with([' ', ';']) {
                block = name(line);
            }
            successors.entry(block).or_default().extend(names_after("label %", line));
            block_of.extend(line.strip_prefix("  %").map(|value| (name(value), block)));
            if READS.iter().any(|read| line.contains(read)) {
                let address = line.split_once(" ptr ").and_then(|(_, operand)| operand.strip_prefix('%'));
                reads.push((block, address.map(name)));
            }
        }
        reads.into_iter().any(|(block, address)| {
            let mut seen = BTreeSet::from_iter(address.and_then(|address| block_of.get(address).copied()));
            let mut pending = if seen.contains(block) { Vec::new() } else { successors[block].clone() };
            while let Some(next) = pending.pop() {
                if next == block {
                    return true;
                } else if seen.insert(next) {
                    pending.extend(&successors[next]);
                }
            }
            false
        })
    }
}
