//! The metadata event: the schema as a tree of elements with attributes.

use indexmap::IndexSet;

use super::encoder::Encoder;
use super::numbering::Numbering;
use super::schema::{DECLARATIONS, Declaration, Field, FieldType, Role, Type, attribute_fields};
use super::story_schema;
use crate::formats::jfr::METADATA_EVENT;

struct Element {
    name: &'static str,
    attributes: Vec<(String, String)>,
    children: Vec<Element>,
}

impl Element {
    fn new(name: &'static str, children: impl IntoIterator<Item = Element>) -> Element {
        Element { name, attributes: Vec::new(), children: children.into_iter().collect() }
    }

    fn with(mut self, name: &str, value: impl ToString) -> Element {
        self.attributes.push((name.to_owned(), value.to_string()));
        self
    }

    /// Gives the types that it declares or refers to their ids in the file.
    fn renumber(&mut self, numbering: &Numbering) {
        for (_, value) in self.attributes.iter_mut().filter(|(name, _)| name == "id" || name == "class") {
            *value = value.parse::<u64>().map_or_else(|_| value.clone(), |id| numbering.id(id).to_string());
        }
        self.children.iter_mut().for_each(|child| child.renumber(numbering));
    }

    fn encode<'a>(&'a self, strings: &mut IndexSet<&'a str>, out: &mut Encoder) {
        out.count(strings.insert_full(self.name).0).count(self.attributes.len());
        for (name, value) in &self.attributes {
            out.count(strings.insert_full(name).0).count(strings.insert_full(value).0);
        }
        out.count(self.children.len());
        self.children.iter().for_each(|child| child.encode(strings, out));
    }
}

/// Writes the metadata event. The story's types take 5 KB, so a file without one leaves them out.
pub fn encode(has_story: bool, out: &mut Encoder) {
    match has_story {
        true => encode_types(3, DECLARATIONS.iter().chain(story_schema::DECLARATIONS), out),
        false => encode_types(1, DECLARATIONS.iter(), out),
    }
}

/// Writes the metadata of a chunk without events.
pub fn encode_empty(out: &mut Encoder) {
    encode_types(2, DECLARATIONS.iter().take(1), out);
}

/// The JDK takes metadata with the id of the chunk before to be the same, and does not read it.
fn encode_types(id: u64, types: impl Iterator<Item = &'static Declaration>, out: &mut Encoder) {
    let region = Element::new("region", []).with("locale", "en_US").with("gmtOffset", 0);
    let mut root = Element::new("root", [Element::new("metadata", types.map(class)), region]);
    root.renumber(&out.numbering);
    let (mut strings, mut tree) = (IndexSet::new(), Encoder::default());
    root.encode(&mut strings, &mut tree);
    out.event(METADATA_EVENT, |out| {
        // Start time, duration, and the metadata's own id.
        out.nothing().nothing().type_id(id).count(strings.len());
        strings.iter().fold(&mut *out, |out, string| out.text(string)).bytes.append(&mut tree.bytes);
        out
    });
}

fn annotation(of: Type) -> Element {
    Element::new("annotation", []).with("class", u64::from(of))
}

fn class(&Declaration(id, name, role, fields): &Declaration) -> Element {
    let fields = fields.iter().copied().chain(attribute_fields(id)).map(field);
    let mut class = Element::new("class", fields).with("id", u64::from(id)).with("name", name);
    match role {
        Role::Data => class,
        Role::Wrapper => class.with("simpleType", true),
        Role::Annotation | Role::Unit => {
            class.children.extend(matches!(role, Role::Unit).then(|| annotation(Type::Content)));
            class.with("superType", "java.lang.annotation.Annotation")
        }
        Role::Event(label, path) => {
            let category =
                path.iter().enumerate().fold(annotation(Type::Category), |category, (at, name)| {
                    category.with(&format!("value-{at}"), name)
                });
            class.children.extend([annotation(Type::Label).with("value", label), category]);
            class.with("superType", "jdk.jfr.Event")
        }
    }
}

fn field((name, label, field_type): Field) -> Element {
    let label = (!label.is_empty()).then(|| annotation(Type::Label).with("value", label));
    let mut field = Element::new("field", label).with("name", name);
    let unit = match field_type {
        FieldType::Value(of) => return field.with("class", u64::from(of)),
        FieldType::Pooled(of) => return field.with("class", u64::from(of)).with("constantPool", true),
        FieldType::Array(of) => return field.with("class", u64::from(of)).with("dimension", 1),
        FieldType::Unsigned(of) => {
            field.children.push(annotation(Type::UnsignedNumber));
            return field.with("class", u64::from(of));
        }
        FieldType::Instant => annotation(Type::Timestamp).with("value", "TICKS"),
        FieldType::Epoch => annotation(Type::Timestamp).with("value", "MILLISECONDS_SINCE_EPOCH"),
        FieldType::Span(unit) => annotation(Type::Timespan).with("value", unit),
        FieldType::Bytes => annotation(Type::DataAmount).with("value", "BYTES"),
        FieldType::Address => annotation(Type::MemoryAddress),
    };
    field.children.push(unit);
    field.with("class", u64::from(Type::Long))
}
