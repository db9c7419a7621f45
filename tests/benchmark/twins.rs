//! Two JVMs that run one program side by side, so that a machine whose speed wanders can compare them.

use std::fs;
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::contender::{Contender, Event, FIXED_ALLOC, REQUESTS, jdk};
use crate::delivered::Delivered;
use crate::harness::{Java, Jvm};
use crate::recording::Recording;
use crate::scheduler::{confine, process_seconds, thread_seconds, threads, two_cores};
use crate::table::{Round, Table};
use crate::user::User;

/// The file in which each keeps the count of its work.
const PROGRESS: &str = "progress";
/// How often in a second each comes back to a core: a prime, so that no sampler's period stays in step.
const RETURNS_PER_SECOND: u32 = 23;
/// The JIT counts as quiet once it takes less than this share of each twin's time.
const QUIET_JIT: f64 = 0.02;
/// From the JVMs' start.
const LONGEST_WARM_UP: Duration = Duration::from_secs(70);

/// How the twins come to meet the same noise.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// They share one core, and the program itself takes turns with its twin.
    OneCore,
    /// Each works all the time on a core of its own, and they keep changing places.
    Swapping,
}

/// What one twin did in a second.
#[derive(Clone, Copy)]
pub struct Lap {
    /// Tasks or requests.
    pub work: f64,
    /// The CPU time of the whole process, and of its profiler's processes.
    pub seconds: f64,
    /// The JIT's part of that.
    compiling: f64,
}

impl Lap {
    /// CPU time without the JIT's, whose last few compilations come at random, whether or not there is a profiler.
    pub fn seconds_per_task(self) -> f64 {
        (self.seconds - self.compiling) / self.work
    }
}

/// A row of the table.
pub struct Row<'a> {
    /// Its word in the arguments.
    pub name: &'static str,
    /// What is recorded; nothing, in the row that shows the noise.
    pub events: &'a [Event],
    /// By whom.
    pub contenders: &'a [Contender],
    /// How long each twin is measured for in each round. It is even, since jprof writes its file every 2 s.
    pub seconds: usize,
}

impl Row<'_> {
    /// Its events, for the row's name.
    fn title(&self) -> String {
        match self.events {
            [] => "no profiler".into(),
            [FIXED_ALLOC] => "`alloc` fixed at 512 KB".into(),
            [(event, _)] => format!("`{event}`"),
            _ => "all four events (JFR has no `wall`)".into(),
        }
    }
}

/// A way to compare the twins.
pub struct Line {
    /// The start of its name in the table.
    pub name: &'static str,
    /// What a task cost a twin.
    pub cost: fn(Lap) -> f64,
    /// The figure to print, from the profiled twin's cost over the other's.
    pub percentage: fn(f64) -> f64,
}

/// The JVMs.
pub struct Twins {
    pub jvms: [Jvm; 2],
    user: User,
    sharing: Sharing,
    cores: [usize; 2],
    compilers: [Vec<u32>; 2],
    started: Instant,
}

impl Twins {
    /// Starts the program of each side.
    pub fn start(user: User, sharing: Sharing, program: impl Fn(usize) -> Java) -> Twins {
        let flags = [&format!("-Dprogress={PROGRESS}"), "-XX:-UseDynamicNumberOfCompilerThreads"];
        let mut jvms = [0, 1].map(|side| user.java(jdk(), &program(side).flags(flags)).spawn());
        jvms.iter_mut().for_each(|jvm| _ = jvm.wait_for_line("READY"));
        let compilers = jvms.each_ref().map(|jvm| threads(jvm, " Compiler"));
        Twins { jvms, user, sharing, cores: two_cores(), compilers, started: Instant::now() }
    }

    /// Runs them until their JITs are quiet.
    pub fn warm_up(&self) {
        self.wait_for_jit(self.started);
    }

    fn wait_for_jit(&self, since: Instant) {
        let mut quiet_seconds = 0;
        while since.elapsed() < LONGEST_WARM_UP {
            let is_quiet = self.lap([None, None]).iter().all(|lap| lap.compiling < QUIET_JIT * lap.seconds);
            quiet_seconds = if is_quiet { quiet_seconds + 1 } else { 0 };
            if quiet_seconds == 3 {
                return;
            }
        }
        eprintln!("The JIT is still busy after {LONGEST_WARM_UP:?}, which adds noise.");
    }

    /// Runs them for a second.
    pub fn lap(&self, recordings: [Option<&Recording>; 2]) -> [Lap; 2] {
        let threads = self.jvms.each_ref().map(|jvm| threads(jvm, ""));
        let place = |turn: usize| {
            for side in [0, 1] {
                let core = if self.sharing == Sharing::OneCore { 1 } else { (side + turn) % 2 };
                confine(&threads[side], self.cores[core]);
            }
        };
        let totals = || [0, 1].map(|side| self.totals(side, recordings[side]));
        let turns = if self.sharing == Sharing::OneCore { 1 } else { 2 * RETURNS_PER_SECOND };
        let (before, began) = (totals(), Instant::now());
        for turn in 0..turns {
            place(turn as usize);
            sleep((Duration::from_secs(1) * (turn + 1) / turns).saturating_sub(began.elapsed()));
        }
        let after = totals();
        [0, 1].map(|side| Lap {
            work: after[side].work - before[side].work,
            seconds: after[side].seconds - before[side].seconds,
            compiling: after[side].compiling - before[side].compiling,
        })
    }

    fn totals(&self, side: usize, recording: Option<&Recording>) -> Lap {
        let (jvm, compilers) = (&self.jvms[side], &self.compilers[side]);
        let progress = fs::File::open(jvm.path(PROGRESS)).unwrap();
        // The two that make up a ratio are read together.
        let (seconds, mut work) = (process_seconds(jvm.id()), [0; 8]);
        progress.read_exact_at(&mut work, 0).unwrap();
        Lap {
            work: u64::from_be_bytes(work) as f64,
            seconds: seconds + recording.map_or(0.0, Recording::seconds_outside),
            compiling: compilers.iter().filter_map(|&thread| thread_seconds(thread)).sum(),
        }
    }

    /// For each second, what this side did and what the other did.
    fn laps(&self, side: usize, recording: Option<&Recording>, seconds: usize) -> Vec<[Lap; 2]> {
        let recordings = [0, 1].map(|it| recording.filter(|_| it == side));
        let settling = recording.map_or(0, Recording::settling_seconds);
        let laps = Vec::from_iter((0..settling + seconds).map(|_| self.lap(recordings)));
        laps[settling..].iter().map(|laps| [laps[side], laps[1 - side]]).collect()
    }

    /// Measures a row, and prints a line for each of the ways to compare the twins.
    ///
    /// Each twin is profiled in turn, which cancels any difference between their compiled code.
    pub fn measure<const N: usize>(&self, table: &Table, row: &Row, lines: [Line; N]) {
        let figures = |[first, second]: [Vec<[Lap; 2]>; 2]| {
            lines.each_ref().map(|line| {
                let ratio = |[profiled, other]: [Lap; 2]| (line.cost)(profiled) / (line.cost)(other);
                let both = first.iter().zip(&second).map(|(&a, &b)| (ratio(a) * ratio(b)).sqrt());
                both.map(line.percentage).collect()
            })
        };
        let names = lines.each_ref().map(|line| self.user.row(&format!("{}, {}, %", line.name, row.title())));
        if row.events.is_empty() {
            let laps = || [0, 1].map(|side| self.laps(side, None, row.seconds));
            return table.control(names, || Round { figures: figures(laps()), delivered: None });
        }
        table.rows(names, row.contenders, |contender| {
            let mut delivered = Delivered::default();
            let laps = [0, 1].map(|side| {
                let recording = Recording::start(contender, self.user, &self.jvms[side], row.events);
                // Hooks discard the compiled code of the classes that they go into, and come out of.
                if row.events.contains(&REQUESTS) {
                    let began = Instant::now();
                    self.wait_for_jit(began);
                    eprintln!("The JIT was quiet {:.0?} after the hooks went in.", began.elapsed());
                }
                let laps = self.laps(side, Some(&recording), row.seconds);
                delivered.add(recording.stop(&self.jvms[side]));
                laps
            });
            Round { figures: figures(laps), delivered: Some(delivered) }
        });
    }

    /// Has each contender of the rows record both twins once, since a first recording loads code, hooks methods and
    /// discards compiled code. The warm-up then absorbs that.
    pub fn prime(&self, table: &Table, rows: &[Row]) {
        for contender in table.plan.contenders.iter().copied().filter(|&it| it != Contender::CpuClock) {
            let own = rows.iter().filter(|row| row.contenders.contains(&contender));
            let mut events = Vec::from_iter(own.flat_map(|row| row.events.iter().copied()));
            events.sort();
            events.dedup();
            for jvm in self.jvms.iter().filter(|_| !events.is_empty()) {
                contender.prepare(self.user, jvm);
                Recording::start(contender, self.user, jvm, &events).stop(jvm);
            }
        }
    }
}
