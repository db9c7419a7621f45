//! The Java stacks of a whole window, and the application's own methods on each.

use super::marks::{FrameMarks, Marks};
use super::vocabulary::Meaning;
use crate::analysis::application::{Application, Owner, Role};
use crate::model::{Frame, FrameId, FrameKind, Function, Id, Profile, StackId, Stacks};
use crate::options::NameStyle;
use crate::transform::frame_name;

/// A Java method: its frame with no line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Method(FrameId);

/// The application's methods on a stack. A stack that has none has its innermost library method, if any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Chain(StackId);

impl Chain {
    pub fn is_empty(self) -> bool {
        self.0 == StackId::EMPTY
    }
}

/// All that the rules know of a stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// Its Java frames.
    pub stack: StackId,
    pub chain: Chain,
    /// Whether the chain is the application's.
    pub is_own: bool,
    pub marks: Marks,
}

/// The tables that places refer to.
pub struct Code {
    application: Application,
    style: NameStyle,
    /// Only its functions, frames and stacks are used.
    tables: Profile,
    chains: Stacks,
    /// By the position of a frame.
    methods: Vec<(Method, Role, Meaning)>,
}

impl Code {
    pub fn new(application: Application, style: NameStyle) -> Code {
        let style = NameStyle { dots: true, lines: false, annotate: false, ..style };
        Code {
            application,
            style,
            tables: Profile::default(),
            chains: Stacks::default(),
            methods: Vec::new(),
        }
    }

    /// The place of each of a part's stacks, by its position.
    pub fn import(&mut self, part: &Profile) -> Vec<Place> {
        let frames: Vec<(Option<FrameId>, FrameMarks)> = (part.frames.iter())
            .map(|(id, frame)| {
                let role = self.application.role(part, id);
                let is_shown = role.owner != Owner::System && !part.function_of(id).is_probe();
                (
                    is_shown.then(|| self.add(part.function_of(id), frame.line, role)),
                    FrameMarks::of(part, id, role),
                )
            })
            .collect();
        let mut places = vec![Place::default(); part.stacks.id_limit()];
        for (stack, caller, frame) in part.stacks.nodes() {
            let (mut place, (java, marks)) = (places[caller.index()], frames[frame.index()]);
            place.marks = place.marks.and_then(marks);
            if let Some(java) = java {
                let (Method(method), role, _) = self.methods[java.index()];
                place.stack = self.tables.stacks.push(place.stack, java);
                if role.owner == Owner::Application {
                    let above = if place.is_own { place.chain.0 } else { StackId::EMPTY };
                    (place.chain, place.is_own) = (Chain(self.chains.push(above, method)), true);
                } else if role.is_outside_jdk() && !place.is_own {
                    place.chain = Chain(self.chains.push(StackId::EMPTY, method));
                }
            }
            places[stack.index()] = place;
        }
        places
    }

    fn add(&mut self, function: &Function, line: u32, role: Role) -> FrameId {
        let (meaning, function) = (Meaning::of(function), self.tables.functions.intern(function.clone()));
        let [method, frame] = [0, line]
            .map(|line| self.tables.frames.intern(Frame { function, kind: FrameKind::Java, line, bci: 0 }));
        self.methods.resize(self.tables.frames.len(), (Method(method), role, meaning));
        frame
    }

    pub fn function(&self, method: Method) -> &Function {
        self.tables.function_of(method.0)
    }

    pub fn meaning(&self, method: Method) -> Meaning {
        self.methods[method.0.index()].2
    }

    pub fn is_synchronized(&self, method: Method) -> bool {
        const ACC_SYNCHRONIZED: u16 = 0x20;
        self.function(method).modifiers & ACC_SYNCHRONIZED != 0
    }

    pub fn is_own(&self, method: Method) -> bool {
        self.methods[method.0.index()].1.owner == Owner::Application
    }

    /// As `methods[].name` spells it.
    pub fn name(&self, method: Method) -> String {
        frame_name(&self.tables, method.0, self.style)
    }

    /// As labels spell it and `--trace` takes it, whatever the naming flags.
    pub fn plain_name(&self, method: Method) -> String {
        frame_name(&self.tables, method.0, NameStyle { dots: true, ..NameStyle::default() })
    }

    /// Without its package, for a sentence.
    pub fn short_name(&self, method: Method) -> String {
        frame_name(&self.tables, method.0, NameStyle { simple: true, ..NameStyle::default() })
    }

    /// A method that has this name, as labels and the analysis of spans spell it, among those of a chain.
    pub fn find(&self, chain: Chain, name: &str) -> Option<Method> {
        self.callers(chain).find(|&method| {
            name.contains(&self.function(method).name)
                && (self.name(method) == name || self.plain_name(method) == name)
        })
    }

    /// A chain's methods, the innermost first.
    pub fn callers(&self, chain: Chain) -> impl Iterator<Item = Method> {
        self.chains.leaf_first(chain.0).map(Method)
    }

    /// A chain without its innermost method, and that method.
    pub fn pop(&self, chain: Chain) -> Option<(Chain, Method)> {
        self.chains.pop(chain.0).map(|(rest, frame)| (Chain(rest), Method(frame)))
    }

    pub fn contains(&self, chain: Chain, method: Method) -> bool {
        self.callers(chain).any(|other| other == method)
    }

    /// The longest start that two chains share. A chain's id is greater than those of its starts.
    pub fn common_start(&self, mut first: Chain, mut second: Chain) -> Chain {
        while first != second {
            let longer = if first > second { &mut first } else { &mut second };
            *longer = self.pop(*longer).map_or(Chain::default(), |(rest, _)| rest);
        }
        first
    }

    /// A stack's innermost method.
    pub fn leaf(&self, stack: StackId) -> Option<Method> {
        self.tables.stacks.pop(stack).map(|(_, frame)| self.methods[frame.index()].0)
    }

    /// A stack's methods, from the root.
    pub fn methods_on(&self, stack: StackId) -> Vec<Method> {
        self.root_first(stack).into_iter().map(|frame| self.methods[frame.index()].0).collect()
    }

    /// Their names, with their lines.
    pub fn lines_of(&self, stack: StackId) -> Vec<String> {
        let style = NameStyle { lines: true, ..self.style };
        self.root_first(stack).into_iter().map(|frame| frame_name(&self.tables, frame, style)).collect()
    }

    /// The call by which a stack leaves the application, past proxies and interceptors.
    pub fn call_out(&self, stack: StackId) -> Option<Method> {
        let frames = self.tables.stacks.leaf_first(stack).map(|frame| self.methods[frame.index()]);
        let beneath = frames.take_while(|(_, role, _)| role.owner != Owner::Application);
        beneath.filter(|(_, role, _)| !role.is_glue && !role.is_dispatch).last().map(|(method, ..)| method)
    }

    fn root_first(&self, stack: StackId) -> Vec<FrameId> {
        let mut frames: Vec<FrameId> = self.tables.stacks.leaf_first(stack).collect();
        frames.reverse();
        frames
    }
}
