//! Turns a linker's symbol into the name that the source code has.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

use super::MAX_NAME_BYTES;
use crate::model::Function;

/// The words that compilers put after a dot in the name of a copy or a part of a function.
const CLONE_SUFFIXES: [&str; 11] = [
    "cold",
    "constprop",
    "isra",
    "part",
    "lto_priv",
    "localalias",
    "llvm",
    "clone",
    "__uniq",
    "__part",
    "specialized",
];

/// The function that a C, C++ or Rust symbol names, with any parameter list in `signature`.
pub fn demangle(symbol: &str) -> Function {
    let symbol = without_suffixes(symbol);
    rust(symbol).or_else(|| cpp(symbol)).unwrap_or_else(|| Function::named(symbol))
}

/// Drops a symbol version (`@GLIBC_2.2.5`), and what marks a compiler's copy (`.isra.0`, `.cold`).
pub(super) fn without_suffixes(symbol: &str) -> &str {
    let symbol = symbol.split('@').next().filter(|name| !name.is_empty()).unwrap_or(symbol);
    let is_suffix = |rest: &str| {
        let mut words = rest.split('.');
        words.clone().next().is_some_and(|word| CLONE_SUFFIXES.contains(&word))
            && words.all(|word| CLONE_SUFFIXES.contains(&word) || word.bytes().all(|b| b.is_ascii_hexdigit()))
    };
    let mut splits =
        symbol.match_indices('.').filter_map(|(dot, _)| Some((symbol.get(..dot)?, symbol.get(dot + 1..)?)));
    splits.find(|(name, rest)| !name.is_empty() && is_suffix(rest)).map_or(symbol, |(name, _)| name)
}

/// Text that refuses to grow without end: back-references let a short symbol stand for gigabytes.
#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

fn rust(symbol: &str) -> Option<Function> {
    // Rust's older scheme is C++'s, with a hash as the last component.
    let has_hash = || symbol.rsplit_once("17h").is_some_and(|(_, hash)| hash.len() == 17);
    if !(symbol.starts_with("_R") || symbol.starts_with("_ZN") && has_hash()) {
        return None;
    }
    let mut name = Bounded::default();
    write!(name, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok()?;
    Some(Function::named(&name.0))
}

fn cpp(symbol: &str) -> Option<Function> {
    // The demangler would also read a C function named `f` as the type `float`.
    let parsed = cpp_demangle::Symbol::new(Some(symbol).filter(|symbol| symbol.starts_with("_Z"))?).ok()?;
    let text = |options: DemangleOptions| {
        let mut text = Bounded::default();
        parsed.structured_demangle(&mut text, &options.no_return_type()).ok().map(|()| text.0)
    };
    let name = text(DemangleOptions::new().no_params())?;
    let whole = text(DemangleOptions::new()).unwrap_or_default();
    let signature = whole.strip_prefix(&name).filter(|rest| rest.starts_with('(')).unwrap_or_default();
    Some(Function { signature: signature.to_owned(), name, ..Function::default() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn symbols_get_their_source_names() {
        for (symbol, name, signature) in [
            ("f", "f", ""),
            ("memcpy@@GLIBC_2.14", "memcpy", ""),
            ("inflate_fast.constprop.0.isra.0", "inflate_fast", ""),
            ("runtime.mallocgc", "runtime.mallocgc", ""),
            ("main.part.Read", "main.part.Read", ""),
            ("_ZN13CompileBroker20compiler_thread_loopEv", "CompileBroker::compiler_thread_loop", "()"),
            ("_ZNK4Node2inEj.part.0.cold", "Node::in", "(unsigned int) const"),
            ("_Z3maxIiET_S0_S0_", "max<int>", "(int, int)"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write", ""),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example", ""),
            ("_Znot a symbol", "_Znot a symbol", ""),
        ] {
            let function = demangle(symbol);
            assert_eq!((function.name.as_str(), function.signature.as_str()), (name, signature));
        }
    }

    #[test]
    fn a_symbol_that_doubles_at_each_step_stays_mangled() {
        let steps =
            "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(|step| format!("S_IS{step}_S{step}_E"));
        let symbol = format!("_Z1fI1aIiiE{}Evv", steps.collect::<String>());
        assert_eq!(demangle(&symbol).name, symbol);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_symbol_has_a_name(symbol in "(_Z|_ZN|_R|é)[0-9A-Za-z_.@é]{0,40}") {
            prop_assert!(demangle(&symbol).name.len() <= MAX_NAME_BYTES);
        }
    }
}
