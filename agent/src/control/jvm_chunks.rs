//! Sends the chunks of `jfrsync` to a launcher, a few at a time.

use std::time::{Duration, Instant};

use jprof_profile::model::JvmChunks;
use jprof_profile::wire::{Batch, Record};

use super::connection::Connection;
use super::wait::POLL;
use crate::exiting;

const BATCH_BYTES: u64 = 256 << 10;
/// No more is read from the disk while this much waits for the launcher.
const MAX_BACKLOG: usize = 2 << 20;
/// How long a launcher may take nothing, and how long once the JVM's exit is waiting.
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_AT_EXIT: Duration = Duration::from_millis(700);
const CUT_SHORT: &str = "some of the JVM's own events are missing, since they could not be sent in time";

/// Sends a window's, which must be done once, just before its end. The launcher drops a chunk that is cut short.
pub fn send(connection: &mut Connection, chunks: &JvmChunks) {
    for offset in (0..chunks.len()).step_by(BATCH_BYTES as usize) {
        let mut jvm_chunks = vec![0; BATCH_BYTES.min(chunks.len() - offset) as usize];
        if !wait_for_room(connection) || chunks.read_at(&mut jvm_chunks, offset).is_err() {
            return connection.send(&Record::Progress(CUT_SHORT.into()));
        }
        connection.send(&Record::Batch(Batch { jvm_chunks, ..Batch::default() }));
    }
}

fn wait_for_room(connection: &mut Connection) -> bool {
    let (mut backlog, mut since) = (connection.pump(), Instant::now());
    while backlog > MAX_BACKLOG {
        if since.elapsed() > if exiting::is_under_way() { PATIENCE_AT_EXIT } else { PATIENCE } {
            return false;
        }
        std::thread::sleep(POLL);
        if std::mem::replace(&mut backlog, connection.pump()) > backlog {
            since = Instant::now();
        }
    }
    !connection.is_broken()
}
