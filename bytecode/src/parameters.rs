//! Gives methods their `MethodParameters` attributes back. Before JDK 19, HotSpot may leave them out of the class file that it
//! rebuilds for a retransformation (JDK-8240908), and reflection then loses the parameters' names.

use std::collections::HashMap;

use noak::reader::cpool::Utf8;

use crate::bytes::{Cursor, Put};
use crate::class::{ClassFile, Method};
use crate::pool::Pool;
use crate::refusal::{Refusal, Result};

const ATTRIBUTE: &[u8] = b"MethodParameters";

/// A parameter's name, which is empty if it has none, and its flags.
pub type Parameter = (Vec<u8>, u16);

impl<'a> ClassFile<'a> {
    /// Whether the constant pool has the attribute's name, and no method has the attribute.
    pub fn has_lost_parameters(&self) -> bool {
        let is_attribute =
            |name| self.reader.pool().get::<Utf8>(name).is_ok_and(|it| it.content.as_bytes() == ATTRIBUTE);
        let mut attributes =
            self.reader.methods().into_iter().flatten().flat_map(|method| method.attributes()).flatten();
        self.texts().any(|(text, _)| text == ATTRIBUTE)
            && !attributes.any(|attribute| is_attribute(attribute.name()))
    }

    /// The class file, with the attribute in each method for which `parameters` gives any. Their names are in the pool.
    pub fn with_parameters<'p>(
        &self,
        parameters: impl Fn(&Method<'a>) -> &'p [Parameter],
    ) -> Result<Vec<u8>> {
        let texts: HashMap<&[u8], u16> = self.texts().collect();
        let attribute = *texts.get(ATTRIBUTE).ok_or(Refusal::Malformed)?;
        let mut out = Vec::with_capacity(self.bytes.len() + 32 * self.methods().len());
        let pool_end = Pool::new(self, "").write(self, &mut out);
        let mut rest = Cursor(&self.bytes[pool_end..]);
        // The flags, the class and its superclass; then the interfaces, the fields, and the number of methods.
        rest.take(6)?;
        let interfaces = rest.u16()?;
        rest.take(2 * usize::from(interfaces))?;
        (0..rest.u16()?).try_for_each(|_| member(&mut rest).map(drop))?;
        rest.u16()?;
        out.extend(&self.bytes[pool_end..self.bytes.len() - rest.0.len()]);
        for method in self.methods() {
            let ((head, count, attributes), parameters) = (member(&mut rest)?, parameters(method));
            out.extend(head);
            out.put_usize(usize::from(count) + usize::from(!parameters.is_empty()))?;
            out.extend(attributes);
            if !parameters.is_empty() {
                let mut content = vec![u8::try_from(parameters.len()).map_err(|_| Refusal::TooLarge)?];
                for (name, flags) in parameters {
                    content.put_u16(texts.get(&**name).copied().filter(|_| !name.is_empty()).unwrap_or(0));
                    content.put_u16(*flags);
                }
                out.put_u16(attribute);
                out.put_sized(&content);
            }
        }
        out.extend(rest.0);
        Ok(out)
    }

    /// The pool's texts, with their indexes.
    fn texts(&self) -> impl Iterator<Item = (&'a [u8], u16)> {
        let count = Cursor(&self.bytes[8..]).u16().unwrap_or(0);
        (1..count).filter_map(|index| Some((self.text(index).ok()?, index)))
    }
}

/// A field's or a method's flags, name and descriptor, the number of its attributes, and those.
fn member<'a>(rest: &mut Cursor<'a>) -> Result<(&'a [u8], u16, &'a [u8])> {
    let (head, count, start) = (rest.take(6)?, rest.u16()?, rest.0);
    (0..count).try_for_each(|_| rest.u16().and_then(|_| rest.sized()).map(drop))?;
    Ok((head, count, &start[..start.len() - rest.0.len()]))
}
