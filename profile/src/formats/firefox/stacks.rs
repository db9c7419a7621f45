//! Stacks in a track's own tables, with frames coloured by whose code they are and by the thread's state.

use std::io;

use fxprof_processed_profile::{
    CategoryColor, CategoryPairHandle, Frame, FrameFlags, FrameInfo, StackHandle, StringHandle,
};
use rustc_hash::FxHashMap;

use super::document::{Document, cost, is_new};
use super::tracks::Track;
use crate::analysis::application::{Application, Owner};
use crate::model::{FrameId, FrameKind, Id, Profile, StackId, ThreadId, ThreadState};
use crate::options::{NameStyle, View};
use crate::transform::{NO_FRAMES, frame_name, thread_root_name};

const OWNERS: [(Owner, &str, CategoryColor); 3] = [
    (Owner::Application, "Application", CategoryColor::Green),
    (Owner::Library, "Library", CategoryColor::Yellow),
    (Owner::Jdk, "JDK", CategoryColor::Blue),
];
/// These are subcategories, because the viewer greys out a method whose frames are of several categories.
const TIERS: [(FrameKind, &str); 4] = [
    (FrameKind::Interpreted, "Interpreted"),
    (FrameKind::C1, "C1"),
    (FrameKind::C2, "C2"),
    (FrameKind::Inlined, "Inlined"),
];

/// A stack in a track, and the category of its top frame.
#[derive(Clone, Copy)]
pub struct Node {
    pub handle: StackHandle,
    category: CategoryPairHandle,
}

/// A frame's name and its length, and its category unless that is its caller's.
#[derive(Clone, Copy)]
struct Named {
    name: StringHandle,
    length: usize,
    category: Option<CategoryPairHandle>,
    is_java: bool,
}

pub struct Stacks {
    application: Application,
    style: NameStyle,
    per_thread: bool,
    categories: FxHashMap<(Owner, FrameKind), CategoryPairHandle>,
    states: FxHashMap<ThreadState, CategoryPairHandle>,
    /// For the current part.
    frames: Vec<Option<Named>>,
    /// For the current thread of that part.
    nodes: FxHashMap<StackId, Node>,
    root: Option<Node>,
}

impl Stacks {
    pub fn new(application: Application, view: &View, document: &mut Document) -> Stacks {
        let (profile, mut categories) = (&mut document.profile, FxHashMap::default());
        for (owner, name, colour) in OWNERS {
            let category = profile.add_category(name, colour);
            categories.insert((owner, FrameKind::Java), category.into());
            categories
                .extend(TIERS.map(|(kind, name)| ((owner, kind), profile.add_subcategory(category, name))));
        }
        let native = profile.add_category("Native", CategoryColor::LightRed);
        let system = [
            (FrameKind::Native, native.into()),
            (FrameKind::Stub, profile.add_subcategory(native, "Generated")),
            (FrameKind::Kernel, profile.add_category("Kernel", CategoryColor::Orange).into()),
        ];
        categories.extend(system.map(|(kind, category)| ((Owner::System, kind), category)));
        let state = |state| {
            let (name, colour) = category_of(state)?;
            Some((state, profile.add_category(name, colour).into()))
        };
        Stacks {
            application,
            style: NameStyle { dots: true, ..view.names },
            per_thread: view.per_thread,
            categories,
            states: ThreadState::ALL.into_iter().filter_map(state).collect(),
            frames: Vec::new(),
            nodes: FxHashMap::default(),
            root: None,
        }
    }

    pub fn begin_part(&mut self, profile: &Profile) {
        self.frames = vec![None; profile.frames.len()];
    }

    /// Turns to another track, or to another of its threads.
    pub fn begin_thread(
        &mut self,
        profile: &Profile,
        thread: ThreadId,
        track: &mut Track,
        document: &mut Document,
    ) -> io::Result<()> {
        self.nodes = FxHashMap::default();
        let root = self.per_thread.then(|| thread_root_name(profile, thread));
        self.root = root.map(|name| push_label(None, &name, None, track, document)).transpose()?;
        Ok(())
    }

    pub fn stack(
        &mut self,
        profile: &Profile,
        stack: StackId,
        track: &mut Track,
        document: &mut Document,
    ) -> io::Result<Node> {
        let (mut missing, mut known) = (Vec::new(), stack);
        while !self.nodes.contains_key(&known)
            && let Some((caller, frame)) = profile.stacks.pop(known)
        {
            missing.push((std::mem::replace(&mut known, caller), frame));
        }
        let mut top = self.nodes.get(&known).copied().or(self.root);
        for (stack, frame) in missing.into_iter().rev() {
            let node = push(top, self.frame(profile, frame, document)?, track, document)?;
            self.nodes.insert(stack, node);
            top = Some(node);
        }
        top.map_or_else(|| push_label(None, NO_FRAMES, None, track, document), Ok)
    }

    /// The stack with a frame for the state on top, unless that is `running`. A sample's category is its top frame's.
    pub fn with_state(
        &self,
        stack: Node,
        state: ThreadState,
        track: &mut Track,
        document: &mut Document,
    ) -> io::Result<Node> {
        let Some(&category) = self.states.get(&state) else { return Ok(stack) };
        push_label(Some(stack), &format!("[{}]", state.name()), Some(category), track, document)
    }

    fn frame(&mut self, profile: &Profile, id: FrameId, document: &mut Document) -> io::Result<Named> {
        if let Some(known) = self.frames[id.index()] {
            return Ok(known);
        }
        let (name, kind) = (frame_name(profile, id, self.style), profile.frames[id].kind);
        let category = self.categories.get(&(self.application.role(profile, id).owner, kind)).copied();
        let named =
            Named { name: document.string(&name)?, length: name.len(), category, is_java: kind.is_java() };
        Ok(*self.frames[id.index()].insert(named))
    }
}

/// Adds a pseudo-frame. Without a category it has its caller's.
pub fn push_label(
    caller: Option<Node>,
    name: &str,
    category: Option<CategoryPairHandle>,
    track: &mut Track,
    document: &mut Document,
) -> io::Result<Node> {
    let named = Named { name: document.string(name)?, length: name.len(), category, is_java: false };
    push(caller, named, track, document)
}

fn push(caller: Option<Node>, frame: Named, track: &mut Track, document: &mut Document) -> io::Result<Node> {
    let inherited = caller.map_or(fxprof_processed_profile::CategoryHandle::OTHER.into(), |it| it.category);
    let category = frame.category.unwrap_or(inherited);
    // The viewer's filter for script then leaves Java methods, and the pseudo-frames among them.
    let flags = match frame.category {
        _ if frame.is_java => FrameFlags::IS_JS,
        None => FrameFlags::IS_RELEVANT_FOR_JS,
        Some(_) => FrameFlags::empty(),
    };
    let info = FrameInfo { frame: Frame::Label(frame.name), category_pair: category, flags };
    let in_track = document.profile.intern_frame(track.handle, info);
    let handle = document.profile.intern_stack(track.handle, caller.map(|it| it.handle), in_track);
    let of_frame = if is_new(in_track, &mut track.newest_frame) { cost::FRAME + 2 * frame.length } else { 0 };
    let of_stack = if is_new(handle, &mut track.newest_stack) { cost::STACK } else { 0 };
    document.charge(of_frame + of_stack).map(|()| Node { handle, category })
}

/// A running thread has the category of its code. The viewer knows `Idle` by name, and can leave such samples out.
fn category_of(state: ThreadState) -> Option<(&'static str, CategoryColor)> {
    Some(match state {
        ThreadState::Running => return None,
        ThreadState::Lock => ("Lock", CategoryColor::Red),
        ThreadState::Io => ("I/O", CategoryColor::LightBlue),
        ThreadState::Sleep => ("Sleep", CategoryColor::DarkGray),
        ThreadState::Wait => ("Wait", CategoryColor::Purple),
        ThreadState::Idle => ("Idle", CategoryColor::Transparent),
        ThreadState::Runnable => ("Runnable", CategoryColor::Brown),
        ThreadState::Gc => ("GC", CategoryColor::Magenta),
        ThreadState::Safepoint => ("Safepoint", CategoryColor::Magenta),
    })
}
