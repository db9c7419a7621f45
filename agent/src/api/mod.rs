//! What the Java API and the OpenTelemetry bridge do: spans and labels on the calling thread, and recordings.

use jprof_profile::model::SpanKind;
use jprof_profile::transform::printable;

use crate::control::application::{self, Outcome};
use crate::control::executors;
use crate::frameworks;
use crate::jvm::api_natives::Api;
use crate::jvm::{Jni, Jvm};
use crate::spans::{self, Caller, TextId, Token};

/// The constants of `Agent.java`.
const START: i32 = 0;
const DUMP: i32 = 1;
const STOP: i32 = 2;
const UNKNOWN_TEXT: u64 = u64::MAX;

/// The agent's side of the jars.
pub struct Natives;

/// A text that the recording knows. An id of 0 would match any free place among those.
#[inline]
fn known(id: u64) -> Option<TextId> {
    Some(TextId(id)).filter(|&text| id != 0 && spans::is_known(text))
}

impl Api for Natives {
    fn control(jni: Jni, verb: i32, options: &str) -> String {
        let outcome = match (verb, Jvm::get()) {
            (START, Some(jvm)) => application::start(jvm, jni, options).map(|()| Outcome::default()),
            (DUMP, _) => application::dump(options),
            (STOP, _) => application::stop(options),
            _ => Err("the agent is older than the API's jar; use both of one release".into()),
        };
        match outcome {
            Ok(Outcome { files, losses }) => {
                let head = format!("+{}", printable(&losses.join("; ")));
                files.iter().fold(head, |answer, file| answer + "\0" + file)
            }
            Err(message) => format!("-{}", printable(&message)),
        }
    }

    fn text(bytes: &[u8]) -> u64 {
        // Every recording's first span or label comes here first.
        executors::want();
        spans::text(bytes).map_or(0, |id| id.0)
    }

    #[inline]
    fn span(jni: Jni, thread: u64, is_request: bool, name: u64) -> u64 {
        let kind = if is_request { SpanKind::Request } else { SpanKind::Custom };
        let Some(name) = known(name) else { return UNKNOWN_TEXT };
        let thread = Caller::new(jni, thread);
        let token = thread.enter(kind, name);
        if is_request && token != Token::NONE {
            thread.name_request(name, frameworks::DECLARED_RANK);
        }
        token.0
    }

    #[inline]
    fn label(jni: Jni, thread: u64, key: u64, value: u64) -> u64 {
        known(key)
            .zip(known(value))
            .map_or(UNKNOWN_TEXT, |(key, value)| Caller::new(jni, thread).label(key, value).0)
    }

    #[inline]
    fn link(jni: Jni, thread: u64, trace: u128, span: u64) -> u64 {
        Caller::new(jni, thread).link(trace, span).0
    }

    #[inline]
    fn exit(jni: Jni, thread: u64, token: u64) {
        Caller::new(jni, thread).close(Token(token));
    }
}
