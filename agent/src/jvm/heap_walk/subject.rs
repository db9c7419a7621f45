//! What a walk is given, and the names of the paths that it finds.

use jni::objects::{JClass, JObject};
use jprof_profile::model::RootPath;
use jprof_profile::transform::stable_class_name;
use jprof_walk::Address;

use super::classes::{Classes, describe_field};
use super::fields::{FieldId, usual_entrance};
use super::paths::{PathId, Paths, Root, Step};
use crate::jvm::methods::MethodId;
use crate::jvm::references::Local;
use crate::jvm::{Jni, Jvm};

/// HotSpot refuses to be told of many more local references, though it makes any number.
pub const MOST_LOCALS: usize = 65_000;

/// The most steps that are named at each end of a path.
const STEPS_AT_EACH_END: usize = 32;

/// The local references that a walk works with. They keep every class loaded until its fields are named.
pub struct Subject<'a> {
    pub jvm: &'a Jvm,
    pub jni: Jni,
    pub loaded: &'a [JClass<'a>],
    pub classes: &'a Classes,
    /// The calling thread.
    pub thread: &'a JObject<'a>,
    pub targets: &'a [Wanted],
    /// How many of those, from the first on, are not already taken for garbage.
    pub expected: usize,
}

/// An object to find.
pub enum Wanted {
    Object(Local<JObject<'static>>),
    /// An array that is too large to be moved.
    At(Address),
}

impl Subject<'_> {
    /// A path in words.
    pub fn name(&self, paths: &Paths, path: PathId) -> RootPath {
        let mut steps: Vec<Step> = paths.leaf_first(path).collect();
        if steps.len() > 2 * STEPS_AT_EACH_END {
            steps.splice(STEPS_AT_EACH_END..steps.len() - STEPS_AT_EACH_END, [Step::Gap]);
        }
        RootPath::new(steps.into_iter().rev().map(|step| match step {
            Step::Root(root) => self.root(root),
            Step::Field(field) => usual_entrance(&self.field(field)).to_owned(),
            Step::Gap => RootPath::GAP.to_owned(),
        }))
    }

    fn root(&self, root: Root) -> String {
        match root {
            Root::Static(field) => self.field(field),
            Root::Thread => "[thread]".into(),
            Root::ThreadLocal(None) => "[thread local]".into(),
            Root::ThreadLocal(Some(key)) => format!("[thread local {}]", self.field(key)),
            Root::JniGlobal => "[JNI global]".into(),
            Root::Local(method) => {
                self.method(method).map_or("[JNI local]".into(), |it| format!("[local in {it}]"))
            }
            Root::VirtualThread => "[local in a virtual thread]".into(),
            Root::Class => "[class]".into(),
            Root::Jvm => "[JVM]".into(),
        }
    }

    fn field(&self, field: FieldId) -> String {
        let field = self.classes.fields[field.0 as usize];
        let (jvmti, class) = (self.jvm.jvmti, &self.loaded[field.class as usize]);
        member(&jvmti.class_name(class).unwrap_or_default(), &describe_field(jvmti, class, field.id).0)
    }

    fn method(&self, id: MethodId) -> Option<String> {
        let method = id.is_sound(self.jvm, self.jni).then(|| self.jvm.jvmti.method(self.jni, id))??;
        Some(member(&method.function.class, &method.function.name))
    }
}

fn member(class: &str, name: &str) -> String {
    format!("{}.{name}", stable_class_name(class).replace('/', "."))
}
