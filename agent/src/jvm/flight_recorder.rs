//! Starts and stops recordings of the JVM's own Flight Recorder, through `jdk.jfr`.
//!
//! Any of these calls may block for good once the JVM has begun to exit (JDK-8373439). So they need a thread of the
//! agent's that nothing waits for without a limit.

use std::ffi::CStr;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use jni::objects::JObject;
use jni::sys::jvalue;
use jprof_profile::model::TickClock;
use jprof_profile::options::{JvmEvents, ListedEvent};

use super::java_calls::Receiver::{New, On, Static};
use super::java_calls::{Java, in_frame, object};
use super::{GlobalObject, Jni, lookup};

const NO_RECORDER: &str = "this JVM has no Flight Recorder; use one with the module jdk.jfr and without \
                           -XX:-FlightRecorder, such as OpenJDK 8u262 or later, or remove jfrsync";
const UNKNOWN: &str = "jprof does not know this JVM's Flight Recorder; remove jfrsync";
const EXITING: &str = "the JVM is exiting";
/// How long a recording that something else is stopping, such as the JDK's shutdown hook, may take to be written.
const OTHER_STOP_WAIT: Duration = Duration::from_secs(5);
const STATE_POLL: Duration = Duration::from_millis(10);
const TO_EVENT: &CStr = c"(Ljava/lang/String;)Ljdk/jfr/EventSettings;";

/// What each recording is to have.
pub struct FlightRecorder {
    jni: Jni,
    configuration: Option<GlobalObject>,
    enabled: Vec<ListedEvent>,
    disabled: Vec<&'static str>,
    max_bytes: u64,
}

/// A `jdk.jfr.Recording` that has been started.
pub struct JvmRecording(GlobalObject);

impl FlightRecorder {
    /// Reads the configuration. Each recording keeps only its newest `max_bytes`.
    pub fn new(
        jni: Jni,
        events: &JvmEvents,
        disabled: Vec<&'static str>,
        max_bytes: u64,
    ) -> Result<Self, String> {
        let (configuration, enabled) = in_frame(jni, |java| {
            if java.is_exiting() {
                return Err(EXITING.into());
            }
            let class = java.class(c"jdk/jfr/FlightRecorder").map_err(|_| NO_RECORDER)?;
            // SAFETY: it takes nothing.
            if unsafe { java.call(Static(&class), c"isAvailable", c"()Z", &[]) }?.number == 0 {
                return Err(NO_RECORDER.into());
            }
            Ok(match events {
                JvmEvents::Configuration(name) => (Some(java.configuration(name)?), Vec::new()),
                JvmEvents::Listed(events) => (None, events.clone()),
            })
        })?;
        Ok(FlightRecorder { jni, configuration, enabled, disabled, max_bytes })
    }

    /// Starts a recording that is written to this file when it stops, even if that is at the JVM's exit.
    pub fn start(&self, destination: &Path) -> Result<JvmRecording, String> {
        let recording = in_frame(self.jni, |java| {
            if java.is_exiting() {
                return Err(EXITING.into());
            }
            let class = java.class(c"jdk/jfr/Recording")?;
            // SAFETY: the configuration is one.
            let made = unsafe {
                match &self.configuration {
                    Some(it) => {
                        java.call(New(&class), c"<init>", c"(Ljdk/jfr/Configuration;)V", &[object(it)])
                    }
                    None => java.call(New(&class), c"<init>", c"()V", &[]),
                }
            };
            java.keep(&made?.object).map(JvmRecording)
        })?;
        match self.set_going(&recording.0, destination) {
            Ok(()) => Ok(recording),
            Err(cause) => {
                self.discard(recording);
                Err(cause)
            }
        }
    }

    fn set_going(&self, recording: &JObject, destination: &Path) -> Result<(), String> {
        for ListedEvent { name, setting } in &self.enabled {
            // SAFETY: each of these takes strings.
            in_frame(self.jni, |java| unsafe {
                let name = java.string(name)?;
                let event = java.call(On(recording), c"enable", TO_EVENT, &[object(&name)])?.object;
                let Some((key, value)) = setting else { return Ok(()) };
                let (key, value) = (java.string(key)?, java.string(value)?);
                let descriptor = c"(Ljava/lang/String;Ljava/lang/String;)Ljdk/jfr/EventSettings;";
                java.call(On(&event), c"with", descriptor, &[object(&key), object(&value)]).map(drop)
            })?;
        }
        for name in &self.disabled {
            in_frame(self.jni, |java| {
                let name = java.string(name)?;
                // SAFETY: it takes a string.
                unsafe { java.call(On(recording), c"disable", TO_EVENT, &[object(&name)]) }.map(drop)
            })?;
        }
        in_frame(self.jni, |java| {
            let (name, path) = (java.string("jprof")?, java.path(&destination.to_string_lossy())?);
            for (method, descriptor, argument) in [
                (c"setName", c"(Ljava/lang/String;)V", object(&name)),
                (c"setToDisk", c"(Z)V", jvalue { z: true }),
                (c"setMaxSize", c"(J)V", jvalue { j: self.max_bytes as i64 }),
                (c"setDestination", c"(Ljava/nio/file/Path;)V", object(&path)),
                (c"setDumpOnExit", c"(Z)V", jvalue { z: true }),
            ] {
                // SAFETY: each argument is of the type beside it.
                unsafe { java.call(On(recording), method, descriptor, &[argument]) }?;
            }
            if java.is_exiting() {
                return Err(EXITING.into());
            }
            // SAFETY: it takes nothing.
            unsafe { java.call(On(recording), c"start", c"()V", &[]) }.map(drop)
        })
    }

    /// Returns once the recording is in its file. While the JVM exits, the JDK's shutdown hook is left to see to that.
    pub fn stop(&self, recording: JvmRecording) {
        // SAFETY: it takes nothing.
        let stop = |java: &mut Java| unsafe { java.call(On(&recording.0), c"stop", c"()Z", &[]) }.map(drop);
        let has_stopped =
            in_frame(self.jni, |java| if java.is_exiting() { Err(EXITING.into()) } else { stop(java) });
        let began = Instant::now();
        // A recording closes by itself once it has been written.
        while has_stopped.is_err() && !self.is_closed(&recording) && began.elapsed() < OTHER_STOP_WAIT {
            std::thread::sleep(STATE_POLL);
        }
        self.discard(recording);
    }

    fn is_closed(&self, recording: &JvmRecording) -> bool {
        // SAFETY: neither takes anything.
        let state = in_frame(self.jni, |java| unsafe {
            let state = java.call(On(&recording.0), c"getState", c"()Ljdk/jfr/RecordingState;", &[])?.object;
            java.describe(&state)
        });
        state.is_ok_and(|state| state == "CLOSED")
    }

    /// Ends a recording, if it has not ended, and does not write it.
    pub fn discard(&self, recording: JvmRecording) {
        let is_closed = self.is_closed(&recording);
        let _ = in_frame(self.jni, |java| {
            if is_closed || java.is_exiting() {
                return Ok(());
            }
            let (recording, nowhere) = (On(&recording.0), [object(&JObject::null())]);
            // SAFETY: the first takes a path or null, and the second nothing.
            unsafe {
                let _ = java.call(recording, c"setDestination", c"(Ljava/nio/file/Path;)V", &nowhere);
                java.call(recording, c"close", c"()V", &[]).map(drop)
            }
        });
    }

    /// The clock of the JVM's events, once a recording has been started.
    pub fn clock(&self) -> Result<TickClock, String> {
        // SAFETY: none of these takes anything.
        let read = in_frame(self.jni, |java| unsafe {
            let class = java.class(c"jdk/jfr/internal/JVM")?;
            // It is static from JDK 22 on.
            let frequency = java.call(Static(&class), c"getTicksFrequency", c"()J", &[]).or_else(|_| {
                let jvm = java.call(Static(&class), c"getJVM", c"()Ljdk/jfr/internal/JVM;", &[])?.object;
                java.call(On(&jvm), c"getTicksFrequency", c"()J", &[])
            });
            let ticks_per_second = frequency?.number as u64;
            // The thread may lose its processor between the two readings, so the quickest of a few pairs counts.
            let mut pair = || {
                let began = Instant::now();
                let ticks = java.call(Static(&class), c"counterTime", c"()J", &[]).ok()?.number as u64;
                let time = SystemTime::UNIX_EPOCH.elapsed().ok()?.into();
                Some((began.elapsed(), TickClock { time, ticks, ticks_per_second }))
            };
            Ok((0..5).filter_map(|_| pair()).min_by_key(|(took, _)| *took).map(|(_, clock)| clock))
        });
        read.ok().flatten().filter(|clock| clock.ticks_per_second > 0).ok_or_else(|| UNKNOWN.into())
    }
}

impl Java<'_, '_> {
    /// Whether the shutdown hooks have been started.
    fn is_exiting(&mut self) -> bool {
        let (name, descriptor) = (c"hooks", c"Ljava/util/IdentityHashMap;");
        lookup::class(self.env, c"java/lang/ApplicationShutdownHooks").is_some_and(|class| {
            lookup::static_field(self.env, &class, name, descriptor).is_some()
                && lookup::static_object(self.env, &class, name, descriptor).is_none()
        })
    }

    /// As for `jcmd JFR.start`, a name is that of one of the JDK's, or else of a file.
    fn configuration(&mut self, name: &str) -> Result<GlobalObject, String> {
        let (class, text, path) =
            (self.class(c"jdk/jfr/Configuration")?, self.string(name)?, self.path(name)?);
        let (by_name, by_path) = (
            c"(Ljava/lang/String;)Ljdk/jfr/Configuration;",
            c"(Ljava/nio/file/Path;)Ljdk/jfr/Configuration;",
        );
        // SAFETY: the first takes a string, and the second a path.
        let found = unsafe {
            self.call(Static(&class), c"getConfiguration", by_name, &[object(&text)])
                .or_else(|_| self.call(Static(&class), c"create", by_path, &[object(&path)]))
        };
        self.keep(&found.map_err(|cause| {
            format!("the JVM cannot read '{name}' ({cause}); give default, profile, or a .jfc file that it can read")
        })?.object)
    }
}
