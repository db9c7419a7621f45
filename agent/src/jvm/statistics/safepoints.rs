//! HotSpot's running totals of its safepoints, and from JDK 13 its record of the latest one.

use jprof_walk::{Address, Span};

use super::{PerfData, Text, Variables, follow, int, word};

/// The totals at one moment. A safepoint in progress is counted, and has added its time to safepoint once that is over.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SafepointCounts {
    /// How many have begun.
    pub count: u64,
    /// The nanoseconds that it took to reach them.
    pub reaching: u64,
    /// The nanoseconds of those that have ended. See [`Safepoints::total_has_reaching`].
    pub total: u64,
    /// The nanoseconds between them, up to the start of the latest.
    pub between: u64,
    /// Whether one is in progress, where libjvm has its symbols.
    pub is_ongoing: Option<bool>,
    /// The latest, where it has them, from JDK 13.
    pub latest: Option<LatestSafepoint>,
    /// The type of its VM operation, if that is known. Before JDK 13 it is known only while it is in progress.
    pub operation: Option<u32>,
    /// How many of that type have begun; 0 if that is unknown.
    pub of_operation: u64,
}

/// One safepoint. Times are by `clock::now()`, and 0 until they have come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LatestSafepoint {
    /// When it was requested.
    pub begin: u64,
    /// When the last thread had stopped.
    pub reached: u64,
    /// When it ended.
    pub end: u64,
}

/// How the type of a VM operation is found, and then its name.
enum Operations {
    /// The type of the latest, and the array of names.
    Recorded { latest: Address, names: Span },
    /// The pointer to the one in progress, and the virtual table and name of each class.
    ByClass { current: Address, classes: Vec<(Span, String)> },
}

/// Where the totals are.
pub struct Safepoints {
    /// Whether the total counts from each request, as before JDK 13, and not from when the last thread had stopped.
    pub total_has_reaching: bool,
    counters: [Address; 4],
    /// The fields of a [`LatestSafepoint`].
    latest: Option<[Address; 3]>,
    /// Before JDK 13: when the latest began, and when the last one ended, on a clock of the JVM's.
    timers: Option<(Address, Address)>,
    operations: Option<Operations>,
    /// The array of each type's count.
    operation_counts: Option<Span>,
}

impl Safepoints {
    pub(super) fn find(release: u32, perf_data: &PerfData, variables: &Variables) -> Option<Safepoints> {
        let counter = |name| perf_data.get(&format!("sun.rt.{name}"));
        let time = |name| variables.get(&format!("SafepointTracing::_last_safepoint_{name}_time_ns"));
        let latest = || Some([time("begin")?, time("sync")?, time("end")?]);
        let recorded =
            variables.get("SafepointTracing::_current_type").zip(variables.span("VM_Operation::_names"));
        let by_class =
            |current| Operations::ByClass { current, classes: variables.operation_classes.clone() };
        Some(Safepoints {
            counters: [
                counter("safepoints")?,
                counter("safepointSyncTime")?,
                counter("safepointTime")?,
                counter("applicationTime")?,
            ],
            total_has_reaching: release < 13,
            latest: latest(),
            timers: variables
                .get("RuntimeService::_safepoint_timer")
                .zip(variables.get("RuntimeService::_app_timer")),
            operation_counts: variables.span("SafepointTracing::_op_count"),
            operations: (recorded.map(|(latest, names)| Operations::Recorded { latest, names }))
                .or_else(|| variables.get("VMThread::_cur_vm_operation").map(by_class)),
        })
    }

    /// Where [`SafepointCounts::count`] and [`SafepointCounts::reaching`] are.
    pub fn addresses_of_count_and_reaching(&self) -> [Address; 2] {
        [self.counters[0], self.counters[1]]
    }

    /// The totals now. Only on the VM thread are they sure to be of one moment.
    pub fn read(&self) -> SafepointCounts {
        let [count, reaching, total, between] = self.counters.map(|at| word(at).unwrap_or(0));
        let latest = self.latest.and_then(|[begin, reached, end]| {
            Some(LatestSafepoint {
                begin: word(begin).filter(|&it| it > 0)?,
                reached: word(reached)?,
                end: word(end)?,
            })
        });
        let by_timers = || self.timers.map(|(began, ended)| word(began) > word(ended));
        let is_ongoing = latest.map(|latest| latest.end == 0).or_else(by_timers);
        let operation = self.operation();
        let of_operation = operation.and_then(|operation| self.count_of(operation)).unwrap_or(0);
        SafepointCounts { count, reaching, total, between, is_ongoing, latest, operation, of_operation }
    }

    /// How many safepoints of a type of operation have begun; `None` past the last type.
    pub fn count_of(&self, operation: u32) -> Option<u64> {
        element(self.operation_counts?, operation)
    }

    fn operation(&self) -> Option<u32> {
        match self.operations.as_ref()? {
            Operations::Recorded { latest, .. } => int(*latest),
            Operations::ByClass { current, classes } => {
                let table = Address(word(follow(*current)?)?);
                classes.iter().position(|(span, _)| span.contains(table)).map(|index| index as u32)
            }
        }
    }

    /// The name of a type of VM operation.
    pub fn operation_name(&self, operation: u32) -> Option<String> {
        match self.operations.as_ref()? {
            Operations::Recorded { names, .. } => {
                Some(Text::at(Address(element(*names, operation)?)).as_str().to_owned())
            }
            Operations::ByClass { classes, .. } => {
                classes.get(operation as usize).map(|(_, name)| name.clone())
            }
        }
    }
}

fn element(words: Span, index: u32) -> Option<u64> {
    word(Some(words.start.words(index.into())).filter(|&at| words.contains(at))?)
}
