//! Names for addresses: ELF symbols, the kernel's symbols, and perf maps.
//!
//! Everything here is read only when an address needs it, and nothing that is read is trusted.

mod by_name;
mod demangle;
mod elf;
mod files;
mod kernel;
mod library;
mod lookup;
mod perf_map;
mod plt;
mod root;
mod symbol_array;
mod table;

pub use by_name::{each_symbol, each_variable};
pub use demangle::demangle;
pub use files::TargetFiles;
pub(crate) use kernel::KernelSymbols;
pub use kernel::{is_reading_kernel_names, read_kernel_names_ahead};
pub use library::Names;
pub(crate) use library::{Entry, Library};
pub use lookup::{Symbol, begins_function, find_in_file, find_symbols};
pub use perf_map::PerfMap;
pub(crate) use perf_map::PerfMapFollower;
pub use root::TargetRoot;

/// The longest name that is read from any file, in bytes.
const MAX_NAME_BYTES: usize = 4096;

#[cfg(test)]
mod tests;
