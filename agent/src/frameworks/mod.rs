//! `--requests`: the hooks that make spans of frameworks' requests and of queries. Each framework has a file.
//!
//! A server's hook begins a request and gives it its method. Later hooks find better names for it.

mod grpc;
mod hooks;
mod jax_rs;
mod jdbc;
mod jdk_server;
mod jetty;
mod jetty12;
mod kafka;
mod name;
mod reactor_netty;
mod request;
mod servlet;
mod spring_mvc;
mod spring_webflux;
mod tomcat;
mod undertow;

pub use self::request::DECLARED_RANK;
use crate::instrument::HookTable;
use crate::jvm::{Jni, Jvm};
use rustc_hash::FxHashMap;

/// Every table.
pub static TABLES: &[&HookTable] = &[
    &tomcat::HOOKS,
    &jetty::HOOKS,
    &jetty12::HOOKS,
    &undertow::HOOKS,
    &reactor_netty::HOOKS,
    &jdk_server::HOOKS,
    &servlet::HOOKS,
    &spring_mvc::HOOKS,
    &spring_webflux::HOOKS,
    &jax_rs::JERSEY,
    &jax_rs::RESTEASY,
    &grpc::HOOKS,
    &kafka::HOOKS,
    &jdbc::HOOKS,
    &spring_mvc::PATTERNS,
];

/// The names of the frameworks that have a loaded class with a hook. It changes no class.
pub fn loaded(jvm: &Jvm, jni: Jni) -> Vec<&'static str> {
    let tables = TABLES.iter().filter(|table| table.name != spring_mvc::PATTERNS.name);
    let classes = tables.flat_map(|table| table.hooks.iter().map(|hook| (hook.classes.name(), table.name)));
    let frameworks: FxHashMap<&[u8], &str> = classes.map(|(class, name)| (class.as_bytes(), name)).collect();
    let framework_of = |signature: &[u8]| match signature {
        [b'L', name @ .., b';'] => frameworks.get(name).copied(),
        _ => None,
    };
    let found = jvm.jvmti.with_loaded_classes(jni, |classes| {
        Vec::from_iter(classes.iter().filter_map(|class| jvm.jvmti.with_signature(class, framework_of)))
    });
    let mut found = found.unwrap_or_default();
    found.sort_unstable();
    found.dedup();
    found
}

/// What the summary says, given the names of the tables that have found a method.
pub fn note(hooked: &[&str]) -> String {
    const ADVICE: &str =
        "name the method that handles a request with --trace, as in --trace com.example.Server.handle";
    let mut found: Vec<_> =
        TABLES.iter().map(|table| table.name).filter(|name| hooked.contains(name)).collect();
    found.retain(|&name| name != spring_mvc::PATTERNS.name);
    found.dedup();
    match found[..] {
        [] => format!("--requests found no framework that it knows; {ADVICE}."),
        [only] if only == jdbc::HOOKS.name => {
            format!("--requests found JDBC, but no server that it knows; {ADVICE}.")
        }
        _ => format!("--requests found {}.", found.join(", ")),
    }
}
