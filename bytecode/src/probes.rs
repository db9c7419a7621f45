//! The probes that a method can be given, and the static methods of the probe class that they call.

/// A `public static` method that the probe class must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProbeMethod {
    /// Its name.
    pub name: &'static str,
    /// Its descriptor.
    pub descriptor: &'static str,
}

impl ProbeMethod {
    /// `long enter(int id)`: a traced method begins. Returns the token.
    pub const ENTER: Self = Self { name: "enter", descriptor: "(I)J" };
    /// `void exit(long token, int id)`: a traced method or constructor returns or throws.
    pub const EXIT: Self = Self { name: "exit", descriptor: "(JI)V" };
    /// `long construct(int id)`: a traced constructor begins. If it throws before its `super()` or `this()`
    /// call has returned, no other probe follows.
    pub const CONSTRUCT: Self = Self { name: "construct", descriptor: "(I)J" };
    /// `long constructed(long token, int id)`: that call has returned. Returns the token for `exit`.
    pub const CONSTRUCTED: Self = Self { name: "constructed", descriptor: "(JI)J" };
    /// `long enterHook(Object first, Object second, int id)`: a hooked method begins. Returns the token.
    pub const ENTER_HOOK: Self =
        Self { name: "enterHook", descriptor: "(Ljava/lang/Object;Ljava/lang/Object;I)J" };
    /// `void exitHook(Object operand, long token, int id)`: a hooked method returns or throws.
    pub const EXIT_HOOK: Self = Self { name: "exitHook", descriptor: "(Ljava/lang/Object;JI)V" };
}

/// An object that a hook is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operand {
    /// `null`.
    #[default]
    None,
    /// The receiver.
    This,
    /// The argument at this position, from 0 and not counting the receiver, as the caller passed it.
    /// It must be a reference.
    Argument(u8),
    /// The returned reference. Only at exit.
    Result,
}

/// Calls to `enterHook` and `exitHook` around a method. In a constructor, `enterHook` follows the `super()` or
/// `this()` call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HookProbe {
    /// Passed to both calls.
    pub id: u32,
    /// Passed to `enterHook`.
    pub entry: [Operand; 2],
    /// Passed to `exitHook` when the method returns. When it throws, `null` is.
    pub exit: Operand,
}

/// What to add to one method. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Probes {
    /// The hooks, outermost first.
    pub hooks: Vec<HookProbe>,
    /// The id with which to trace the method, inside its hooks.
    pub trace: Option<u32>,
}

impl Probes {
    /// Whether the method is to be left as it is.
    pub fn is_empty(&self) -> bool {
        self.hooks.is_empty() && self.trace.is_none()
    }
}
