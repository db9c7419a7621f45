//! Tells the application's frames from those of the JDK, the JVM and the system.

use crate::model::{FrameId, Profile};
use crate::transform::stable_class_name;

/// The JDK's packages, and those of the other JVM languages' standard libraries.
const RUNTIME_PACKAGES: [&str; 8] =
    ["java/", "javax/", "jdk/", "sun/", "com/sun/", "kotlin/", "scala/", "clojure/lang/"];

/// Whether the frame is a Java method outside the JDK, and not the generated class that calls a lambda.
pub fn is_application(profile: &Profile, frame: FrameId) -> bool {
    let class = &profile.function_of(frame).class;
    profile.frames[frame].kind.is_java()
        && !RUNTIME_PACKAGES.iter().any(|package| class.starts_with(package))
        && !stable_class_name(class).ends_with("$$Lambda")
}
