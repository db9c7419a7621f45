//! `inplace`, as a client that follows the file sees it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::{Listing, chunks, command, obey};
use crate::formats::{collapse, collapse_with_converter};
use crate::harness::{Jdk, Run, jprof, wait_until};

#[test]
fn what_is_copied_after_each_stop_adds_up_to_the_whole_recording() {
    let mut jvm = Jdk::any().java("Obedient").start();
    let (file, copy) = (jvm.path("out.jfr"), jvm.path("copy.jfr"));
    fs::write(&file, "old").unwrap();
    command(&jvm, "start -i 2ms --inplace -f out.jfr");
    let (mut tail, mut copied) = (File::open(&file).unwrap(), Vec::new());
    let first = obey(&mut jvm, "work");
    command(&jvm, "dump -f so-far.folded");
    // A later chunk may be open by now.
    let mut flushed = fs::read(&file).unwrap();
    flushed.truncate(chunks(&file)[0].0);
    let so_far = collapse(&jvm.path("so-far.folded"), "").count("Obedient.labour");
    assert_eq!(collapse(&file, "").count("Obedient.labour"), so_far);
    command(&jvm, "stop");
    tail.read_to_end(&mut copied).unwrap();
    command(&jvm, "resume");
    let second = obey(&mut jvm, "text");
    command(&jvm, "stop");
    tail.read_to_end(&mut copied).unwrap();
    assert_eq!(tail.metadata().unwrap().ino(), file.metadata().unwrap().ino());
    assert!(copied == fs::read(&file).unwrap(), "what a stop had left has changed");
    assert!(copied.starts_with(&flushed), "what the dump had left has changed");

    fs::write(&copy, copied).unwrap();
    let ours = collapse(&copy, "");
    assert!(so_far > 50 && ours.count("Obedient.text") > 50, "{ours}");
    assert_eq!(ours.count("Obedient.labour"), so_far);
    for theirs in [Some(Listing::by_jdk(Jdk::any(), &copy)), Listing::by_jmc(&copy)].iter().flatten() {
        assert_eq!(theirs.count("jdk.ExecutionSample"), ours.total());
        assert_eq!(theirs.count("jdk.ExecutionSample/labour"), so_far);
        assert_eq!(theirs.count("jdk.ExecutionSample/text"), ours.count("Obedient.text"));
        theirs.assert_within("jdk.ExecutionSample/labour", &first);
        theirs.assert_within("jdk.ExecutionSample/text", &second);
    }
    let Some(converted) = collapse_with_converter(&copy, "--cpu") else { return };
    assert_eq!(converted.total(), ours.total());
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn a_file_that_is_deleted_or_truncated_is_written_again_and_outlasts_a_kill() {
    let mut jvm =
        Jdk::any().java("Obedient work spin").agent("start,inplace,chunktime=1,file=out.jfr").start();
    let file = jvm.path("out.jfr");
    let labour = || {
        let read = jprof("convert -o collapsed").arg(&file).run();
        read.stdout.lines().filter(|line| line.contains("Obedient.labour")).count()
    };
    wait_until("the first append", || labour() > 0);
    fs::remove_file(&file).unwrap();
    jvm.wait_for_stderr("was removed");
    wait_until("a new file", || labour() > 0);
    let inode = file.metadata().unwrap().ino();
    File::create(&file).unwrap();
    jvm.wait_for_stderr("was truncated");
    wait_until("several chunks", || labour() > 0 && chunks(&file).len() > 3);
    jvm.kill();
    assert_eq!(file.metadata().unwrap().ino(), inode);
    assert!(chunks(&file).iter().all(|chunk| chunk.1 < Duration::from_secs(3)), "{:?}", chunks(&file));
    assert_eq!(Listing::by_jdk(Jdk::any(), &file).count("jdk.ExecutionSample"), collapse(&file, "").total());
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn samples_that_are_added_up_for_memlimit_are_in_the_file_once() {
    let options = "start,event=alloc,alloc=1k,memlimit=5m,inplace,file=out.jfr,file=out.txt";
    let mut jvm = Jdk::any().java("Obedient").agent(options).start();
    wait_until("a compaction", || {
        obey(&mut jvm, "text");
        jprof("dump").arg(jvm.pid()).run().success().stdout.contains("were added up")
    });
    obey(&mut jvm, "text");
    command(&jvm, "stop -f all.jfr");
    let bytes = |name| collapse(&jvm.path(name), "-e alloc --total").total();
    assert_eq!(bytes("out.jfr"), bytes("all.jfr"));
}
