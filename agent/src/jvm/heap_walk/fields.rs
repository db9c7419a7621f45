//! What a reference field means for a path.

/// A field's position in the table of fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FieldId(pub u32);

/// A declared field that holds a reference.
#[derive(Clone, Copy)]
pub struct Field {
    /// The position of the class that declares it.
    pub class: u32,
    /// Its id in JVMTI.
    pub id: u64,
    pub role: Role,
}

/// How a field is followed and shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Plain,
    /// It leads from node to node inside one of the JDK's collections, and is left out.
    Internal,
    /// It leads to another object of its own class. A run of such fields is one step.
    Link,
    /// It keeps nothing alive, and is not followed.
    Weak,
    /// It keeps its object until memory is short or a finalizer has run, and is followed last.
    Soft,
    /// A thread's map of thread-locals.
    ThreadLocals,
    /// The value in an entry of that map.
    ThreadLocalValue,
    /// A static field that holds a `ThreadLocal`.
    ThreadLocalKey,
}

impl Role {
    /// The role of an instance field, by the internal name of its class, its own name and its type's signature.
    pub fn of(class: &str, name: &str, signature: &str) -> Role {
        let held =
            signature.trim_start_matches('[').strip_prefix('L').map_or("", |it| it.trim_end_matches(';'));
        let outer = |name: &'_ str| name.split_once('$').map(|(outer, _)| outer.to_owned());
        let is_node = || ["Node", "Entry", "Index", "TreeBin"].iter().any(|end| class.ends_with(end));
        match (class, name) {
            ("java/lang/ref/Reference", "referent") => Role::Weak,
            // The collector's own list of references that are about to be queued.
            ("java/lang/ref/Reference", "discovered") => Role::Soft,
            ("java/lang/Thread", "threadLocals" | "inheritableThreadLocals") => Role::ThreadLocals,
            ("java/lang/ThreadLocal$ThreadLocalMap$Entry", "value") => Role::ThreadLocalValue,
            // A string and its bytes are one thing to a reader.
            ("java/lang/String", "value") => Role::Internal,
            _ if class.starts_with("java/util/")
                && is_node()
                && outer(class).is_some_and(|it| Some(it) == outer(held)) =>
            {
                Role::Internal
            }
            _ if held == class => Role::Link,
            _ => Role::Plain,
        }
    }

    /// The role of a static field.
    pub fn of_static(signature: &str) -> Role {
        if signature.ends_with("ThreadLocal;") { Role::ThreadLocalKey } else { Role::Plain }
    }

    /// The role that the field has in a subclass.
    pub fn inherited_by(self, class: &str) -> Role {
        match (self, class) {
            (Role::Weak, "java/lang/ref/SoftReference" | "java/lang/ref/FinalReference") => Role::Soft,
            _ => self,
        }
    }
}

/// The one name for all of a collection's ways to its nodes, so that the collection is one path.
pub fn usual_entrance(field: &str) -> &str {
    match field {
        "java.util.LinkedHashMap.head" | "java.util.LinkedHashMap.tail" => "java.util.HashMap.table",
        "java.util.LinkedList.last" => "java.util.LinkedList.first",
        "java.util.concurrent.ConcurrentHashMap.nextTable" => "java.util.concurrent.ConcurrentHashMap.table",
        "java.util.concurrent.ConcurrentLinkedDeque.tail" => {
            "java.util.concurrent.ConcurrentLinkedDeque.head"
        }
        "java.util.concurrent.ConcurrentLinkedQueue.tail" => {
            "java.util.concurrent.ConcurrentLinkedQueue.head"
        }
        "java.util.concurrent.LinkedBlockingDeque.last" => "java.util.concurrent.LinkedBlockingDeque.first",
        "java.util.concurrent.LinkedBlockingQueue.last" => "java.util.concurrent.LinkedBlockingQueue.head",
        "java.util.concurrent.LinkedTransferQueue.tail" => "java.util.concurrent.LinkedTransferQueue.head",
        other => other,
    }
}
