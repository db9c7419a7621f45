//! Tells the application's frames from those of the JDK, the JVM and the system.

use crate::model::{FrameId, Origin, Profile};
use crate::transform::stable_class_name;

/// The JDK's packages, and those of the other JVM languages' standard libraries.
const RUNTIME_PACKAGES: [&str; 8] =
    ["java/", "javax/", "jdk/", "sun/", "com/sun/", "kotlin/", "scala/", "clojure/lang/"];
/// javac and its kin ship with the JDK, but are programs like any other.
const TOOLS_PACKAGE: &str = "com/sun/tools/";

/// Whether the frame is a Java method outside the JDK, and not the generated class that calls a lambda.
pub fn is_application(profile: &Profile, frame: FrameId) -> bool {
    let class = &profile.function_of(frame).class;
    profile.frames[frame].kind.is_java()
        && (class.starts_with(TOOLS_PACKAGE)
            || !RUNTIME_PACKAGES.iter().any(|package| class.starts_with(package)))
        && !stable_class_name(class).ends_with("$$Lambda")
}

/// The first two parts of a class's package, such as `org/eclipse`, which stand for who wrote it.
pub(crate) fn vendor(class: &str) -> &str {
    let mut slashes = class.match_indices('/').map(|(position, _)| position);
    let first = slashes.next();
    &class[..slashes.next().or(first).unwrap_or(0)]
}

/// The vendor of the main class, unless the JVM runs a jar or does not say.
pub(crate) fn main_vendor(origin: &Origin) -> Option<String> {
    let main = Some(origin.main()).filter(|main| !main.is_empty() && !main.ends_with(".jar"))?;
    let class = main.rsplit('/').next()?.trim_end_matches(".java").replace('.', "/");
    Some(vendor(&class).to_owned())
}
