//! What was profiled, and where its main class or jar ends and its arguments begin.

use serde::{Deserialize, Serialize};

use super::Nanos;

/// The package of the class that `java Program.java` runs, with the source file as its first argument.
const SOURCE_LAUNCHER: &str = "jdk.compiler/com.sun.tools.javac.launcher.";

/// What was profiled, and when. A field that the input does not give is empty or zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The JVM's name, such as `OpenJDK 64-Bit Server VM`.
    pub jvm_name: String,
    /// The JVM's version, such as `17.0.15+6`.
    pub jvm_version: String,
    /// The main class, jar, module or source file, and then the program's arguments if they are kept.
    pub command: String,
    /// The start of `command`, where that is a path with spaces; else empty. [`Origin::main`] covers both.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub main_path: String,
    /// The process id.
    pub pid: u32,
    /// The start of the recording, since the Unix epoch.
    pub start: Nanos,
    /// The length of the recording.
    pub duration: Nanos,
}

impl Origin {
    /// Takes the JVM's `sun.java.command`, which joins the main class or jar and the arguments with spaces.
    ///
    /// A path may hold spaces too, and a guess at its end could take in an argument. So it goes past its first
    /// word only if it is one of `paths`, such as the class path, which under `-jar` is the jar.
    pub fn set_command<'a>(&mut self, command: &str, paths: impl IntoIterator<Item = &'a str>) {
        let command = without_source_launcher(command);
        let path = paths.into_iter().find(|path| path.contains(' ') && starts_with_word(command, path));
        (self.command, self.main_path) = (command.to_owned(), path.unwrap_or_default().to_owned());
    }

    /// The main class, jar, module or source file; empty if the input does not say.
    pub fn main(&self) -> &str {
        self.split().0
    }

    /// The main class, or the jar without its directory; `None` if the input does not say.
    pub fn main_name(&self) -> Option<&str> {
        self.main().rsplit('/').next().filter(|main| !main.is_empty())
    }

    /// The program's arguments; empty if it has none, or they are not kept.
    pub fn arguments(&self) -> &str {
        self.split().1
    }

    /// Keeps only the main class or jar, since arguments often hold passwords.
    pub fn drop_arguments(&mut self) {
        self.command = self.main().to_owned();
    }

    fn split(&self) -> (&str, &str) {
        let command = without_source_launcher(&self.command);
        let length = match command.split(char::is_whitespace).next().unwrap_or_default() {
            _ if !self.main_path.is_empty() && starts_with_word(command, &self.main_path) => {
                self.main_path.len()
            }
            // A program that embeds the JVM may give arguments and no main class.
            word if word.starts_with('-') => 0,
            word => word.len(),
        };
        let (main, arguments) = command.split_at(length);
        (main, arguments.trim_start())
    }
}

fn without_source_launcher(command: &str) -> &str {
    let source = command.strip_prefix(SOURCE_LAUNCHER).and_then(|rest| rest.split_once(' '));
    source.map_or(command, |(_, source)| source)
}

fn starts_with_word(command: &str, word: &str) -> bool {
    command.strip_prefix(word).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_argument_is_taken_for_a_part_of_the_main_class_or_jar() {
        let source = "jdk.compiler/com.sun.tools.javac.launcher.SourceLauncher My Tool.java secret";
        for (command, path, main, arguments) in [
            ("shop.Main secret lib.jar", "lib.jar", "shop.Main", "secret lib.jar"),
            ("/my apps/a b.jar secret c.jar", "/my apps/a b.jar", "/my apps/a b.jar", "secret c.jar"),
            ("/srv/shop secret c.jar", "", "/srv/shop", "secret c.jar"),
            ("a secret", "a sec", "a", "secret"),
            ("shop/shop.Main secret", "", "shop/shop.Main", "secret"),
            (source, "My Tool.java", "My Tool.java", "secret"),
            ("--password=secret", "", "", "--password=secret"),
            (" secret", "", "", "secret"),
        ] {
            let mut origin = Origin::default();
            origin.set_command(command, [path]);
            assert_eq!((origin.main(), origin.arguments()), (main, arguments));
            origin.drop_arguments();
            assert_eq!((origin.command.as_str(), origin.main(), origin.arguments()), (main, main, ""));
        }
    }
}
