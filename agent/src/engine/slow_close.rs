//! Closes the events of kprobes and uprobes on a thread of their own.
//!
//! Each thread's event is a probe of its own, and closing one waits for RCU grace periods. With hundreds of threads, the
//! control thread would sleep through the time that the JVM's exit gives it.

use std::sync::Mutex;

use crate::sync::lock;
use crate::threads;

struct Queue {
    waiting: Vec<Box<dyn Send>>,
    has_thread: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: Vec::new(), has_thread: false });

/// Drops what holds an event that has been turned off: soon, or at once if no thread can be started.
pub fn close(held: impl Send + 'static) {
    let had_thread = {
        let mut queue = lock(&QUEUE);
        queue.waiting.push(Box::new(held));
        std::mem::replace(&mut queue.has_thread, true)
    };
    if !had_thread && threads::spawn("jprof-close", close_all).is_err() {
        close_all();
    }
}

fn close_all() {
    let next = || {
        let mut queue = lock(&QUEUE);
        queue.has_thread = !queue.waiting.is_empty();
        queue.waiting.pop()
    };
    std::iter::from_fn(next).for_each(drop);
}
