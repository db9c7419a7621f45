//! Runs a `CompletableFuture`'s dependent stage in the context that made it, whichever thread completes its source.
//!
//! Each stage has a `tryFire`, which any thread may call at any time. Its fields tell what that call will do.

use std::ffi::CStr;

use super::handover::{self, Taker};
use crate::instrument::Call;
use crate::jvm::boot_field::BootField;
use crate::jvm::{Jni, Object};
use crate::spans::{self, Token};

const STAGE: &CStr = c"java/util/concurrent/CompletableFuture$UniCompletion";
const FUTURE: &CStr = c"Ljava/util/concurrent/CompletableFuture;";
/// Set until the stage is given to that executor.
static EXECUTOR: BootField = BootField::new(STAGE, c"executor", c"Ljava/util/concurrent/Executor;");
/// Set until the stage is done.
static DEPENDENT: BootField = BootField::new(STAGE, c"dep", FUTURE);
static SOURCE: BootField = BootField::new(STAGE, c"src", FUTURE);
static SECOND_SOURCE: BootField =
    BootField::new(c"java/util/concurrent/CompletableFuture$BiCompletion", c"snd", FUTURE);
static RESULT: BootField =
    BootField::new(c"java/util/concurrent/CompletableFuture", c"result", c"Ljava/lang/Object;");

/// The stage keeps its context for now. An entry's token is odd, so this is none.
const STILL_WAITING: Token = Token(2);
/// A stage that is run by the thread that completes its source has been in no queue.
const NEVER_QUEUED: u64 = u64::MAX;

fn is_complete(source: &BootField, jni: Jni, stage: &Object) -> bool {
    source.with_value(jni, stage, |future| RESULT.is_set(jni, future)) == Some(true)
}

fn fires(call: Call, stage: &Object, is_ready: impl Fn(Jni) -> bool) -> Token {
    let Some(key) = Taker::Task.waiting(call, stage) else { return Token::NONE };
    if !is_ready(call.jni) {
        STILL_WAITING
    } else if EXECUTOR.is_set(call.jni, stage) {
        spans::requeue(key);
        STILL_WAITING
    } else {
        handover::begin_future(call, stage, key, NEVER_QUEUED)
    }
}

/// For a stage with one source.
pub fn fires_after_one(call: Call, stage: &Object, _: &Object) -> Token {
    fires(call, stage, |jni| is_complete(&SOURCE, jni, stage))
}

/// For one that needs both of two.
pub fn fires_after_both(call: Call, stage: &Object, _: &Object) -> Token {
    fires(call, stage, |jni| is_complete(&SOURCE, jni, stage) && is_complete(&SECOND_SOURCE, jni, stage))
}

/// For one that needs either.
pub fn fires_after_either(call: Call, stage: &Object, _: &Object) -> Token {
    fires(call, stage, |jni| is_complete(&SOURCE, jni, stage) || is_complete(&SECOND_SOURCE, jni, stage))
}

/// `tryFire` returns. A stage whose source has failed is done without having reached its executor.
pub fn has_fired(call: Call, token: Token, stage: &Object) {
    if token != STILL_WAITING {
        call.thread.exit(token);
    } else if !DEPENDENT.is_set(call.jni, stage) {
        Taker::Task.waiting(call, stage).into_iter().for_each(spans::forget);
    }
}
