//! Recording in windows, into files and to servers.

mod receiver;
mod servers;
mod windows;
