//! One method up close: its callers, its callees and its lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use serde::Serialize;

use super::batches::each_batch;
use super::lines::{Line, lines};
use super::methods::{Mass, Method, Methods};
use super::rankings::Rankings;
use super::report::IN_MEMORY;
use super::sites::{Group, sums};
use crate::model::{EventId, Id, Nanos, Profile, Sample};
use crate::options::{NameStyle, View};
use crate::transform::{Glob, NameId, NodeId, Selected};

/// A method with its neighbours. Shares are of the whole event.
#[derive(Clone, Debug, Serialize)]
pub struct Focus {
    /// The method.
    #[serde(flatten)]
    pub method: Method,
    /// Who called its outermost frame. They add up to its total, less the stacks that begin with it.
    pub callers: Vec<Group>,
    /// What its innermost frame called. With its self, they add up to its total.
    pub callees: Vec<Group>,
    /// Its lines, in order.
    pub lines: Vec<Line>,
}

impl Focus {
    /// The heaviest `limit` methods that a name or pattern means, and how many it means in all.
    ///
    /// The package, or package and class, may be left out, unless a method has exactly that name.
    pub fn find(
        profile: &Profile,
        event: EventId,
        view: &View,
        pattern: &str,
        limit: usize,
    ) -> (Vec<Focus>, usize) {
        Focus::in_window(&Selected::whole(profile), event, view, pattern, limit).expect(IN_MEMORY)
    }

    /// The same for a window of any length.
    pub fn in_window(
        window: &Selected,
        event: EventId,
        view: &View,
        pattern: &str,
        limit: usize,
    ) -> io::Result<(Vec<Focus>, usize)> {
        let view = &View { names: NameStyle { lines: false, annotate: false, ..view.names }, ..view.clone() };
        let rankings = Rankings::of(window, event, view)?;
        let mut found = heaviest(&rankings, &[pattern.to_owned()], limit)?;
        if found.1 == 0 {
            let starts = ["", "*.", "*$", "*::", "*`"];
            let spellings =
                starts.map(|start| ["", "(*", "_[k]"].map(|end| format!("{start}{pattern}{end}")));
            found = heaviest(&rankings, spellings.as_flattened(), limit)?;
        }
        let (methods, matches) = found;
        if methods.is_empty() {
            return Ok((Vec::new(), matches));
        }
        let (mut neighbours, mut whole) = (vec![Neighbours::default(); methods.len()], Mass::default());
        each_batch(window, event, view, view.names, |batch| {
            whole += batch.whole;
            for (method, neighbours) in methods.iter().zip(&mut neighbours) {
                batch
                    .tree
                    .names
                    .find(&method.name)
                    .into_iter()
                    .for_each(|name| batch.add_neighbours(name, neighbours));
            }
            Ok(())
        })?;
        let mut lines =
            lines(window, event, view, |name| methods.iter().any(|it| it.name == name), usize::MAX)?;
        lines.sort_by_key(|line| line.line);
        let focus = |(method, neighbours): (Method, Neighbours)| {
            let [callers, callees] = neighbours.map(|sums| groups(sums, whole));
            let lines = lines.iter().filter(|line| line.method == method.name).cloned().collect();
            Focus { method, callers, callees, lines }
        };
        Ok((methods.into_iter().zip(neighbours).map(focus).collect(), matches))
    }
}

/// A method's callers and its callees, by name.
type Neighbours = [BTreeMap<String, Mass>; 2];

/// The heaviest `limit` methods that match any pattern, and how many match.
fn heaviest(rankings: &Rankings, patterns: &[String], limit: usize) -> io::Result<(Vec<Method>, usize)> {
    let globs: Vec<Glob> = patterns.iter().map(|pattern| Glob::new(pattern)).collect();
    let (mut methods, mut matches) = (Vec::new(), 0);
    for row in rankings.names() {
        let (method, _) = row?;
        if globs.iter().any(|glob| glob.matches(&method.name)) {
            matches += 1;
            methods.push(method);
            methods.sort_by_key(|method| Reverse(method.total.weight));
            methods.truncate(limit);
        }
    }
    Ok((methods, matches))
}

fn groups(sums: BTreeMap<String, Mass>, whole: Mass) -> Vec<Group> {
    let group = |(name, mass): (String, Mass)| Group { name, share: mass.share_of(whole), age_ns: None };
    let mut groups: Vec<Group> = sums.into_iter().map(group).collect();
    groups.sort_by_key(|group| Reverse(group.share.weight));
    groups
}

impl Methods<'_> {
    fn add_neighbours(&self, focus: NameId, [by_caller, by_callee]: &mut Neighbours) {
        let mut callers = vec![None; self.tree.nodes.id_limit()];
        let mut callees = callers.clone();
        for (node, caller, name) in self.tree.nodes.nodes() {
            let caller_name = self.name_of(caller);
            let is_entry = name == focus && self.outermost[node.index()];
            callers[node.index()] = if is_entry { caller_name } else { callers[caller.index()] };
            callees[node.index()] = match (name == focus, caller_name == Some(focus)) {
                (true, _) => None,
                (_, true) => Some(name),
                _ => callees[caller.index()],
            };
        }
        let add = |all: &mut BTreeMap<String, Mass>, neighbour: &dyn Fn(_) -> Option<NameId>| {
            let keyed = self
                .samples
                .iter()
                .filter_map(|&(node, sample): &(_, &Sample)| Some((neighbour(node)?, sample)));
            for (name, sum) in sums(self.profile, keyed, Nanos(0)) {
                *all.entry(self.tree.names[name].clone()).or_default() += sum.mass;
            }
        };
        add(by_caller, &|node: NodeId| callers[node.index()]);
        add(by_callee, &|node| callees[self.code_node(node).index()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::profile_of;

    #[test]
    fn callers_and_callees_add_up_despite_recursion() {
        let profile = profile_of(&[
            ("p/M.main:1;p/T.walk:5;p/T.walk:5;p/T.walk:7;p/T.visit:20", 6),
            ("p/M.other:2;p/T.walk:6", 3),
            ("p/M.main:1;p/T.sidewalk:9", 1),
        ]);
        let (found, matches) = Focus::find(&profile, EventId(0), &View::default(), "walk", 5);
        let figures = |groups: &[Group]| -> Vec<_> {
            groups.iter().map(|group| format!("{} {}", group.name, group.share.samples)).collect()
        };
        assert_eq!((matches, found[0].method.own.samples, found[0].method.total.samples), (1, 3, 9));
        assert_eq!(figures(&found[0].callers), ["p.M.main 6", "p.M.other 3"]);
        assert_eq!(figures(&found[0].callees), ["p.T.visit 6"]);
        let lines: Vec<_> =
            found[0].lines.iter().map(|at| (at.line, at.own.samples, at.total.samples)).collect();
        assert_eq!(lines, [(5, 0, 6), (6, 3, 3), (7, 0, 6)]);
        assert_eq!(found[0].lines[0].file, "p/T.java");
    }
}
