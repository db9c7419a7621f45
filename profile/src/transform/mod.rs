//! Ways to narrow, combine and name a profile.

mod call_tree;
mod choices;
mod chosen_spans;
mod classic;
mod counter_sums;
mod decimals;
mod defects;
mod fold;
mod glob;
mod keep_events;
mod label_roots;
mod memory_ends;
mod merge;
mod names;
mod select;
mod selected;
mod sorted_stacks;
mod span_index;
mod stable_names;
mod stall_sums;
mod time_join;

pub use call_tree::{Amount, CallTree, NameId, NodeId};
pub use classic::NominalCount;
pub use decimals::{decimals_of, raise_decimals};
pub use glob::Glob;
pub use keep_events::{keep_events, only_unfreed};
pub use label_roots::root_value;
pub(crate) use memory_ends::{MemoryEnds, MemoryReading};
pub use merge::{Merger, merge};
pub(crate) use names::{drawn_name, name_key};
pub use names::{frame_name, printable, thread_root_name};
pub use select::{Filter, select, selected_time};
pub use selected::Selected;
pub(crate) use sorted_stacks::{Node, NodeKey, Shape};
pub use span_index::{IndexedSpan, SpanIndex, SpanSchema};
pub use stable_names::{is_process_or_thread, stable_class_name};
pub use stall_sums::fold_timeline;
pub(crate) use {
    call_tree::NO_FRAMES, chosen_spans::ChosenSpans, chosen_spans::Doubt, counter_sums::TimeRange,
    defects::Defects, fold::fold, merge::merge_coverage, select::TimelineEntry, selected::Part,
    stall_sums::StallSums, time_join::join_part,
};
