//! Resolves each path to the sibling module that it leads into, and finds the circles among those.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::modules::{Crate, Segments};

/// How many imports a name is followed through. Glob imports may refer to each other without end.
const MAX_IMPORT_DEPTH: usize = 8;

/// Siblings that all depend on each other.
pub struct Circle {
    /// Such as `profile::{analysis, transform}`.
    pub title: String,
    /// The paths that make up the shortest circles among them, a line each.
    pub imports: String,
}

/// For each module and each sibling that it depends on, the paths by which it does.
type Graph = BTreeMap<Segments, BTreeMap<Segments, Vec<String>>>;
/// How many imports lead from one module to another.
type Distances<'a> = BTreeMap<&'a Segments, BTreeMap<&'a Segments, usize>>;

pub fn find(modules: &Crate) -> Vec<Circle> {
    let graph = dependencies(modules);
    let distances: Distances = graph.keys().map(|module| (module, distances_from(&graph, module))).collect();
    let circle_through = |module| -> Vec<&Segments> {
        let leads_back = |other: &&Segments| distances.get(other).is_some_and(|to| to.contains_key(module));
        distances[module].keys().copied().filter(leads_back).collect()
    };
    let circles: BTreeSet<_> = graph.keys().map(circle_through).filter(|circle| !circle.is_empty()).collect();
    circles.iter().map(|members| describe(&graph, &distances, members)).collect()
}

fn describe(graph: &Graph, distances: &Distances, members: &[&Segments]) -> Circle {
    let name = |module: &Segments| module.last().unwrap().clone();
    let shortest = members.iter().map(|module| distances[module][module]).min().unwrap();
    let mut imports = String::new();
    for &from in members {
        let closes = |to: &Segments| members.contains(&to) && distances[to][from] + 1 == shortest;
        for (to, paths) in graph[from].iter().filter(|(to, _)| closes(to)) {
            imports.extend(paths.iter().map(|path| format!("    {} -> {}: {path}\n", name(from), name(to))));
        }
    }
    let parent = members[0].split_last().unwrap().1.join("::");
    let names: Vec<_> = members.iter().copied().map(name).collect();
    Circle { title: format!("{parent}::{{{}}}", names.join(", ")), imports }
}

/// A breadth-first search. The start is in the result only if a circle leads back to it.
fn distances_from<'a>(graph: &'a Graph, start: &'a Segments) -> BTreeMap<&'a Segments, usize> {
    let (mut distances, mut pending) = (BTreeMap::new(), VecDeque::from([(start, 0)]));
    while let Some((module, distance)) = pending.pop_front() {
        for next in graph.get(module).into_iter().flat_map(BTreeMap::keys) {
            distances.entry(next).or_insert_with(|| {
                pending.push_back((next, distance + 1));
                distance + 1
            });
        }
    }
    distances
}

fn dependencies(modules: &Crate) -> Graph {
    let mut graph = Graph::new();
    for (user, module) in &modules.0 {
        // A path that starts with an imported name leads no further than its `use` does, as a rule.
        let is_worth_showing = |path: &Segments| !module.imports.contains_key(&path[0]);
        for path in module.paths.iter().filter(|path| !path.is_empty()) {
            let Some(used) = (Resolver { modules, user }).resolve(user, path, 0) else { continue };
            let shared = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
            if let (Some(from), Some(to)) = (user.get(..=shared), used.get(..=shared)) {
                let paths = graph.entry(from.to_vec()).or_default().entry(to.to_vec()).or_default();
                if is_worth_showing(path) {
                    paths.push(format!("{} uses {}", user.join("::"), path.join("::")));
                }
            }
        }
    }
    graph
}

struct Resolver<'a> {
    modules: &'a Crate,
    /// The module whose dependencies are wanted.
    user: &'a Segments,
}

impl Resolver<'_> {
    /// The module that a path written in `scope` leads into; none for another crate or a local name.
    ///
    /// It stops at the first module that does not contain the user: what that re-exports is its own dependency.
    fn resolve(&self, scope: &Segments, path: &[String], depth: usize) -> Option<Segments> {
        let mut module = scope.clone();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => module.truncate(1),
                "super" => drop(module.pop()),
                "self" => {}
                _ if index > 0 && !self.user.starts_with(&module) => break,
                // A lone name is a variable, never a module.
                _ => return self.look_up(&module, &path[index..], path.len() > 1, depth),
            }
        }
        Some(module)
    }

    fn look_up(
        &self,
        scope: &Segments,
        path: &[String],
        may_be_module: bool,
        depth: usize,
    ) -> Option<Segments> {
        let (module, (name, rest)) = (self.modules.0.get(scope)?, path.split_first()?);
        let child = [scope, &path[..1]].concat();
        let is_item = rest.is_empty() && module.items.contains(name);
        if may_be_module && !is_item && self.modules.0.contains_key(&child) {
            let goes_on = !rest.is_empty() && self.user.starts_with(&child);
            return if goes_on {
                self.resolve(&child, &[&["self".into()], rest].concat(), depth)
            } else {
                Some(child)
            };
        }
        if module.items.contains(name) {
            return Some(scope.clone());
        }
        if depth == MAX_IMPORT_DEPTH {
            return None;
        }
        if let Some(import) = module.imports.get(name) {
            return self.resolve(scope, &[import, rest].concat(), depth + 1);
        }
        module.globs.iter().find_map(|glob| {
            let source = self.resolve(scope, &[glob, &["self".into()][..]].concat(), depth + 1)?;
            self.look_up(&source, path, may_be_module, depth + 1)
        })
    }
}
