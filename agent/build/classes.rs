//! Writes the class files that the agent defines in the JVM, so that building it needs no JDK.

use std::path::Path;

use noak::error::EncodeError;
use noak::writer::{ClassWriter, cpool};
use noak::{AccessFlags, Version};

/// A `static void` method without parameters.
enum Method {
    /// A native method of this name.
    Native(&'static str),
    /// A method that only calls another of its class.
    Calling { name: &'static str, callee: &'static str },
}

/// Each file's name, with the internal name and the methods of its class.
const CLASSES: [(&str, &str, &[Method]); 2] = [
    (
        "Binder.class",
        "jprof/Binder",
        &[Method::Native("bind"), Method::Calling { name: "run", callee: "bind" }],
    ),
    ("WhiteBox.class", "sun/hotspot/WhiteBox", &[Method::Native("registerNatives")]),
];
const DESCRIPTOR: &str = "()V";

/// Writes every class into a directory.
pub fn write(directory: &Path) -> Result<(), Box<dyn std::error::Error>> {
    for (file, name, methods) in CLASSES {
        std::fs::write(directory.join(file), class_file(name, methods)?)?;
    }
    Ok(())
}

/// A final class for Java 8 that only its own package can see.
fn class_file(class: &str, methods: &[Method]) -> Result<Vec<u8>, EncodeError> {
    let header = ClassWriter::new()
        .version(Version::V8)?
        .access_flags(AccessFlags::FINAL | AccessFlags::SUPER)?
        .this_class(class)?
        .super_class("java/lang/Object")?
        .interfaces(|_| Ok(()))?
        .fields(|_| Ok(()))?;
    let with_methods = header.methods(|list| {
        for method in methods {
            let (name, flags, callee) = match *method {
                Method::Native(name) => (name, AccessFlags::STATIC | AccessFlags::NATIVE, None),
                Method::Calling { name, callee } => (name, AccessFlags::STATIC, Some(callee)),
            };
            list.begin(|method| {
                method.access_flags(flags)?.name(name)?.descriptor(DESCRIPTOR)?.attributes(|attributes| {
                    let Some(callee) = callee.map(|callee| cpool::MethodRef::by(class, (callee, DESCRIPTOR)))
                    else {
                        return Ok(());
                    };
                    let written = attributes.begin(|attribute| {
                        attribute.code(|code| {
                            code.max_stack(0)?
                                .max_locals(0)?
                                .instructions(|body| body.invokestatic(callee)?.return_().map(drop))?
                                .exceptions(|_| Ok(()))?
                                .attributes(|_| Ok(()))
                        })
                    });
                    written.map(drop)
                })
            })?;
        }
        Ok(())
    })?;
    with_methods.attributes(|_| Ok(()))?.into_bytes()
}
