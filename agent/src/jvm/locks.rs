//! Tells a thread that is parked for a lock from one that waits for a condition, a latch or a task.

use jni::ids::JFieldID;
use jni::objects::{JClass, JObject, JThread};

use super::env::Jni;
use super::lookup;
use super::references::Global;

/// The classes of `java.util.concurrent`'s locks, and the fields that lead to them.
pub struct LockClasses {
    blocker: JFieldID,
    ownable: Global<JClass<'static>>,
    owner: JFieldID,
    reentrant: [Global<JClass<'static>>; 2],
    stamped: Global<JClass<'static>>,
}

impl LockClasses {
    /// `None` if the JDK's locks are not as they have been since Java 8.
    pub fn find(jni: Jni) -> Option<LockClasses> {
        jni.frame(|env| {
            let thread = lookup::class(env, c"java/lang/Thread")?;
            let mut class = |name| Global::new(jni, &lookup::class(env, name)?);
            let ownable = class(c"java/util/concurrent/locks/AbstractOwnableSynchronizer")?;
            Some(LockClasses {
                reentrant: [
                    class(c"java/util/concurrent/locks/ReentrantLock$Sync")?,
                    class(c"java/util/concurrent/locks/ReentrantReadWriteLock$Sync")?,
                ],
                stamped: class(c"java/util/concurrent/locks/StampedLock")?,
                blocker: lookup::field(env, &thread, c"parkBlocker", c"Ljava/lang/Object;")?,
                owner: lookup::field(env, &ownable, c"exclusiveOwnerThread", c"Ljava/lang/Thread;")?,
                ownable,
            })
        })
    }

    /// Lends the lock that a thread is parked for to `work`, if there is one.
    pub fn with_awaited<T>(&self, jni: Jni, thread: &JThread, work: impl FnOnce(&JObject) -> T) -> Option<T> {
        let if_lock = |blocker: &JObject| self.is_lock(jni, blocker).then(|| work(blocker));
        // SAFETY: the field is `Thread`'s, and holds a reference.
        unsafe { jni.with_field(thread, self.blocker, if_lock) }?
    }

    /// Whether a thread is parked for a lock.
    pub fn is_awaiting(&self, jni: Jni, thread: &JThread) -> bool {
        self.with_awaited(jni, thread, |_| ()).is_some()
    }

    /// Latches and semaphores share the queue of locks, but have no owner. So any other synchronizer is a lock while a
    /// thread owns it.
    fn is_lock(&self, jni: Jni, blocker: &JObject) -> bool {
        let is = |class: &Global<JClass<'static>>| jni.is_instance(blocker, class);
        if !is(&self.ownable) {
            return is(&self.stamped);
        }
        // SAFETY: the blocker is of the class that has the field, which holds a reference.
        self.reentrant.iter().any(is) || unsafe { jni.with_field(blocker, self.owner, |_| ()) }.is_some()
    }
}
