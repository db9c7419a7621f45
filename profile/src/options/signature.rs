//! The parameters of a method pattern, as a JVM descriptor or as Java's types.

const PRIMITIVES: [(u8, &str); 8] = [
    (b'Z', "boolean"),
    (b'B', "byte"),
    (b'C', "char"),
    (b'S', "short"),
    (b'I', "int"),
    (b'J', "long"),
    (b'F', "float"),
    (b'D', "double"),
];

/// What follows a method's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Signature {
    /// A pattern for the whole descriptor.
    Descriptor(String),
    /// A pattern for each parameter's type, such as `String[]`.
    Types(Vec<String>),
}

impl Signature {
    /// Reads the text from the opening parenthesis on. A stack trace's `(Shop.java:12)` is no signature.
    pub(super) fn parse(text: &str) -> Result<Option<Signature>, &'static str> {
        let Some(text) = text.strip_prefix('(') else { return Ok(None) };
        let Some((inside, result)) = text.split_once(')') else {
            return match text.ends_with('*') {
                true => Ok(Some(Signature::Descriptor(format!("({text}")))),
                false => Err("a closing parenthesis is missing"),
            };
        };
        if inside.contains(':')
            || inside.ends_with(".java")
            || ["Native Method", "Unknown Source"].contains(&inside)
        {
            return Ok(None);
        }
        let is_descriptor = inside.contains(';')
            || inside.bytes().all(|byte| b"[*".contains(&byte) || primitive(byte).is_some());
        if is_descriptor {
            let result = if result.is_empty() { "*" } else { result };
            return Ok(Some(Signature::Descriptor(format!("({inside}){result}"))));
        }
        if !result.is_empty() {
            return Err("Java's types take no result after them");
        }
        let erased = without_type_arguments(inside).replace("...", "[] ");
        erased.split(',').map(parse_type).collect::<Result<_, _>>().map(|types| Some(Signature::Types(types)))
    }

    pub(super) fn matches(&self, descriptor: &[u8]) -> bool {
        match self {
            Signature::Descriptor(pattern) => matches_name(pattern.as_bytes(), descriptor, b"./"),
            Signature::Types(patterns) => {
                let types = parameter_types(descriptor);
                types.len() == patterns.len()
                    && patterns.iter().zip(&types).all(|(pattern, name)| {
                        let name = name.as_bytes();
                        let mut starts =
                            (0..name.len()).filter(|&at| at == 0 || b".$".contains(&name[at - 1]));
                        starts.any(|at| matches_name(pattern.as_bytes(), &name[at..], b"./$"))
                    })
            }
        }
    }
}

fn primitive(letter: u8) -> Option<&'static str> {
    PRIMITIVES.iter().find(|(known, _)| *known == letter).map(|(_, name)| *name)
}

fn without_type_arguments(text: &str) -> String {
    let mut depth = 0;
    let is_outside = |&c: &char| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth <= 0 && c != '>'
    };
    text.chars().filter(is_outside).collect()
}

/// The type in `String`, `int[] rows` or `final String name`.
fn parse_type(text: &str) -> Result<String, &'static str> {
    let word = text.split_whitespace().find(|word| *word != "final" && !word.starts_with('@'));
    word.map(str::to_owned).ok_or("a parameter's type is missing")
}

/// The types of a descriptor's parameters as Java writes them: `java.lang.String`, `int[]`.
pub fn parameter_types(descriptor: &[u8]) -> Vec<String> {
    let (mut types, mut dimensions) = (Vec::new(), 0);
    let mut bytes = descriptor.iter().copied().skip(1);
    while let Some(letter) = bytes.next().filter(|&letter| letter != b')') {
        let name = match letter {
            b'[' => {
                dimensions += 1;
                continue;
            }
            b'L' => {
                let name: Vec<u8> = bytes.by_ref().take_while(|&byte| byte != b';').collect();
                String::from_utf8_lossy(&name).replace('/', ".")
            }
            _ => primitive(letter).unwrap_or("?").to_owned(),
        };
        types.push(name + &"[]".repeat(std::mem::take(&mut dimensions)));
    }
    types
}

/// Whether a pattern, in which `*` is any text, matches all of a name. The bytes of `alike` match each other.
///
/// It runs for every class that the JVM loads, so it takes the JVM's bytes as they are, and allocates nothing.
pub(super) fn matches_name(pattern: &[u8], name: &[u8], alike: &[u8]) -> bool {
    let (mut in_pattern, mut in_name, mut last_star) = (0, 0, None);
    while let Some(byte) = name.get(in_name) {
        match (pattern.get(in_pattern), last_star) {
            (Some(b'*'), _) => (in_pattern, last_star) = (in_pattern + 1, Some((in_pattern + 1, in_name))),
            (Some(wanted), _) if wanted == byte || (alike.contains(wanted) && alike.contains(byte)) => {
                (in_pattern, in_name) = (in_pattern + 1, in_name + 1);
            }
            (_, Some((after, taken))) => {
                (in_pattern, in_name, last_star) = (after, taken + 1, Some((after, taken + 1)));
            }
            (_, None) => return false,
        }
    }
    pattern[in_pattern..].iter().all(|&byte| byte == b'*')
}
