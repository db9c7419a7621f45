//! A pattern of a recording, and the classes and methods that it takes.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jprof_bytecode::AccessFlags;
use jprof_profile::options::{ClassMatch, MethodName, MethodPattern, Sampling, Source, Target};

use crate::spans::calls::Roles;

const JDK_PACKAGES: [&[u8]; 5] = [b"java/", b"javax/", b"jdk/", b"sun/", b"com/sun/"];

/// A method, as a class file or the JVM describes it.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// Its name.
    pub name: &'a [u8],
    /// Its descriptor.
    pub descriptor: &'a [u8],
    /// Its flags.
    pub access: AccessFlags,
}

impl Member<'_> {
    /// Whether the compiler has made it only to call another method, which counts the call.
    pub fn is_bridge(self) -> bool {
        self.access.contains(AccessFlags::BRIDGE)
    }

    /// Whether it can override a method, or be overridden.
    pub fn is_virtual(self) -> bool {
        !self.access.intersects(AccessFlags::STATIC | AccessFlags::PRIVATE) && !self.name.starts_with(b"<")
    }

    /// Whether a pattern that names it means its implementations.
    pub fn is_for_subtypes(self, class: AccessFlags) -> bool {
        self.is_virtual()
            && (self.access.contains(AccessFlags::ABSTRACT) || class.contains(AccessFlags::INTERFACE))
    }
}

/// How much of a class a pattern takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Every method.
    All,
    /// The methods that match.
    Matching,
}

/// The classes that a name without a package stands for, given those that were loaded at the start.
#[derive(Clone, Copy, PartialEq)]
pub enum ShortNames {
    /// None, because a class in no package has that name.
    None,
    /// Those outside the JDK.
    OutsideJdk,
}

/// A pattern, and what is wanted of its methods.
pub struct Rule {
    /// The pattern.
    pub pattern: MethodPattern,
    /// What its probes do.
    pub roles: Roles,
    /// Unset, a name without a package stands for every class that has it.
    pub short_names: OnceLock<ShortNames>,
    has_seen_class: AtomicBool,
    has_abstract_methods: AtomicBool,
}

impl Rule {
    /// Those of `--trace` and of `-e`.
    pub fn all_of(sampling: &Sampling) -> Vec<Rule> {
        let traces = sampling.traces.iter().map(|trace| {
            Rule::new(&trace.pattern, Roles { is_traced: true, stack_from: trace.stack_from, events: 0 })
        });
        let events =
            sampling.events.iter().enumerate().filter_map(|(index, request)| match &request.source {
                Source::Method(pattern) => {
                    Some(Rule::new(pattern, Roles { events: 1 << index, ..Roles::default() }))
                }
                _ => None,
            });
        traces.chain(events).collect()
    }

    fn new(pattern: &MethodPattern, roles: Roles) -> Rule {
        let (has_seen_class, has_abstract_methods) = Default::default();
        Rule {
            pattern: pattern.clone(),
            roles,
            short_names: OnceLock::new(),
            has_seen_class,
            has_abstract_methods,
        }
    }

    /// The pattern, unless it is of an annotation.
    pub fn name(&self) -> Option<&MethodName> {
        match &self.pattern.target {
            Target::Named(name) => Some(name),
            Target::Annotated(_) => None,
        }
    }

    /// The same, if it is meant for one class.
    pub fn name_in_one_class(&self) -> Option<&MethodName> {
        self.name().filter(|name| !name.class.has_wildcard())
    }

    /// How much of a class it takes by that class's name.
    pub fn scope(&self, class: &[u8]) -> Option<Scope> {
        let name = self.name()?;
        let is_meant = |how: &ClassMatch| match (how, self.short_names.get()) {
            (ClassMatch::Whole, _) | (ClassMatch::Short, None) => true,
            (ClassMatch::Short, Some(ShortNames::OutsideJdk)) => !is_in_jdk(class),
            (ClassMatch::Short, Some(ShortNames::None)) => false,
        };
        match name.matches_whole_class(class) {
            true => Some(Scope::All),
            false => name.class.matches(class).filter(is_meant).map(|_| Scope::Matching),
        }
    }

    /// Whether it takes a method of a class that is in its scope.
    pub fn takes(&self, scope: Scope, method: Member) -> bool {
        !method.is_bridge()
            && (scope == Scope::All
                || self.name().is_some_and(|name| name.matches_method(method.name, method.descriptor)))
    }

    /// Whether it is for one of these annotations.
    pub fn is_among<'a>(&self, mut annotations: impl Iterator<Item = &'a [u8]>) -> bool {
        let Target::Annotated(pattern) = &self.pattern.target else { return false };
        annotations.any(|annotation| pattern.matches(annotation).is_some())
    }

    /// Its one class has been met, with or without methods that stand for their implementations.
    pub fn meet_class(&self, has_abstract_methods: bool) {
        self.has_abstract_methods.fetch_or(has_abstract_methods, Relaxed);
        self.has_seen_class.store(true, Relaxed);
    }

    /// Whether it may take methods of a class for what that class extends or implements. A class is loaded before those.
    pub fn may_take_implementations(&self) -> bool {
        self.name_in_one_class().is_some()
            && (!self.has_seen_class.load(Relaxed) || self.has_abstract_methods.load(Relaxed))
    }
}

/// Whether a class is in one of the JDK's packages.
pub fn is_in_jdk(class: &[u8]) -> bool {
    JDK_PACKAGES.iter().any(|package| class.starts_with(package))
}
