//! The `ClassFileLoadHook`: chooses the probes for a class's methods, and rewrites it. It runs on whichever thread loads or
//! retransforms the class.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use jprof_bytecode::{AccessFlags, ClassFile, HookProbe, Method, Probes};
use rustc_hash::FxHashMap;

use super::exclusions;
use super::hook::{Classes, Hook, HookTable};
use super::ledger::AbstractMethod;
use super::near_names::{self, dotted};
use super::plan::Plan;
use super::probes::{self, Dispatch, MAX_METHODS, digest};
use super::rule::{Member, Rule};
use crate::failure;
use crate::jvm::events::{Callbacks, ClassFileLoad, Event};
use crate::jvm::jvmti::{Capability, Jvmti};
use crate::jvm::linker::Linker;
use crate::jvm::parameters::Parameters;
use crate::jvm::probes::ProbeClass;
use crate::jvm::{Class, Jni, Jvm, decode_text};
use crate::spans::calls::Roles;
use crate::sync::lock;

const UNREACHABLE: &str = "its class loader does not give classes of java.lang that it does not know";

/// The plan that the hook follows, and the worker's environment.
static ACTIVE: Mutex<Option<(Arc<Plan>, u64)>> = Mutex::new(None);
static TOOLS: OnceLock<Tools> = OnceLock::new();

/// What every recording's instrumentation uses. It is made once.
pub struct Tools {
    /// The JVM.
    pub jvm: &'static Jvm,
    /// An environment that can retransform.
    pub jvmti: Jvmti,
    /// What loads and links classes.
    pub linker: Linker,
    /// `None` in a JVM that is known to keep them by itself.
    parameters: Option<Parameters>,
    probe_class: &'static str,
}

/// The JVMTI environment for instrumentation.
pub fn environment(jvm: &Jvm) -> Result<Jvmti, String> {
    static ENVIRONMENT: OnceLock<Result<Jvmti, String>> = OnceLock::new();
    let create = || {
        let jvmti = jvm.new_jvmti()?;
        jvmti.add_capability(Capability::Retransformation)?;
        jvmti.set_callbacks::<Transformer>()?;
        Ok(jvmti)
    };
    ENVIRONMENT.get_or_init(create).clone()
}

impl Tools {
    /// Only one thread at a time may ask.
    pub fn get(jvm: &'static Jvm, jni: Jni) -> Result<&'static Tools, String> {
        static PROBE_CLASS: OnceLock<ProbeClass> = OnceLock::new();
        if let Some(tools) = TOOLS.get() {
            return Ok(tools);
        }
        let jvmti = environment(jvm)?;
        let linker = Linker::new(jvm, jni).ok_or("this JVM's java.lang.Class is not as jprof knows it")?;
        let define = || ProbeClass::define(jvm, jni).map(|class| PROBE_CLASS.get_or_init(|| class));
        let class = PROBE_CLASS.get().or_else(define).filter(|class| class.bind::<Dispatch>(jni).is_some());
        let class = class.ok_or("the JVM refused jprof's probe class, as it does when its memory is full")?;
        let parameters = (jvm.release() < 19).then(|| Parameters::new(jni)).flatten();
        Ok(TOOLS.get_or_init(|| Tools { jvm, jvmti, linker, parameters, probe_class: class.name() }))
    }

    /// Has classes rewritten by a plan from now on. The calling thread is the worker.
    pub fn follow(&self, jni: Jni, plan: Arc<Plan>) -> Result<(), String> {
        probes::reset();
        probes::switch_hooks(true);
        *lock(&ACTIVE) = Some((plan, jni.address().0));
        Ok(self.jvmti.set_events(&[Event::ClassFileLoadHook], true)?)
    }

    /// A class's next class file with the names of its parameters, if the JVM has left them out.
    fn with_parameters(&self, jni: Jni, class: &Class, bytes: &[u8]) -> Option<Vec<u8>> {
        let reader = self.parameters.as_ref()?;
        let file = ClassFile::parse(bytes).ok().filter(ClassFile::has_lost_parameters)?;
        let methods = self.jvmti.declared_methods(class);
        let named =
            methods.iter().filter_map(|it| Some(((&*it.name, &*it.descriptor), reader.of(jni, class, it)?)));
        let named: FxHashMap<_, _> = named.collect();
        let bytes =
            file.with_parameters(|it| named.get(&(it.name(), it.descriptor())).map_or(&[], Vec::as_slice));
        bytes.ok().filter(|_| !named.is_empty())
    }

    /// Turns the hook off.
    pub fn rest(&self) {
        *lock(&ACTIVE) = None;
        let _ = self.jvmti.set_events(&[Event::ClassFileLoadHook], false);
    }
}

struct Transformer;

impl Callbacks for Transformer {
    fn class_file_load(jni: Jni, load: &ClassFileLoad) -> Option<Vec<u8>> {
        let (tools, (plan, worker)) = (TOOLS.get()?, lock(&ACTIVE).clone()?);
        let run = || Job { tools, jni, plan: &plan, load, tables: plan.tables() }.run();
        let bytes = if plan.is_over() || failure::check().is_err() { None } else { run() };
        let is_worker = jni.address().0 == worker;
        let result = bytes.as_deref().or(is_worker.then_some(load.bytes)).filter(|_| !load.class.is_null());
        let bytes = result.and_then(|result| tools.with_parameters(jni, load.class, result)).or(bytes);
        if is_worker {
            plan.ledger().last_hook = Some(Instant::now());
        }
        bytes
    }
}

/// The work on one class file.
struct Job<'a> {
    tools: &'a Tools,
    jni: Jni,
    plan: &'a Plan,
    load: &'a ClassFileLoad<'a>,
    tables: Vec<&'static HookTable>,
}

/// The rules and the hooks that are for one method.
#[derive(Default)]
struct Choice {
    rules: Vec<usize>,
    hooks: Vec<(&'static HookTable, &'static Hook)>,
}

impl Choice {
    fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.hooks.is_empty()
    }
}

fn member<'a>(method: &Method<'a>) -> Member<'a> {
    Member { name: method.name(), descriptor: method.descriptor(), access: method.access() }
}

impl Job<'_> {
    fn run(&self) -> Option<Vec<u8>> {
        if self.load.name.is_some_and(|name| !self.may_concern(name)) {
            return None;
        }
        let class = match ClassFile::parse(self.load.bytes) {
            Ok(class) => {
                Some(class).filter(|class| self.load.name.is_some() || self.may_concern(class.name()))?
            }
            Err(refusal) => {
                let name = self.load.name?;
                let rules: Vec<_> = self.rules().filter(|(_, rule)| rule.scope(name).is_some()).collect();
                if let Some((index, _)) = rules.first() {
                    self.plan.ledger().leave(dotted(name), &refusal.to_string(), &[*index]);
                }
                return None;
            }
        };
        let members: Vec<Member> = class.methods().iter().map(member).collect();
        let choices = self.choose(&class, &members);
        if choices.iter().all(Choice::is_empty) {
            return None;
        }
        let ClassFileLoad { loader, class: caller, .. } = self.load;
        if !self.tools.linker.can_load(self.jni, loader, caller, self.tools.probe_class.as_bytes()) {
            let rules: Vec<usize> = choices.iter().flat_map(|choice| &choice.rules).copied().collect();
            self.plan.ledger().leave(dotted(class.name()), UNREACHABLE, &rules);
            return None;
        }
        self.rewrite(&class, &choices)
    }

    fn rules(&self) -> impl Iterator<Item = (usize, &Rule)> {
        self.plan.rules.iter().enumerate()
    }

    fn hooks(&self) -> impl Iterator<Item = (&'static HookTable, &'static Hook)> {
        self.tables.iter().flat_map(|&table| table.hooks.iter().map(move |hook| (table, hook)))
    }

    /// Whether a class is worth parsing. Its name is also offered to the patterns that have matched nothing.
    fn may_concern(&self, class: &[u8]) -> bool {
        if exclusions::is_own(class) || exclusions::is_hidden(class) {
            return false;
        }
        for (index, rule) in
            self.rules().filter(|(index, _)| self.plan.ledger().findings[*index].ids.is_empty())
        {
            let near = rule.name().and_then(|pattern| near_names::of_class(pattern, class));
            self.plan.ledger().findings[index].near_classes.offer(near);
        }
        let by_rule = |rule: &Rule| {
            rule.name().is_none() || rule.may_take_implementations() || rule.scope(class).is_some()
        };
        self.plan.rules.iter().any(by_rule) || self.hooks().any(|(_, hook)| hook.classes.may_include(class))
    }

    fn choose(&self, class: &ClassFile, members: &[Member]) -> Vec<Choice> {
        let mut choices: Vec<Choice> = members.iter().map(|_| Choice::default()).collect();
        let supertypes = std::cell::OnceCell::new();
        let supertypes = || supertypes.get_or_init(|| self.supertypes(class));
        for (index, rule) in self.rules() {
            let scope = rule.scope(class.name());
            if let Some(scope) = scope {
                self.plan.ledger().findings[index].meet_class(
                    rule,
                    scope,
                    class.name(),
                    class.access(),
                    members,
                );
            }
            let may_implement = |method: &Member| {
                method.is_virtual() && rule.name().is_some_and(|name| name.matches_method_name(method.name))
            };
            let mut inherited: Vec<AbstractMethod> = Vec::new();
            if rule.may_take_implementations() && members.iter().any(may_implement) {
                // Loading the supertypes brings them through this hook, which finds their abstract methods.
                let supertypes = supertypes();
                let known = &self.plan.ledger().findings[index].abstract_methods;
                inherited.extend(known.iter().filter(|method| supertypes.contains(&method.class)).cloned());
            }
            let is_class_annotated = rule.is_among(class.annotations());
            for ((method, &member), choice) in class.methods().iter().zip(members).zip(&mut choices) {
                let is_named = scope.is_some_and(|scope| rule.takes(scope, member));
                let is_declared_public = member.access & (AccessFlags::PUBLIC | AccessFlags::SYNTHETIC)
                    == AccessFlags::PUBLIC
                    && !member.name.starts_with(b"<");
                let is_annotated = rule.is_among(method.annotations()) && !member.is_bridge()
                    || is_class_annotated && is_declared_public;
                let is_inherited = inherited.iter().any(|it| it.is_implemented_by(member, members));
                if is_annotated
                    || (is_named || is_inherited) && !member.access.contains(AccessFlags::ABSTRACT)
                {
                    choice.rules.push(index);
                }
            }
        }
        for (table, hook) in self.hooks().filter(|(_, hook)| hook.classes.may_include(class.name())) {
            let mut matching = hook.methods_among(members).peekable();
            let is_included = || match hook.classes {
                Classes::Named(_) => true,
                Classes::Subtypes { of, .. } => {
                    of.as_bytes() == class.name() || supertypes().iter().any(|name| name == of.as_bytes())
                }
            };
            if matching.peek().is_some() && is_included() {
                matching.for_each(|position| choices[position].hooks.push((table, hook)));
            }
        }
        choices
    }

    /// The JVM is about to load them in the same way, on this thread and under the same locks.
    fn supertypes(&self, class: &ClassFile) -> Vec<Vec<u8>> {
        let key = (self.jni.address().0, digest(class.name()));
        {
            let resolving = &mut self.plan.ledger().resolving;
            if resolving.contains(&key) {
                return Vec::new();
            }
            resolving.push(key);
        }
        let direct = class.superclass().into_iter().chain(class.interfaces());
        let names = self.tools.linker.with_supertypes(self.jni, self.load.loader, direct);
        self.plan.ledger().resolving.retain(|other| *other != key);
        names
    }

    fn rewrite(&self, class: &ClassFile, choices: &[Choice]) -> Option<Vec<u8>> {
        let (class_name, methods) = (dotted(class.name()), class.methods());
        let name_of = |position: usize| format!("{class_name}.{}", decode_text(methods[position].name()));
        let has_room = {
            let ledger = self.plan.ledger();
            ledger.methods < MAX_METHODS || ledger.rewritten.contains_key(&digest(class.name()))
        };
        let mut left: Vec<(usize, String)> = Vec::new();
        let mut planned = Vec::new();
        for (position, choice) in choices.iter().enumerate() {
            let trace = (!choice.rules.is_empty()).then(|| match self.obstacle(class, &methods[position]) {
                Some(obstacle) => Err(obstacle.to_owned()),
                None => {
                    let name = name_of(position) + &self.overload(methods, choices, position);
                    let id = has_room.then(|| probes::id_of_method(&name, self.roles(choice))).flatten();
                    id.ok_or_else(|| format!("a recording traces at most {MAX_METHODS} methods"))
                }
            });
            let trace = trace.and_then(|id| id.map_err(|reason| left.push((position, reason))).ok());
            let probe = |&(_, hook): &(_, &'static Hook)| {
                Some(HookProbe { id: probes::id_of_hook(hook)?, entry: hook.entry, exit: hook.exit })
            };
            planned.push(Probes { hooks: choice.hooks.iter().filter_map(probe).collect(), trace });
        }
        let mut each = planned.iter().cloned();
        let rewritten = class.rewrite(self.tools.probe_class, |_| each.next().unwrap_or_default());
        for (position, refusal) in rewritten.refused {
            planned[position] = Probes::default();
            left.push((position, refusal.to_string()));
        }

        let mut ledger = self.plan.ledger();
        if self.plan.is_over() {
            return None;
        }
        for (position, reason) in left {
            ledger.leave(name_of(position), &reason, &choices[position].rules);
        }
        let bytes = rewritten.bytes?;
        for (choice, probes) in choices.iter().zip(&planned).filter(|(_, probes)| !probes.is_empty()) {
            choice.rules.iter().for_each(|&rule| ledger.findings[rule].ids.extend(probes.trace));
            ledger.hooked_tables.extend(choice.hooks.iter().map(|(table, _)| table.name));
        }
        ledger.count(class.name(), planned.iter().filter(|probes| !probes.is_empty()).count());
        if self.load.class.is_null() {
            ledger.last_load = Some(Instant::now());
        }
        Some(bytes)
    }

    fn obstacle(&self, class: &ClassFile, method: &Method) -> Option<&'static str> {
        match method.access() {
            access if access.contains(AccessFlags::NATIVE) => Some("it is native"),
            access if access.contains(AccessFlags::ABSTRACT) => Some("it is abstract"),
            _ => exclusions::of_method(class.name(), method, self.tools.jvm.release()),
        }
    }

    /// Overloads share a name, as they do in stacks, unless a pattern tells them apart.
    fn overload(&self, methods: &[Method], choices: &[Choice], position: usize) -> String {
        let has_signature =
            |&rule: &usize| self.plan.rules[rule].name().is_some_and(|name| name.has_signature());
        let is_overload = |(other, choice): (usize, &Choice)| {
            other != position && !choice.rules.is_empty() && methods[other].name() == methods[position].name()
        };
        match choices[position].rules.iter().any(has_signature) && choices.iter().enumerate().any(is_overload)
        {
            true => near_names::parameters(methods[position].descriptor()),
            false => String::new(),
        }
    }

    fn roles(&self, choice: &Choice) -> Roles {
        choice.rules.iter().map(|&rule| self.plan.rules[rule].roles).fold(Roles::default(), |all, roles| {
            Roles {
                is_traced: all.is_traced || roles.is_traced,
                stack_from: all.stack_from.into_iter().chain(roles.stack_from).min(),
                events: all.events | roles.events,
            }
        })
    }
}
