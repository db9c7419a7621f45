//! `-e nativelock`, and the patching of imports that it shares with `-e nativemem`.

mod imports;
mod waits;

use crate::harness::{Java, Jdk, Jvm};

fn program(jdk: &Jdk) -> Java {
    jdk.java("NativeLocks").native("native_locks")
}

/// The program's answer to a command.
#[track_caller]
fn ask(jvm: &mut Jvm, command: &str) -> String {
    jvm.send_line(command);
    jvm.wait_for_line("DONE").trim().to_owned()
}
