//! The samples that were taken inside spans, gathered from every part under one table of Java stacks.

use std::io;

use rustc_hash::FxHashMap;

use crate::analysis::application::{Application, Owner, Role, is_dispatch};
use crate::analysis::main_holder::{Blamed, blamed_by};
use crate::model::{
    EventId, FrameId, FrameKind, FunctionId, Id, LabelSetId, Nanos, Profile, StackId, Stacks, Table,
    ThreadState,
};
use crate::options::{NameStyle, View};
use crate::transform::{Part, Selected, SpanIndex, frame_name};

/// A sample counts for at most so many of the spans that it is in, so that deep ones take no longer.
pub(super) const MAX_NESTING: usize = 64;
/// The classes in which a thread waits for the result of a task.
const FUTURES: [&str; 3] = ["Future", "ForkJoinTask", "StructuredTaskScope"];

/// A sample inside a span that has a marker.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub time: Nanos,
    pub weight: f64,
    pub count: f64,
    /// Its innermost span's position in the index.
    pub span: u32,
    pub stack: StackId,
    pub holder: Option<LabelSetId>,
    pub state: ThreadState,
    pub is_selected: bool,
}

/// Which methods of the application are seen to call a method.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Callers {
    None,
    One(FunctionId),
    Several,
}

/// A Java method.
pub(super) struct Code {
    /// Its name as it is shown, and as a span of its calls has it.
    pub name: String,
    pub plain_name: String,
    pub class: String,
    pub role: Role,
    /// Whether the compiler has made it, as the body of a lambda or an accessor.
    pub is_synthetic: bool,
    /// Whether its name is that of a filter or an interceptor.
    pub is_dispatch: bool,
    pub is_future: bool,
    pub callers: Callers,
}

impl Code {
    /// Whether it is a method that the user has written and named.
    pub fn is_own(&self) -> bool {
        self.role.owner == Owner::Application && !self.is_synthetic
    }
}

/// One event's samples inside spans.
#[derive(Default)]
pub(super) struct Observations {
    pub samples: Vec<Observation>,
    /// Stacks of Java frames alone.
    pub stacks: Stacks,
    pub frames: Table<FrameId, (FunctionId, FrameKind)>,
    pub holders: Table<LabelSetId, Blamed>,
    pub code: Vec<Code>,
    names: Table<FunctionId, String>,
}

impl Observations {
    pub fn of(window: &Selected, index: &SpanIndex, event: EventId, view: &View) -> io::Result<Observations> {
        let (mut all, application) = (Observations::default(), Application::of(window.origin()));
        let style = NameStyle { dots: true, lines: false, annotate: false, ..view.names };
        window.each_stored_part(|part| {
            all.add(part, index, event, (style, &application));
            Ok(())
        })?;
        Ok(all)
    }

    /// The methods of a stack, from the leaf to the root.
    pub fn leaf_first(&self, stack: StackId) -> impl Iterator<Item = &Code> {
        self.stacks.leaf_first(stack).map(|frame| &self.code[self.frames[frame].0.index()])
    }

    /// The application's innermost method on a stack, or else the innermost outside the JDK. A lambda goes by the
    /// method that it is written in, which need not be on the stack.
    pub fn site(&self, stack: StackId) -> Option<String> {
        let find = |passes: fn(&Code) -> bool| self.leaf_first(stack).find(|code| passes(code));
        let code = find(|code| code.role.owner == Owner::Application && !code.name.contains(".access$"))
            .or_else(|| find(|code| code.role.is_outside_jdk()))?;
        let around = code
            .name
            .rsplit_once(".lambda$")
            .and_then(|(class, rest)| Some((class, rest.rsplit_once('$')?.0)));
        Some(match around {
            // These stand for a constructor, a static initializer, and in javac 8 another lambda.
            Some((class, method)) if !["new", "static", "null"].contains(&method) => {
                format!("{class}.{method}")
            }
            _ => code.name.clone(),
        })
    }

    fn add(&mut self, part: Part, index: &SpanIndex, event: EventId, naming: (NameStyle, &Application)) {
        let profile = part.profile;
        let mut methods = vec![None; profile.functions.len()];
        let mut method = |all: &mut Self, frame: FrameId| {
            let is_java = profile.frames[frame].kind.is_java();
            let known = &mut methods[profile.frames[frame].function.index()];
            is_java.then(|| *known.get_or_insert_with(|| all.intern(profile, frame, naming)))
        };
        let is_own = |frame: FrameId| naming.1.role(profile, frame).owner == Owner::Application;
        let is_own: Vec<bool> = profile.frames.iter().map(|(frame, _)| is_own(frame)).collect();
        for (_, caller, frame) in profile.stacks.nodes().filter(|(_, _, frame)| is_own[frame.index()]) {
            if let Some((_, above)) = profile.stacks.pop(caller).filter(|(_, above)| is_own[above.index()])
                && let Some((caller, callee)) = method(self, above).zip(method(self, frame))
                && caller != callee
            {
                let callers = &mut self.code[callee.index()].callers;
                let is_only = [Callers::None, Callers::One(caller)].contains(callers);
                *callers = if is_only { Callers::One(caller) } else { Callers::Several };
            }
        }
        let (mut stacks, mut holders) = (FxHashMap::default(), FxHashMap::default());
        for sample in profile.samples_of(event) {
            let Some(span) = index.position(sample.span) else { continue };
            let stack = *stacks.entry(sample.stack).or_insert_with(|| {
                let path: Vec<FrameId> = profile.stacks.leaf_first(sample.stack).collect();
                let is_program = |&frame: &FrameId| !profile.function_of(frame).is_probe();
                path.into_iter().rev().take_while(is_program).fold(StackId::EMPTY, |caller, frame| {
                    match method(self, frame) {
                        Some(method) => {
                            self.stacks.push(caller, self.frames.intern((method, profile.frames[frame].kind)))
                        }
                        None => caller,
                    }
                })
            });
            let holder = *holders.entry(sample.labels).or_insert_with(|| {
                blamed_by(&profile.label_sets[sample.labels]).map(|holder| self.holders.intern(holder))
            });
            self.samples.push(Observation {
                time: sample.time,
                weight: sample.weight as f64,
                count: sample.count as f64,
                span: span as u32,
                stack,
                holder,
                state: sample.state,
                is_selected: part.keeps(sample),
            });
        }
    }

    fn intern(&mut self, profile: &Profile, frame: FrameId, naming: (NameStyle, &Application)) -> FunctionId {
        let (function, name) = (profile.function_of(frame), frame_name(profile, frame, naming.0));
        let id = self.names.intern(name.clone());
        if id.index() == self.code.len() {
            let role = naming.1.role(profile, frame);
            self.code.push(Code {
                name,
                plain_name: frame_name(profile, frame, NameStyle { dots: true, ..NameStyle::default() }),
                class: function.class.clone(),
                role,
                is_synthetic: ["lambda$", "access$"].iter().any(|start| function.name.starts_with(start)),
                is_dispatch: is_dispatch(&function.name),
                is_future: role.owner < Owner::Application
                    && FUTURES.iter().any(|it| function.class.contains(it)),
                callers: Callers::None,
            });
        }
        id
    }
}
