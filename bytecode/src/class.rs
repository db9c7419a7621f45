//! A class file's names, flags and annotations, and those of its methods. Names are in the file's own form:
//! modified UTF-8, with slashes.

use noak::AccessFlags;
use noak::reader::cpool::{self, ConstantPool, Index, Item};
use noak::reader::{self, Attribute, DecodeMany};

use crate::annotations;
use crate::bytes::Cursor;
use crate::refusal::{Refusal, Result};

/// HotSpot's marks on the methods that it may replace with code of its own: from JDK 16, and in 9 to 15.
const INTRINSIC: [&[u8]; 2] =
    [b"jdk/internal/vm/annotation/IntrinsicCandidate", b"jdk/internal/HotSpotIntrinsicCandidate"];

type Attributes<'a> = DecodeMany<'a, Attribute<'a>, u16>;

/// A class file. Parsing reads the constant pool and finds the members; their code is read only to rewrite it.
pub struct ClassFile<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) reader: reader::Class<'a>,
    name: &'a [u8],
    methods: Vec<Method<'a>>,
}

/// A method, a constructor or a static initializer.
pub struct Method<'a> {
    name: &'a [u8],
    descriptor: &'a [u8],
    access: AccessFlags,
    annotations: Vec<&'a [u8]>,
    pub(crate) code: Option<Attribute<'a>>,
}

impl<'a> ClassFile<'a> {
    /// Reads a class file of any version.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let reader = reader::Class::new(bytes)?;
        let pool = reader.pool();
        let name = class_name(pool, reader.this_class())?;
        let methods =
            reader.methods().into_iter().map(|method| Method::read(&method?, pool)).collect::<Result<_>>()?;
        Ok(Self { bytes, reader, name, methods })
    }

    /// Its name, such as `java/util/Map$Entry`.
    pub fn name(&self) -> &'a [u8] {
        self.name
    }

    /// Its superclass. `Object` and a module descriptor have none.
    pub fn superclass(&self) -> Option<&'a [u8]> {
        class_name(self.reader.pool(), self.reader.super_class()?).ok()
    }

    /// The interfaces that it names itself.
    pub fn interfaces(&self) -> impl Iterator<Item = &'a [u8]> {
        self.reader
            .interfaces()
            .into_iter()
            .filter_map(|index| class_name(self.reader.pool(), index.ok()?).ok())
    }

    /// Its flags.
    pub fn access(&self) -> AccessFlags {
        self.reader.access_flags()
    }

    /// The classes of its annotations, visible at run time or not. HotSpot does not keep the invisible ones, so
    /// they are missing from the bytes that it rebuilds for a retransformation.
    pub fn annotations(&self) -> impl Iterator<Item = &'a [u8]> {
        annotation_classes(&self.reader.attributes(), self.reader.pool()).into_iter()
    }

    /// Its methods, in the file's order.
    pub fn methods(&self) -> &[Method<'a>] {
        &self.methods
    }

    pub(crate) fn major_version(&self) -> u16 {
        self.reader.version().major
    }

    pub(crate) fn text(&self, index: u16) -> Result<&'a [u8]> {
        text(self.reader.pool(), Index::new(index)?)
    }

    /// The name and descriptor of the field, method or call site at a pool index.
    pub(crate) fn member(&self, index: u16) -> Result<(&'a [u8], &'a [u8])> {
        let pool = self.reader.pool();
        let member = pool.get(match pool.get(Index::<Item>::new(index)?)? {
            Item::FieldRef(field) => field.name_and_type,
            Item::MethodRef(method) => method.name_and_type,
            Item::InterfaceMethodRef(method) => method.name_and_type,
            Item::InvokeDynamic(site) => site.name_and_type,
            _ => return Err(Refusal::Malformed),
        })?;
        Ok((text(pool, member.name)?, text(pool, member.descriptor)?))
    }
}

impl<'a> Method<'a> {
    fn read(method: &reader::Method<'a>, pool: &ConstantPool<'a>) -> Result<Self> {
        let attributes = method.attributes();
        Ok(Self {
            name: text(pool, method.name())?,
            descriptor: text(pool, method.descriptor())?,
            access: method.access_flags(),
            annotations: annotation_classes(&attributes, pool),
            code: attributes.iter().flatten().find(|attribute| text(pool, attribute.name()) == Ok(b"Code")),
        })
    }

    /// Its name. A constructor's is `<init>`.
    pub fn name(&self) -> &'a [u8] {
        self.name
    }

    /// Its descriptor, such as `(Ljava/lang/String;I)V`.
    pub fn descriptor(&self) -> &'a [u8] {
        self.descriptor
    }

    /// Its flags.
    pub fn access(&self) -> AccessFlags {
        self.access
    }

    /// The classes of its annotations, as [`ClassFile::annotations`] gives a class's.
    pub fn annotations(&self) -> impl Iterator<Item = &'a [u8]> {
        self.annotations.iter().copied()
    }

    /// Whether it is neither abstract nor native.
    pub fn has_code(&self) -> bool {
        self.code.is_some()
    }

    /// The size of its bytecode, or 0.
    pub fn code_length(&self) -> usize {
        let after_limits = self.code.as_ref().and_then(|code| code.content().get(4..));
        after_limits.and_then(|bytes| Cursor(bytes).sized().ok()).map_or(0, <[u8]>::len)
    }

    /// Whether HotSpot may run code of its own in place of the method's, and so skip its probes.
    /// JDK 8 does not mark such methods.
    pub fn is_intrinsic(&self) -> bool {
        self.annotations().any(|class| INTRINSIC.contains(&class))
    }

    pub(crate) fn is_constructor(&self) -> bool {
        self.name == b"<init>"
    }

    /// Before version 51, a static initializer need not have the flag.
    pub(crate) fn is_static(&self) -> bool {
        self.access.contains(AccessFlags::STATIC) || self.name == b"<clinit>"
    }
}

fn text<'a>(pool: &ConstantPool<'a>, index: Index<cpool::Utf8<'a>>) -> Result<&'a [u8]> {
    Ok(pool.get(index)?.content.as_bytes())
}

fn class_name<'a>(pool: &ConstantPool<'a>, index: Index<cpool::Class<'a>>) -> Result<&'a [u8]> {
    text(pool, pool.get(index)?.name)
}

/// The JVM loads a class whose annotations are malformed, so those are only left out.
fn annotation_classes<'a>(attributes: &Attributes<'a>, pool: &ConstantPool<'a>) -> Vec<&'a [u8]> {
    let lists = attributes.iter().flatten().filter(|attribute| {
        matches!(
            text(pool, attribute.name()),
            Ok(b"RuntimeVisibleAnnotations" | b"RuntimeInvisibleAnnotations")
        )
    });
    lists
        .flat_map(|attribute| annotations::types(attribute.content()))
        .filter_map(|index| text(pool, Index::new(index).ok()?).ok()?.strip_prefix(b"L")?.strip_suffix(b";"))
        .collect()
}
