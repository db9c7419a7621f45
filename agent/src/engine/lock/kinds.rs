//! Tells a thread that is parked for a lock from one that waits for a condition, a latch or a task.

use crate::jvm::jni::{Field, Global, Jni, Object};

/// The classes and fields that tell.
pub struct LockKinds {
    blocker: Field,
    ownable: Global,
    owner: Field,
    reentrant: [Global; 2],
    stamped: Global,
}

impl LockKinds {
    /// `None` if the JDK's locks are not as they have been since Java 8.
    pub fn find(jni: Jni) -> Option<LockKinds> {
        jni.frame(|| {
            let class = |name| jni.global(jni.class(name)?);
            let ownable = class(c"java/util/concurrent/locks/AbstractOwnableSynchronizer")?;
            Some(LockKinds {
                blocker: jni.field(jni.class(c"java/lang/Thread")?, c"parkBlocker", c"Ljava/lang/Object;")?,
                owner: jni.field(ownable.object(), c"exclusiveOwnerThread", c"Ljava/lang/Thread;")?,
                ownable,
                reentrant: [
                    class(c"java/util/concurrent/locks/ReentrantLock$Sync")?,
                    class(c"java/util/concurrent/locks/ReentrantReadWriteLock$Sync")?,
                ],
                stamped: class(c"java/util/concurrent/locks/StampedLock")?,
            })
        })
    }

    /// The lock that a thread is parked for. This makes up to two local references.
    ///
    /// Latches and semaphores share the queue of locks, but have no owner. So any other synchronizer
    /// is a lock while a thread owns it.
    pub fn awaited_by(&self, jni: Jni, thread: Object) -> Option<Object> {
        let blocker = jni.object(thread, self.blocker)?;
        let is = |class: &Global| jni.is_instance(blocker, class.object());
        let is_lock = match is(&self.ownable) {
            true => self.reentrant.iter().any(is) || jni.object(blocker, self.owner).is_some(),
            false => is(&self.stamped),
        };
        is_lock.then_some(blocker)
    }
}
