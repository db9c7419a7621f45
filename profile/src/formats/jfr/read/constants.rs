//! A chunk's constant pools, and the model's threads and functions that their entries stand for.

use rustc_hash::FxHashMap;

use super::cursor::{ChunkBuffer, Fault};
use super::metadata::{Class, Metadata, Value};
use super::trace_index::{StackPlace, TraceIndex};
use crate::formats::input::{Builder, Problem};
use crate::formats::jfr::names;
use crate::model::{FrameKind, Function, Thread};

/// The constants of a chunk.
pub struct Constants<'a> {
    pub metadata: &'a Metadata,
    pub stacks: TraceIndex,
    /// The keys in the first pool of threads, in which the JDK lists those that are there as the chunk begins.
    pub first_threads: Vec<u64>,
    /// For a type and a key, where the entry's values begin.
    entries: FxHashMap<(u64, u64), usize>,
    values: Vec<Value>,
    text_bytes: usize,
}

/// The fields of an event or a constant. Whatever is missing is empty or zero.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    constants: &'a Constants<'a>,
    class: Option<&'a Class>,
    values: &'a [Value],
}

impl<'a> Record<'a> {
    fn value(&self, field: &str) -> &'a Value {
        self.class.and_then(|class| self.values.get(class.position(field)?)).unwrap_or(&Value::Other)
    }

    pub fn exists(&self) -> bool {
        self.class.is_some()
    }

    pub fn has(&self, field: &str) -> bool {
        self.class.is_some_and(|class| class.position(field).is_some())
    }

    pub fn number(&self, field: &str) -> u64 {
        self.value(field).number()
    }

    pub fn real(&self, field: &str) -> f64 {
        if let Value::Float(number) = *self.value(field) { number.into() } else { 0.0 }
    }

    /// Reads a field that has fields of its own, in a record that ends at `end`.
    pub fn structure(
        &self,
        field: &str,
        buffer: &mut ChunkBuffer,
        end: u64,
        values: &'a mut Vec<Value>,
    ) -> Result<Record<'a>, Problem> {
        let Value::Structure(id, mut offset) = *self.value(field) else {
            return Ok(self.constants.follow(&Value::Other));
        };
        let metadata = self.constants.metadata;
        let class = buffer.parse(&mut offset, end, |cursor| {
            let class = metadata.class(id)?;
            metadata.record(class, cursor, values).map(|()| class)
        })?;
        Ok(self.constants.record(class, values))
    }

    pub fn text(&self, field: &str) -> &'a str {
        self.constants.text(self.value(field))
    }

    pub fn follow(&self, field: &str) -> Record<'a> {
        self.constants.follow(self.value(field))
    }
}

impl<'a> Constants<'a> {
    pub fn new(metadata: &'a Metadata) -> Constants<'a> {
        Constants {
            metadata,
            stacks: TraceIndex::default(),
            first_threads: Vec::new(),
            entries: FxHashMap::default(),
            values: Vec::new(),
            text_bytes: 0,
        }
    }

    /// Takes in the checkpoint whose fields are from `offset` to `end`. A key's last entry counts.
    pub fn add_checkpoint(
        &mut self,
        buffer: &mut ChunkBuffer,
        mut offset: u64,
        end: u64,
        builder: &mut Builder,
    ) -> Result<(), Problem> {
        let (metadata, mut values) = (self.metadata, Vec::new());
        let pools = buffer.parse(&mut offset, end, |cursor| {
            // Start time, duration, the distance to the checkpoint before, and flags.
            cursor.skip_numbers(3)?;
            cursor.byte()?;
            cursor.number()
        })?;
        for _ in 0..pools {
            let (id, class, count) = buffer.parse(&mut offset, end, |cursor| {
                let id = cursor.number()?;
                Ok::<_, Fault>((id, metadata.class(id)?, cursor.number()?))
            })?;
            let frames = class.position("frames").filter(|_| class.name == "jdk.types.StackTrace");
            let truncated = class.position("truncated");
            let is_first_threads = class.name == "java.lang.Thread" && self.first_threads.is_empty();
            for _ in 0..count {
                let key = buffer.parse(&mut offset, end, |cursor| {
                    let key = cursor.number()?;
                    metadata.record(class, cursor, &mut values).map(|()| key)
                })?;
                if let Some(&Value::Array { offset, bytes, length }) = frames.map(|at| &values[at]) {
                    let truncated = truncated.is_some_and(|at| values[at].number() != 0);
                    self.stacks.places.push(StackPlace::new(key, offset, bytes, length, truncated));
                } else {
                    self.first_threads.extend(is_first_threads.then_some(key));
                    self.entries.insert((id, key), self.values.len());
                    self.text_bytes += values.iter().map(Value::text_bytes).sum::<usize>();
                    self.values.append(&mut values);
                }
                builder.hold(self.footprint())?;
            }
        }
        Ok(())
    }

    /// About how many bytes they take, with what a reader keeps for each.
    pub fn footprint(&self) -> usize {
        const PER_ENTRY: usize = 96;
        const PER_TRACE: usize = 40;
        PER_ENTRY * self.entries.len()
            + size_of_val(&self.values[..])
            + self.text_bytes
            + PER_TRACE * self.stacks.places.len()
    }

    /// These values, as fields of this type.
    pub fn record<'r>(&'r self, class: &'r Class, values: &'r [Value]) -> Record<'r> {
        Record { constants: self, class: Some(class), values }
    }

    /// The entry that a value refers to.
    pub fn follow(&self, value: &Value) -> Record<'_> {
        if let Value::Pooled(id, key) = *value
            && let Some(&start) = self.entries.get(&(id, key))
        {
            return Record {
                constants: self,
                class: self.metadata.classes.get(&id),
                values: &self.values[start..],
            };
        }
        Record { constants: self, class: None, values: &[] }
    }

    /// The entry of the type with this name.
    pub fn entry(&self, class: &str, key: u64) -> Record<'_> {
        self.follow(&self.metadata.id(class).map_or(Value::Other, |id| Value::Pooled(id, key)))
    }

    /// A string, which may be behind a symbol and then the string pool.
    pub fn text<'r>(&'r self, value: &'r Value) -> &'r str {
        let chain = std::iter::successors(Some(value), |value| self.follow(value).values.first());
        let mut texts =
            chain.take(3).filter_map(|value| if let Value::Text(text) = value { Some(text) } else { None });
        texts.next().map_or("", |text| text)
    }

    /// Whether the pool of the type with this name has an entry with this text.
    pub fn has_text(&self, class: &str, text: &str) -> bool {
        let id = self.metadata.id(class);
        self.entries.iter().any(|(key, &start)| Some(key.0) == id && self.text(&self.values[start]) == text)
    }

    /// The thread with this key.
    pub fn thread(&self, key: u64) -> Thread {
        let entry = self.entry("java.lang.Thread", key);
        let name = Some(entry.text("javaName")).filter(|name| !name.is_empty());
        let os_id = entry.number("osThreadId").try_into().unwrap_or(0);
        // async-profiler makes up a name for a thread that it knows none for.
        let os_name = Some(entry.text("osName")).filter(|&name| name != format!("[tid={os_id}]"));
        Thread {
            name: name.or(os_name).unwrap_or_default().to_owned(),
            os_id,
            java_id: Some(entry.number("javaThreadId")).filter(|&id| id as i64 > 0).unwrap_or(0),
            is_virtual: entry.number("virtual") != 0,
        }
    }

    /// The function of the method with this key when it is in a frame of this kind, and any kind that it has instead.
    pub fn function(&self, key: u64, kind: FrameKind) -> (Function, Option<FrameKind>) {
        let method = self.entry("jdk.types.Method", key);
        if !method.exists() {
            return (Function::named("[unknown]"), Some(FrameKind::Pseudo));
        }
        let (owner, descriptor) = (method.follow("type").text("name"), method.text("descriptor"));
        let detail = self.entry("jprof.types.MethodDetail", key);
        let is_own = self.metadata.id("jprof.types.MethodDetail").is_some();
        let (class, signature, file, kind) = if detail.exists() {
            let special = (detail.number("kind") as i32).checked_sub(1).and_then(|kind| kind.try_into().ok());
            let file = (detail.number("file") != 0).then(|| detail.text("file"));
            (detail.text("class"), detail.text("signature"), file, special)
        } else if is_own || kind.is_java() && !owner.is_empty() {
            (owner, if names::is_descriptor(descriptor) { descriptor } else { "" }, None, None)
        } else {
            // async-profiler names no library for generated code, nor for a walk that failed.
            let is_stub = owner.is_empty() && kind != FrameKind::Kernel;
            ("", "", Some(owner), is_stub.then_some(FrameKind::Stub))
        };
        let function = Function {
            class: class.to_owned(),
            name: method.text("name").to_owned(),
            signature: signature.to_owned(),
            file: file.map_or_else(|| names::usual_source_file(class), str::to_owned),
            modifiers: method.number("modifiers") as u16,
        };
        (function, kind)
    }
}
