//! The JVM's method descriptors, such as `(I)C`.

/// Each primitive type's code and name.
pub const PRIMITIVES: [(&str, &str); 8] = [
    ("B", "byte"),
    ("C", "char"),
    ("D", "double"),
    ("F", "float"),
    ("I", "int"),
    ("J", "long"),
    ("S", "short"),
    ("Z", "boolean"),
];

/// Whether this is a method descriptor. The JDK's `jfr print` fails on anything else.
pub fn is_descriptor(text: &str) -> bool {
    let Some((parameters, result)) = text.strip_prefix('(').and_then(|rest| rest.split_once(')')) else {
        return false;
    };
    count_types(parameters).is_some() && (result == "V" || count_types(result) == Some(1))
}

fn count_types(mut text: &str) -> Option<usize> {
    let mut count = 0;
    while !text.is_empty() {
        let element = text.trim_start_matches('[');
        text = match element.strip_prefix('L') {
            Some(class) => class.split_once(';').filter(|(name, _)| !name.is_empty())?.1,
            None => PRIMITIVES.iter().find_map(|(code, _)| element.strip_prefix(code))?,
        };
        count += 1;
    }
    Some(count)
}
