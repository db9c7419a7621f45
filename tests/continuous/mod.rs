//! Recording in windows, into files and to servers.

mod environment;
mod receiver;
mod requests;
mod rolling;
mod series;
mod servers;
mod traces;
mod windows;
