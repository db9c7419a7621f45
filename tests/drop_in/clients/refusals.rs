//! Commands that are mistyped or come at the wrong time get async-profiler's exceptions, and change nothing.

use super::library::{Library, with_both};
use super::readers::{Form, work};
use super::session::{STARTED, Session};
use crate::harness::Jdk;

const BAD_SYNTAX: &str = "throws java.lang.IllegalArgumentException";
const WRONG_STATE: &str = "throws java.lang.IllegalStateException";

#[test]
fn bad_commands_throw_the_same_exceptions() {
    with_both(|library, readers| {
        let mut client = Session::with(library, Jdk::any(), readers);
        for option in
            "event= interval=0 interval=abc event=cpu,event=wall jstackdepth=0 file= timeout=x loop=x \
                       chunksize=x chunktime=x loglevel="
                .split_whitespace()
        {
            client.expect(&format!("start,{option}"), BAD_SYNTAX);
        }
        for command in "stop dump collapsed flat=5 stop,file=early.html dump,file=early.jfr start,event=nonsense \
                        start,jfr start,event=cpu,alloc start,event=cpu,wall start,event=wall,wall,file=a.jfr \
                        start,file=missing/a.jfr"
            .split_whitespace()
        {
            client.expect(command, WRONG_STATE);
        }
        [
            "stop",
            "getSamples",
            "dumpFlat 1",
            "dumpOtlp TOTAL",
            "start nonsense 0",
            "start null 0",
            "execute null",
        ]
        .into_iter()
        .for_each(|line| _ = client.call(line));
        ["", ",,", "nonsense", "event=cpu", "status"].into_iter().for_each(|it| _ = client.execute(it));

        client.expect("START,Event=cpu,,nonsense,", STARTED);
        client.work("first", "cpu");
        for command in ["start,event=wall", "resume,event=cpu", "start,jfr", "dump"] {
            client.expect(command, WRONG_STATE);
        }
        client.call("start cpu 0");
        client.expect("stop,interval=abc", BAD_SYNTAX);
        client.expect("dump,file=missing/a.html", "throws java.io.IOException");
        client.expect("stop,file=missing/a.html", "throws java.io.IOException");
        client.expect("status", "Profiling is running");
        client.work("second", "cpu");
        client.expect("stop", "Profiling stopped");
        client.expect("stop", WRONG_STATE);
        client.expect("dump", WRONG_STATE);
        client.profile("execute stop,collapsed", Form::Collapsed, work("cpu", "first+second"));

        ["start,quiet", "stop,quiet"].into_iter().for_each(|command| _ = client.execute(command));

        // Here they differ on purpose: async-profiler would lose this profile at its end.
        let reply = client.ask(&["execute", "start,timeout=600,file=missing/a.html"]);
        let expected = if library == Library::Jprof { WRONG_STATE } else { STARTED };
        client.readers.require(reply.starts_with(expected), || format!("a missing directory gives {reply}"));
        client.exit()
    });
}
