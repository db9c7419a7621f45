//! The entries that probes add at the end of a constant pool.

use std::collections::HashMap;

use noak::reader::cpool::Item;

use crate::bytes::{Cursor, Put};
use crate::class::ClassFile;
use crate::probes::ProbeMethod;
use crate::refusal::{Refusal, Result};

/// Where the pool's count is, after the magic number and the version.
const COUNT_OFFSET: usize = 8;
const UTF8: u8 = 1;
const INTEGER: u8 = 3;
const CLASS: u8 = 7;
const METHOD_REF: u8 = 10;
const NAME_AND_TYPE: u8 = 12;

/// A class's new entries. One may equal an old entry, which the format allows.
pub struct Pool<'a> {
    probe_class: &'a str,
    /// The next index.
    count: u16,
    added: Vec<u8>,
    indexes: HashMap<Vec<u8>, u16>,
    probe_methods: Vec<(ProbeMethod, u16)>,
}

impl<'a> Pool<'a> {
    pub fn new(class: &ClassFile, probe_class: &'a str) -> Self {
        let count = Cursor(&class.bytes[COUNT_OFFSET..]).u16().unwrap_or(u16::MAX);
        Self { probe_class, count, added: Vec::new(), indexes: HashMap::new(), probe_methods: Vec::new() }
    }

    fn add(&mut self, tag: u8, parts: [&[u8]; 2]) -> Result<u16> {
        let entry = [&[tag], parts[0], parts[1]].concat();
        if let Some(&index) = self.indexes.get(&entry) {
            return Ok(index);
        }
        let index = self.count;
        self.count = index.checked_add(1).ok_or(Refusal::PoolFull)?;
        self.added.extend(&entry);
        self.indexes.insert(entry, index);
        Ok(index)
    }

    pub fn text(&mut self, text: &[u8]) -> Result<u16> {
        let length = u16::try_from(text.len()).map_err(|_| Refusal::TooLarge)?;
        self.add(UTF8, [&length.to_be_bytes(), text])
    }

    pub fn integer(&mut self, value: u32) -> Result<u16> {
        self.add(INTEGER, [&value.to_be_bytes(), &[]])
    }

    pub fn class(&mut self, name: &[u8]) -> Result<u16> {
        let name = self.text(name)?;
        self.add(CLASS, [&name.to_be_bytes(), &[]])
    }

    pub fn probe_method(&mut self, method: ProbeMethod) -> Result<u16> {
        if let Some(&(_, index)) = self.probe_methods.iter().find(|(known, _)| *known == method) {
            return Ok(index);
        }
        let class = self.class(self.probe_class.as_bytes())?;
        let (name, descriptor) =
            (self.text(method.name.as_bytes())?, self.text(method.descriptor.as_bytes())?);
        let member = self.add(NAME_AND_TYPE, [&name.to_be_bytes(), &descriptor.to_be_bytes()])?;
        let index = self.add(METHOD_REF, [&class.to_be_bytes(), &member.to_be_bytes()])?;
        self.probe_methods.push((method, index));
        Ok(index)
    }

    /// Writes the file up to the end of the grown pool. Returns how many of the class's bytes that replaces.
    pub fn write(&self, class: &ClassFile, out: &mut Vec<u8>) -> usize {
        let start = COUNT_OFFSET + 2;
        let end = start + class.reader.pool().iter().map(size).sum::<usize>();
        out.extend(&class.bytes[..COUNT_OFFSET]);
        out.put_u16(self.count);
        out.extend(&class.bytes[start..end]);
        out.extend(&self.added);
        end
    }
}

/// An entry's bytes, with its tag.
fn size(item: &Item) -> usize {
    match item {
        Item::Utf8(text) => 3 + text.content.as_bytes().len(),
        Item::Class(_) | Item::String(_) | Item::MethodType(_) | Item::Module(_) | Item::Package(_) => 3,
        Item::MethodHandle(_) => 4,
        Item::Integer(_) | Item::Float(_) | Item::NameAndType(_) | Item::Dynamic(_) => 5,
        Item::FieldRef(_) | Item::MethodRef(_) | Item::InterfaceMethodRef(_) | Item::InvokeDynamic(_) => 5,
        Item::Long(_) | Item::Double(_) => 9,
    }
}
