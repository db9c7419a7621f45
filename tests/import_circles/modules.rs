//! Reads a crate's modules from its source: what each defines and imports, and the paths that it mentions.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, Meta, UseTree};

/// The segments of a path. A module's own path starts with the name of its crate.
pub type Segments = Vec<String>;

#[derive(Default)]
pub struct Module {
    pub items: BTreeSet<String>,
    /// What `use` brings in, by its name here.
    pub imports: BTreeMap<String, Segments>,
    /// The paths before `::*`.
    pub globs: Vec<Segments>,
    /// Every path in the module's code, those of `use` included.
    pub paths: BTreeSet<Segments>,
}

pub struct Crate(pub BTreeMap<Segments, Module>);

impl Crate {
    pub fn read(name: &str, root: &Path) -> Crate {
        let mut modules = Crate(BTreeMap::new());
        modules.add(vec![name.to_owned()], root.parent().unwrap(), &parse(root));
        modules
    }

    fn add(&mut self, path: Segments, folder: &Path, items: &[Item]) {
        let mut module = Module::default();
        for item in items.iter().filter(|item| !is_for_tests(attributes(item))) {
            let Item::Mod(child) = item else {
                module.items.extend(defined_name(item));
                module.visit_item(item);
                continue;
            };
            let name = child.ident.to_string();
            let (folder, path) = (folder.join(&name), [&path[..], &[name]].concat());
            match &child.content {
                Some((_, items)) => self.add(path, &folder, items),
                None => self.add(path, &folder, &parse(&file_of(&folder))),
            }
        }
        self.0.insert(path, module);
    }
}

fn file_of(folder: &Path) -> PathBuf {
    Some(folder.with_extension("rs")).filter(|file| file.exists()).unwrap_or(folder.join("mod.rs"))
}

fn parse(file: &Path) -> Vec<Item> {
    let source = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    syn::parse_file(&source).unwrap_or_else(|error| panic!("{file:?}: {error}")).items
}

fn attributes(item: &Item) -> &[Attribute] {
    match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Trait(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

/// `#[cfg(test)]`, or `#[cfg(all(test, ..))]`.
fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|attribute| match attribute.parse_args() {
        Ok(Meta::Path(path)) => path.is_ident("test"),
        Ok(Meta::List(list)) if list.path.is_ident("all") => {
            list.tokens.into_iter().any(|token| token.to_string() == "test")
        }
        _ => false,
    })
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree) {
        let joined = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let (name, rename) = match tree {
            UseTree::Path(path) => return self.import(&joined(&path.ident), &path.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.import(prefix, tree)),
            UseTree::Glob(_) => {
                self.paths.insert([prefix, &["self".to_owned()]].concat());
                return self.globs.push(prefix.to_vec());
            }
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let own_name = if name == "self" { prefix.last().cloned() } else { Some(name.to_string()) };
        self.imports.insert(rename.or(own_name).unwrap(), joined(name));
        self.paths.insert(joined(name));
    }

    /// A macro's arguments have no grammar, so any names joined by `::` count as a path.
    fn scan(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Segments::new(), 0);
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 || !matches!(token, TokenTree::Ident(_)) {
                self.paths.insert(std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => {}
            }
        }
        self.paths.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            _ if is_for_tests(attributes(item)) => {}
            Item::Use(item) => self.import(&[], &item.tree),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(function) if is_for_tests(&function.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.scan(tokens.clone());
    }
}
