//! A chunk's types, and the decoding of any value by its type.

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, Fault};
use crate::formats::jfr::METADATA_EVENT;

/// The JDK's elements nest four deep, and its values three.
const DEEPEST_NESTING: usize = 16;
const MAX_ELEMENTS: usize = 1 << 19;
/// A long name counts as several elements.
const BYTES_PER_ELEMENT: usize = 32;
const LONGEST_NAME: usize = 1024;
const STRING: &str = "java.lang.String";

/// How a value is encoded.
#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Number,
    Byte,
    /// A float or a double, of this many bytes.
    Real(usize),
    Text,
    Pooled,
    Fields,
}

/// A field of a type.
pub struct Field {
    pub name: String,
    /// The id of its type.
    pub class: u64,
    is_array: bool,
    encoding: Encoding,
}

/// A type.
pub struct Class {
    pub name: String,
    pub fields: Vec<Field>,
    /// Whether it has fields, and each is one number in the file.
    pub is_all_numbers: bool,
}

impl Class {
    /// The position of the field with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }
}

/// A field's value, as far as a profile can need it.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Null, or a `double`.
    Other,
    Number(u64),
    Float(f32),
    /// A type's id, and the offset in the file of its fields.
    Structure(u64, u64),
    Text(Box<str>),
    /// A type's id and a key in its pool.
    Pooled(u64, u64),
    /// The elements are the `bytes` bytes at `offset` in the file.
    Array {
        offset: u64,
        bytes: u32,
        length: u32,
    },
}

impl Value {
    /// The bytes that its text takes on the heap.
    pub fn text_bytes(&self) -> usize {
        const PER_ALLOCATION: usize = 24;
        if let Value::Text(text) = self { PER_ALLOCATION + text.len() } else { 0 }
    }

    /// The number or the key; else 0.
    pub fn number(&self) -> u64 {
        match *self {
            Value::Number(number) | Value::Pooled(_, number) => number,
            _ => 0,
        }
    }
}

/// Every type of a chunk, by id.
#[derive(Default)]
pub struct Metadata {
    pub classes: FxHashMap<u64, Class>,
    ids: FxHashMap<String, u64>,
    string_id: u64,
}

impl Metadata {
    /// Reads the metadata event.
    pub fn parse(cursor: &mut Cursor) -> Result<Metadata, Fault> {
        let (_size, id) = (cursor.number()?, cursor.number()?);
        if id != METADATA_EVENT {
            return Err(Fault::Invalid("the metadata is not where the header says"));
        }
        cursor.skip_numbers(3)?;
        let mut tree = Tree { strings: Vec::new(), elements: 0, metadata: Metadata::default() };
        for _ in 0..cursor.count()? {
            tree.count_element()?;
            let encoding = cursor.byte()?;
            tree.strings.push(if encoding == 0 { String::new() } else { cursor.text(encoding)? });
        }
        tree.element(cursor, None, 0)?;
        let mut metadata = tree.metadata;
        metadata.link();
        Ok(metadata)
    }

    /// The id of the type with this name.
    pub fn id(&self, name: &str) -> Option<u64> {
        self.ids.get(name).copied()
    }

    /// The type with this id.
    pub fn class(&self, id: u64) -> Result<&Class, Fault> {
        self.classes.get(&id).ok_or(Fault::Invalid("a value has a type that the metadata does not declare"))
    }

    /// Replaces `values` by the next record's: one for each field, or the one value of a primitive.
    pub fn record(&self, class: &Class, cursor: &mut Cursor, values: &mut Vec<Value>) -> Result<(), Fault> {
        values.clear();
        if class.fields.is_empty() {
            values.push(self.single(encoding_of(&class.name), 0, cursor, 0)?);
        }
        for field in &class.fields {
            match field.encoding {
                Encoding::Number if !field.is_array => values.push(Value::Number(cursor.number()?)),
                Encoding::Pooled if !field.is_array => {
                    values.push(Value::Pooled(field.class, cursor.number()?))
                }
                _ => values.push(self.field(field, cursor, 0)?),
            }
        }
        Ok(())
    }

    #[inline]
    fn field(&self, field: &Field, cursor: &mut Cursor, depth: usize) -> Result<Value, Fault> {
        if !field.is_array {
            return self.single(field.encoding, field.class, cursor, depth);
        }
        let (length, offset) = (cursor.count()?, cursor.offset());
        match self.classes.get(&field.class) {
            Some(class) if field.encoding == Encoding::Fields && class.is_all_numbers => {
                cursor.skip_numbers(length.saturating_mul(class.fields.len()))?;
            }
            _ => (0..length)
                .try_for_each(|_| self.single(field.encoding, field.class, cursor, depth).map(drop))?,
        }
        let bytes = u32::try_from(cursor.offset() - offset).map_err(|_| Fault::Short)?;
        Ok(Value::Array { offset, bytes, length: length as u32 })
    }

    #[inline]
    fn single(&self, encoding: Encoding, id: u64, cursor: &mut Cursor, depth: usize) -> Result<Value, Fault> {
        Ok(match encoding {
            Encoding::Number => Value::Number(cursor.number()?),
            Encoding::Pooled => Value::Pooled(id, cursor.number()?),
            Encoding::Byte => Value::Number(cursor.byte()?.into()),
            Encoding::Real(size) => cursor
                .take(size)?
                .try_into()
                .map_or(Value::Other, |bytes| Value::Float(f32::from_be_bytes(bytes))),
            Encoding::Text => match cursor.byte()? {
                0 => Value::Other,
                2 => Value::Pooled(self.string_id, cursor.number()?),
                encoding => Value::Text(cursor.text(encoding)?.into()),
            },
            Encoding::Fields => {
                let structure = Value::Structure(id, cursor.offset());
                self.skip_structure(id, cursor, depth + 1).map(|()| structure)?
            }
        })
    }

    /// Every value takes at least a byte, so the time that this takes is bounded by the input's size.
    fn skip_structure(&self, id: u64, cursor: &mut Cursor, depth: usize) -> Result<(), Fault> {
        let class = self.class(id)?;
        if class.fields.is_empty() || depth > DEEPEST_NESTING {
            return Err(Fault::Invalid("a type is empty or contains itself"));
        }
        class.fields.iter().try_for_each(|field| self.field(field, cursor, depth).map(drop))
    }

    /// Gives each field its encoding, now that every type has a name.
    fn link(&mut self) {
        let encodings: FxHashMap<u64, Encoding> =
            self.classes.iter().map(|(&id, class)| (id, encoding_of(&class.name))).collect();
        for class in self.classes.values_mut() {
            for field in class.fields.iter_mut().filter(|field| field.encoding != Encoding::Pooled) {
                field.encoding = encodings.get(&field.class).copied().unwrap_or(Encoding::Fields);
            }
            let is_number = |field: &Field| matches!(field.encoding, Encoding::Number | Encoding::Pooled);
            class.is_all_numbers = !class.fields.is_empty()
                && class.fields.iter().all(|field| is_number(field) && !field.is_array);
        }
        self.string_id = self.id(STRING).unwrap_or(0);
    }
}

/// Oracle's JDK 9 and 10 have today's types under other prefixes.
fn current_name(name: String) -> String {
    let renamed = |(old, new): (&str, &str)| Some(new.to_owned() + name.strip_prefix(old)?);
    [("com.oracle.jdk.", "jdk."), ("com.oracle.jfr.types.", "jdk.types.")]
        .into_iter()
        .find_map(renamed)
        .unwrap_or(name)
}

fn encoding_of(class: &str) -> Encoding {
    match class {
        "char" | "short" | "int" | "long" => Encoding::Number,
        "boolean" | "byte" => Encoding::Byte,
        "float" => Encoding::Real(4),
        "double" => Encoding::Real(8),
        STRING => Encoding::Text,
        _ => Encoding::Fields,
    }
}

/// The metadata's tree of elements, while it is read.
struct Tree {
    strings: Vec<String>,
    elements: usize,
    metadata: Metadata,
}

impl Tree {
    fn count_element(&mut self) -> Result<(), Fault> {
        self.elements += 1;
        if self.elements > MAX_ELEMENTS { Err(Fault::Invalid("the metadata is too large")) } else { Ok(()) }
    }

    fn string(&self, cursor: &mut Cursor) -> Result<&str, Fault> {
        let string = self.strings.get(cursor.number()? as usize).map(String::as_str);
        string.ok_or(Fault::Invalid("the metadata refers to a string that it lacks"))
    }

    /// Reads an element whose parent, if that is a class, has the id `owner`.
    fn element(&mut self, cursor: &mut Cursor, owner: Option<u64>, depth: usize) -> Result<(), Fault> {
        self.count_element()?;
        let tag = self.string(cursor)?;
        let (is_class, is_field) = (tag == "class", tag == "field");
        let mut field = Field { name: String::new(), class: 0, is_array: false, encoding: Encoding::Fields };
        for _ in 0..cursor.count()? {
            match (self.string(cursor)?, self.string(cursor)?) {
                (_, value) if value.len() > LONGEST_NAME => {}
                ("name", name) => name.clone_into(&mut field.name),
                ("id" | "class", id) => field.class = id.parse().unwrap_or(0),
                ("dimension", dimension) => field.is_array = dimension != "0",
                ("constantPool", "true") => field.encoding = Encoding::Pooled,
                _ => {}
            }
        }
        let id = field.class;
        self.elements += field.name.len() / BYTES_PER_ELEMENT;
        if is_class {
            let name = current_name(field.name);
            self.metadata.ids.entry(name.clone()).or_insert(id);
            self.metadata.classes.insert(id, Class { name, fields: Vec::new(), is_all_numbers: false });
        } else if is_field && let Some(class) = owner.and_then(|id| self.metadata.classes.get_mut(&id)) {
            class.fields.push(field);
        }
        if depth > DEEPEST_NESTING {
            return Err(Fault::Invalid("the metadata nests too deeply"));
        }
        (0..cursor.count()?).try_for_each(|_| self.element(cursor, is_class.then_some(id), depth + 1))
    }
}
