//! What is known of the place of a call in its method.

/// What a method has fetched by the time that it makes a call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fetched {
    /// It may not have tried.
    #[default]
    Unknown,
    /// It has tried, and got null.
    Nothing,
    /// It has its work.
    Work,
}

/// A call's place in its method.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CallSite {
    /// It is in a loop that does not count its rounds.
    pub repeats: bool,
    /// That loop also calls something other than a condition or a clock.
    pub has_more_to_do: bool,
    /// Such a call comes after it.
    pub works_after: bool,
    /// That loop ends when an attempt succeeds, and not when it is told to stop.
    pub has_goal: bool,
    /// What has been fetched on every way to it.
    pub fetched: Fetched,
    /// Something has been sent on every way to it.
    pub has_sent: bool,
    /// It calls a method of an interface.
    pub is_through_interface: bool,
    /// It calls a method of `this` that has no parameters and can be overridden.
    pub is_on_this: bool,
    /// One of its last arguments is a `long` variable, as a timeout that the method was given would be.
    pub passes_long: bool,
    /// Its result, if it has one, is thrown away.
    pub drops_result: bool,
    /// The calls that come before it, or before its loop.
    pub calls_before: usize,
    /// The calls that come after it.
    pub calls_after: usize,
    /// A later call gives something back to a pool.
    pub gives_back: bool,
    /// A `finally` clause comes after it.
    pub has_finally: bool,
    /// The `synchronized` blocks around it.
    pub monitors: usize,
    /// The method calls another whose name speaks of the program's end.
    pub mentions_ending: bool,
}
