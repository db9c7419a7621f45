//! A JVM's options and main class, from the way that it was started.

use std::cell::Cell;

use jprof_profile::environ;

/// Files of options are read until they add up to this many bytes.
const MAX_OPTION_FILE_BYTES: usize = 4 << 20;
/// What each file counts for at least, which bounds their number too.
const MIN_BYTES_PER_FILE: usize = 4 << 10;

/// The `java` options whose value is the next argument.
const WITH_VALUE: [&str; 14] = [
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--limit-modules",
    "--add-exports",
    "--add-opens",
    "--add-reads",
    "--patch-module",
    "--enable-native-access",
    "--source",
];

/// What a JVM was told at its start.
#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    /// The JVM's options, in the order that it applies them.
    pub options: Vec<String>,
    /// The main class, jar, module or source file; empty if unknown.
    pub main: String,
}

impl Arguments {
    /// Reads `/proc`'s `cmdline` and `environ`. `file` gives the text of a file of further options.
    pub fn parse(cmdline: &str, environ: &str, file: impl Fn(&str) -> Option<String>) -> Arguments {
        let file_bytes = Cell::new(0);
        let file = |name: &str| {
            let text = (file_bytes.get() < MAX_OPTION_FILE_BYTES).then(|| file(name))?;
            file_bytes.set(file_bytes.get() + text.as_ref().map_or(0, String::len).max(MIN_BYTES_PER_FILE));
            text
        };
        let variable = |name: &str| {
            let value = environ::variable(environ, name);
            words(value.unwrap_or(""))
        };
        let given =
            variable("JDK_JAVA_OPTIONS").into_iter().chain(cmdline.split('\0').skip(1).map(String::from));
        let mut given = given.flat_map(|word| match word.strip_prefix('@').and_then(file) {
            Some(text) => words(&text),
            None => vec![word],
        });
        let mut options = variable("JAVA_TOOL_OPTIONS");
        let mut main = String::new();
        while let Some(word) = given.next() {
            if WITH_VALUE.contains(&word.as_str()) {
                given.next();
            } else if word.starts_with('-') && !word.starts_with("--module=") {
                // The JDK's tools pass on what follows -J.
                options.push(word.strip_prefix("-J").unwrap_or(&word).to_owned());
            } else {
                main = word.trim_start_matches("--module=").to_owned();
                break;
            }
        }
        options.extend(variable("_JAVA_OPTIONS"));
        let expand = |option: String| match option.strip_prefix("-XX:VMOptionsFile=").and_then(file) {
            Some(text) => words(&text),
            None => vec![option],
        };
        let options: Vec<String> = options.into_iter().flat_map(expand).collect();
        // The flags of this file have no `-XX:`, and every other option overrides them.
        let flags = options.iter().rev().find_map(|option| option.strip_prefix("-XX:Flags=")).and_then(file);
        let flags = words(&flags.unwrap_or_default()).into_iter().map(|flag| format!("-XX:{flag}"));
        Arguments { options: flags.chain(options).collect(), main }
    }

    /// The last value given to a boolean `-XX` flag, if any.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.options.iter().rev().find_map(|option| match option.as_str() {
            "-Xrs" if name == "ReduceSignalUsage" => Some(true),
            _ => Some(option.strip_prefix("-XX:")?.strip_suffix(name)?)
                .filter(|sign| matches!(*sign, "+" | "-"))
                .map(|sign| sign == "+"),
        })
    }

    /// The last value given to a system property, if any.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.options
            .iter()
            .rev()
            .find_map(|option| option.strip_prefix("-D")?.strip_prefix(name)?.strip_prefix('='))
    }

    /// Whether a user would call the application by this name: with or without its package, directory or extension.
    pub fn is_called(&self, name: &str) -> bool {
        let file = self.main.rsplit('/').next().unwrap_or_default();
        let stem = [".jar", ".war", ".java"].iter().find_map(|extension| file.strip_suffix(extension));
        let short = stem.or(file.rsplit('.').next()).unwrap_or_default();
        !name.is_empty()
            && [self.main.as_str(), file, short].iter().any(|known| known.eq_ignore_ascii_case(name))
    }
}

/// Splits at white space outside quotes, and leaves out `#` comments.
pub fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for line in text.lines() {
        let (mut word, mut quote) = (String::new(), None);
        for c in line.chars() {
            match (c, quote) {
                (_, Some(open)) if c == open => quote = None,
                ('"' | '\'', None) => quote = Some(c),
                ('#', None) if word.is_empty() => break,
                (_, None) if c.is_whitespace() => words.push(std::mem::take(&mut word)),
                _ => word.push(c),
            }
        }
        words.push(word);
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(cmdline: &str, environ: &str) -> Arguments {
        let file =
            |name: &str| (name == "args").then(|| "# -Xrs\n-XX:+Filed -cp 'a b' com.acme.Filed".to_owned());
        Arguments::parse(&cmdline.replace(' ', "\0"), environ, file)
    }

    #[test]
    fn a_file_that_is_named_again_and_again_is_read_only_up_to_the_limit() {
        let option = format!("-D{}", "x".repeat(MAX_OPTION_FILE_BYTES / 4));
        let arguments = Arguments::parse(&"@a\0".repeat(1000), "", |_| Some(option.clone()));
        assert_eq!(arguments.options.len(), 4);
    }

    #[test]
    fn the_main_class_follows_the_options_and_their_values() {
        for (cmdline, main, name) in [
            ("java -cp lib --add-opens a/b=c com.acme.App 1", "com.acme.App", "app"),
            ("java -Xmx1g -jar /srv/shop-1.2.jar x", "/srv/shop-1.2.jar", "shop-1.2"),
            ("java -p mods -m acme/com.acme.App", "acme/com.acme.App", "com.acme.App"),
            ("java --module=acme/com.acme.App", "acme/com.acme.App", "App"),
            ("java @args", "com.acme.Filed", "Filed"),
        ] {
            let arguments = parse(cmdline, "");
            assert_eq!(arguments.main, main);
            assert!(arguments.is_called(name) && !arguments.is_called("jar") && !arguments.is_called("acme"));
        }
    }

    #[test]
    fn a_file_of_flags_counts_for_less_than_any_option() {
        let arguments = Arguments::parse("java\0-XX:-A\0-XX:Flags=f\0App", "", |_| Some("+A\n+B".into()));
        assert_eq!(["A", "B"].map(|name| arguments.flag(name)), [Some(false), Some(true)]);
    }

    #[test]
    fn the_last_word_on_a_flag_wins_and_the_applications_arguments_have_none() {
        let environ = "JAVA_TOOL_OPTIONS=-XX:+A -XX:+B\0_JAVA_OPTIONS=-XX:-C";
        let arguments = parse("java -XX:-A -XX:+C -XX:+NotD -XX:VMOptionsFile=args App -Xrs", environ);
        let flags = ["A", "B", "C", "D", "Filed", "ReduceSignalUsage"].map(|name| arguments.flag(name));
        assert_eq!(flags, [Some(false), Some(true), Some(false), None, Some(true), None]);
    }
}
