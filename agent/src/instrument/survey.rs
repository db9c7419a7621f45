//! Finds the loaded classes that a plan is for, and refuses a pattern that is surely wrong.
//!
//! Retransforming a class discards its compiled code even if nothing changes, so the search leaves out all that it can.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use jprof_bytecode::AccessFlags;
use jprof_profile::analysis::figure::count;
use jprof_profile::options::{ClassMatch, MethodName};

use super::exclusions;
use super::hook::{Classes, Hook, HookTable};
use super::near_names::{self, dotted};
use super::notes::why_unmatched;
use super::plan::Plan;
use super::probes::MAX_METHODS;
use super::rule::{Member, Rule, Scope, ShortNames, is_in_jdk};
use super::transform::Tools;
use crate::jvm::classes::DeclaredMethod;
use crate::jvm::{Class, Global, Jni};

/// All Java code runs through `java.*` all the time, so probes in most of it would bring the application to a crawl.
const MAX_CORE_METHODS: usize = 5_000;
const CORE: &[u8] = b"java/";
const UNLINKABLE: &str = "its class cannot be linked, or has failed to initialise";

/// A loaded class.
pub struct Loaded {
    /// The class.
    pub class: Global<Class<'static>>,
    /// Its internal name.
    pub name: Vec<u8>,
    /// `None` if it cannot be retransformed.
    methods: OnceCell<Option<Vec<DeclaredMethod>>>,
}

/// One search among the loaded classes.
pub struct Survey<'a> {
    tools: &'a Tools,
    jni: Jni,
    plan: &'a Plan,
    /// All but arrays and the agent's own.
    pub all: Vec<Loaded>,
}

/// Positions in [`Survey::all`].
type Found = Vec<usize>;

impl<'a> Survey<'a> {
    /// Lists the classes. Their references are global, because `-Xcheck:jni` would count local ones against every native
    /// method that runs meanwhile on this thread.
    pub fn new(tools: &'a Tools, jni: Jni, plan: &'a Plan) -> Result<Survey<'a>, String> {
        let keep = |class: &Class| {
            let name = Some(tools.jvmti.class_name_bytes(class))
                .filter(|name| !name.is_empty() && !exclusions::is_own(name))?;
            Some(Loaded { class: Global::new(jni, class)?, name, methods: OnceCell::new() })
        };
        let all = tools.jvmti.with_loaded_classes(jni, |classes| classes.iter().filter_map(keep).collect());
        Ok(Survey { tools, jni, plan, all: all.ok_or("the JVM does not list its classes")? })
    }

    /// Whether a class can be retransformed. This links it, as retransformation would, so that it cannot spoil a batch.
    pub fn is_ready(&self, loaded: &Loaded) -> bool {
        !exclusions::is_hidden(&loaded.name)
            && self.tools.jvmti.is_modifiable(&loaded.class)
            && self.tools.linker.link(self.jni, &loaded.class)
    }

    /// Settles what each name without a package means, and refuses a pattern that takes too much or names a missing method.
    pub fn check(&self) -> Result<(), String> {
        for (index, rule) in self.plan.rules.iter().enumerate() {
            if let Some(pattern) = rule.name_in_one_class() {
                self.settle_class(index, rule, pattern)?;
            }
        }
        self.check_size()
    }

    /// Refuses patterns that take too many methods. Before [`Self::for_rules`], it sees only the classes taken whole.
    pub fn check_size(&self) -> Result<(), String> {
        let count_methods = self.tools.jvm.method_counter(self.jni);
        let (mut total, mut in_core) = (0, 0);
        for loaded in self.all.iter().filter(|loaded| !exclusions::is_hidden(&loaded.name)) {
            let is_taken = |method: &&Member| {
                self.plan
                    .rules
                    .iter()
                    .any(|rule| rule.scope(&loaded.name).is_some_and(|scope| rule.takes(scope, **method)))
            };
            let methods = match self.plan.rules.iter().any(|rule| takes_all(rule, &loaded.name)) {
                true => count_methods(&loaded.class),
                false => loaded
                    .methods
                    .get()
                    .and_then(|_| self.methods(loaded))
                    .map_or(0, |all| all.iter().filter(is_taken).count()),
            };
            total += methods;
            in_core += if loaded.name.starts_with(CORE) { methods } else { 0 };
        }
        let (found, place, most) = match (total, in_core) {
            (_, found) if found > MAX_CORE_METHODS => {
                (found, " of the JDK's packages java.*", MAX_CORE_METHODS)
            }
            (found, _) if found > MAX_METHODS => (found, "", MAX_METHODS),
            _ => return Ok(()),
        };
        let is_wide = |rule: &&Rule| {
            rule.name().is_some_and(|name| name.class.has_wildcard() || name.method.contains('*'))
        };
        let patterns: Vec<_> =
            self.plan.rules.iter().filter(is_wide).map(|rule| format!("'{}'", rule.pattern)).collect();
        Err(format!(
            "too many methods match {}: {} methods{place}, and at most {} can be traced; name your own package or class, \
             as in 'com.example.*' or 'com.example.Shop.find*'",
            patterns.join(" and "),
            count(found as u64),
            count(most as u64)
        ))
    }

    fn settle_class(&self, index: usize, rule: &Rule, pattern: &MethodName) -> Result<(), String> {
        let matching =
            |how| self.all.iter().filter(move |loaded| pattern.class.matches(&loaded.name) == Some(how));
        let has_method = |loaded: &&Loaded| {
            let takes = |method: &Member| rule.takes(Scope::Matching, *method);
            self.methods(loaded).is_none_or(|methods| methods.iter().any(takes))
        };
        let mut meant: Vec<&Loaded> = matching(ClassMatch::Whole).collect();
        if meant.is_empty() {
            meant.extend(matching(ClassMatch::Short).filter(|loaded| !is_in_jdk(&loaded.name)));
            // The application's class may be loaded later, so one of the JDK's counts only if it has the method.
            let is_jdk_meant =
                !meant.iter().any(has_method) && matching(ClassMatch::Short).any(|it| has_method(&it));
            if is_jdk_meant {
                meant = matching(ClassMatch::Short).collect();
            } else if !meant.is_empty() {
                let _ = rule.short_names.set(ShortNames::OutsideJdk);
            }
        } else {
            let _ = rule.short_names.set(ShortNames::None);
        }
        let names: BTreeSet<String> =
            meant.iter().copied().filter(has_method).map(|it| dotted(&it.name)).collect();
        if names.len() > 1 {
            let names: Vec<_> = names.into_iter().take(8).collect();
            return Err(format!(
                "'{}' is ambiguous; give the whole name of {}",
                rule.pattern,
                names.join(" or ")
            ));
        }
        if let (true, Some(first)) = (names.is_empty(), meant.first()) {
            meant.iter().for_each(|loaded| self.meet(index, rule, Scope::Matching, loaded));
            let inherits = |parent: &&Loaded| {
                self.jni.is_subtype(&first.class, &parent.class)
                    && !pattern.method.starts_with('<')
                    && has_method(parent)
            };
            return Err(match self.all.iter().find(inherits) {
                Some(parent) => format!(
                    "cannot trace '{}': {} only inherits that method; give {}.{}",
                    rule.pattern,
                    dotted(&first.name),
                    dotted(&parent.name),
                    pattern.method
                ),
                None => format!("cannot trace {}", why_unmatched(rule, &self.plan.ledger().findings[index])),
            });
        }
        let as_class = pattern.as_class();
        let is_class = |loaded: &&Loaded| as_class.matches(&loaded.name) == Some(ClassMatch::Whole);
        match self.all.iter().find(is_class).filter(|_| meant.is_empty() && !as_class.has_wildcard()) {
            Some(class) => Err(format!(
                "'{}' names a class; for all its methods, give '{}.*'",
                rule.pattern,
                dotted(&class.name)
            )),
            None => Ok(()),
        }
    }

    /// The classes that the rules are for, among those that pass a test.
    pub fn for_rules(&self, is_new: &dyn Fn(&Loaded) -> bool) -> Found {
        let mut found = Found::new();
        for (index, rule) in self.plan.rules.iter().enumerate() {
            let before = found.len();
            found.extend(self.positions(|loaded| is_new(loaded) && self.is_taken(index, rule, loaded)));
            found.extend(self.implementations(index, is_new));
            if let Some(pattern) = rule.name().filter(|_| found.len() == before) {
                let named =
                    self.all.iter().filter(|loaded| is_new(loaded) && !exclusions::is_hidden(&loaded.name));
                let near: Vec<_> =
                    named.filter_map(|loaded| near_names::of_class(pattern, &loaded.name)).collect();
                self.plan.ledger().findings[index].near_classes.offer(near);
            }
        }
        found
    }

    /// The classes that some tables are for, among those that pass a test.
    pub fn for_tables(&self, tables: &[&'static HookTable], is_new: &dyn Fn(&Loaded) -> bool) -> Found {
        let mut hooks: Vec<&Hook> = tables.iter().flat_map(|table| table.hooks).collect();
        hooks.sort_by_key(|hook| hook.classes.name());
        let mut found = Found::new();
        for hooks in hooks.chunk_by(|first, second| first.classes.name() == second.classes.name()) {
            let roots = self.named(hooks[0].classes.name().as_bytes());
            let is_hooked = |loaded: &Loaded| {
                let mut hooks = hooks.iter().filter(|hook| hook.classes.may_include(&loaded.name));
                let is_named = |text: &[u8]| hooks.clone().any(|hook| hook.method.as_bytes() == text);
                hooks.clone().next().is_some()
                    && self.tools.jvmti.any_constant(&loaded.class, is_named)
                    && self.methods(loaded).is_some_and(|methods| {
                        hooks.any(|hook| hook.methods_among(&methods).next().is_some())
                    })
            };
            let has_subtypes = hooks.iter().any(|hook| matches!(hook.classes, Classes::Subtypes { .. }));
            let is_included = |loaded: &Loaded| match has_subtypes {
                true => self.extends(loaded, &roots),
                false => roots.first().is_some_and(|root| root.name == loaded.name),
            };
            found.extend(self.positions(|loaded| {
                !roots.is_empty()
                    && is_new(loaded)
                    && is_included(loaded)
                    && !exclusions::is_hidden(&loaded.name)
                    && is_hooked(loaded)
            }));
        }
        found
    }

    fn positions(&self, is_wanted: impl Fn(&Loaded) -> bool) -> Found {
        (0..self.all.len())
            .filter(|&position| !self.plan.is_over() && is_wanted(&self.all[position]))
            .collect()
    }

    fn named(&self, name: &[u8]) -> Vec<&Loaded> {
        self.all.iter().filter(|loaded| loaded.name == name).collect()
    }

    fn extends(&self, loaded: &Loaded, roots: &[&Loaded]) -> bool {
        roots.iter().any(|root| self.jni.is_subtype(&loaded.class, &root.class))
    }

    fn methods<'b>(&self, loaded: &'b Loaded) -> Option<Vec<Member<'b>>> {
        let read = || self.is_ready(loaded).then(|| self.tools.jvmti.declared_methods(&loaded.class));
        let member = |method: &'b DeclaredMethod| Member {
            name: &method.name,
            descriptor: &method.descriptor,
            access: AccessFlags::from_bits_retain(method.access),
        };
        Some(loaded.methods.get_or_init(read).as_ref()?.iter().map(member).collect())
    }

    fn meet(&self, index: usize, rule: &Rule, scope: Scope, loaded: &Loaded) {
        let access = AccessFlags::from_bits_retain(self.tools.jvmti.class_access(&loaded.class));
        if let Some(methods) = self.methods(loaded) {
            self.plan.ledger().findings[index].meet_class(rule, scope, &loaded.name, access, &methods);
        }
    }

    /// Whether a rule may take a method of a class by its name or an annotation.
    fn is_taken(&self, index: usize, rule: &Rule, loaded: &Loaded) -> bool {
        let (jvmti, class) = (self.tools.jvmti, &*loaded.class);
        let leave = |reason| self.plan.ledger().leave(dotted(&loaded.name), reason, &[index]);
        if exclusions::is_hidden(&loaded.name) {
            return false;
        }
        let Some(pattern) = rule.name() else {
            let is_annotation =
                |text: &[u8]| matches!(text, [b'L', name @ .., b';'] if rule.is_among([name].into_iter()));
            return jvmti.any_constant(class, is_annotation)
                && exclusions::of_class(&loaded.name).is_none()
                && self.is_ready(loaded);
        };
        let Some(scope) = rule.scope(&loaded.name) else { return false };
        let is_one_class = rule.name_in_one_class().is_some() && scope != Scope::All;
        let takes_all = takes_all(rule, &loaded.name);
        if !is_one_class && !takes_all && !jvmti.any_constant(class, |text| pattern.matches_method_name(text))
        {
            return false;
        }
        if let Some(reason) =
            exclusions::of_class(&loaded.name).or((!self.is_ready(loaded)).then_some(UNLINKABLE))
        {
            leave(reason);
            return false;
        }
        match is_one_class {
            true => self.meet(index, rule, scope, loaded),
            false => rule.meet_class(false),
        }
        let has_code =
            |method: &Member| rule.takes(scope, *method) && !method.access.contains(AccessFlags::ABSTRACT);
        takes_all && !is_one_class || self.methods(loaded).is_some_and(|methods| methods.iter().any(has_code))
    }

    /// The classes that implement the abstract methods that a rule has taken.
    fn implementations(&self, index: usize, is_new: &dyn Fn(&Loaded) -> bool) -> Found {
        let inherited = self.plan.ledger().findings[index].abstract_methods.clone();
        let names: BTreeSet<&[u8]> = inherited.iter().map(|method| &*method.class).collect();
        let roots: Vec<&Loaded> = names.into_iter().flat_map(|name| self.named(name)).collect();
        self.positions(|loaded| {
            if !is_new(loaded) || !self.extends(loaded, &roots) {
                return false;
            }
            if exclusions::is_hidden(&loaded.name) {
                let name = dotted(&loaded.name);
                let host = name.split_once("$$Lambda").map(|(host, _)| format!("a lambda in {host}"));
                self.plan.ledger().leave(host.unwrap_or(name), exclusions::HIDDEN, &[index]);
                return false;
            }
            let is_named = |text: &[u8]| inherited.iter().any(|method| method.name == text);
            let has_code = |all: Vec<Member>| {
                let mut concrete = all.iter().filter(|method| !method.access.contains(AccessFlags::ABSTRACT));
                concrete.any(|&method| inherited.iter().any(|it| it.is_implemented_by(method, &all)))
            };
            exclusions::of_class(&loaded.name).is_none()
                && self.tools.jvmti.any_constant(&loaded.class, is_named)
                && self.methods(loaded).is_some_and(has_code)
        })
    }
}

/// Whether a rule takes every method of a class.
fn takes_all(rule: &Rule, class: &[u8]) -> bool {
    let is_any_method = rule.name().is_some_and(|name| name.method == "*" && !name.has_signature());
    rule.scope(class).is_some_and(|scope| scope == Scope::All || is_any_method)
}
