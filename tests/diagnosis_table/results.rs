//! Keeps each row's recordings and verdicts in a directory, so that a run can be made in parts.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::harness::repository;
use crate::manifest::Row;

/// The recording that `jprof diagnose` made.
pub const RECORDING: &str = "jfr";
/// What it found.
pub const DIAGNOSIS: &str = "json";
/// The JDK's own recording.
pub const JDK_RECORDING: &str = "jdk.jfr";
/// What jprof finds in that.
pub const JDK_DIAGNOSIS: &str = "jdk.json";
/// What JMC's rules find in that.
pub const JMC_RESULTS: &str = "jmc.json";

/// A verdict, or why there is none.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Outcome<T> {
    Failed { failure: String },
    Done(T),
}

/// The part of `diagnose --json` that is scored.
#[derive(Deserialize)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
}

#[derive(Deserialize)]
pub struct Finding {
    pub cause: String,
    pub method: Option<String>,
}

/// `$JPROF_DIAGNOSIS_DIR`, or `target/diagnosis`. A relative path starts at the root of the checkout.
pub fn directory() -> PathBuf {
    let named = env::var_os("JPROF_DIAGNOSIS_DIR").filter(|name| !name.is_empty());
    repository().join(named.as_ref().map_or(Path::new("target/diagnosis"), Path::new))
}

pub fn path(row: &Row, extension: &str) -> PathBuf {
    directory().join(format!("{}.{extension}", row.name))
}

pub fn keep<T: Serialize>(row: &Row, extension: &str, outcome: &Outcome<T>) {
    let path = path(row, extension);
    if let Err(error) = fs::write(&path, serde_json::to_string_pretty(outcome).unwrap()) {
        eprintln!("cannot write {}: {error}", path.display());
    }
}

/// `None` if that has not been run.
pub fn load<T: DeserializeOwned>(row: &Row, extension: &str) -> Option<Outcome<T>> {
    let text = fs::read_to_string(path(row, extension)).ok()?;
    Some(serde_json::from_str(&text).unwrap_or_else(|error| Outcome::Failed { failure: error.to_string() }))
}
