//! `jprof compare`, and `jprof top` in a real terminal.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Jdk, Run, jprof, jprof_binary, scratch, tool, wait_until};

#[test]
fn compare_says_that_the_safepoint_sampler_blames_the_bystander() {
    let folder = scratch();
    let page = folder.path().join("both.html");
    let program = Jdk::any().java("Truth inlined 4").argv();
    let output =
        jprof("compare --json -i 2ms -I Truth.inlined -f").arg(&page).arg("--").args(program).run().success();
    let document: Value = serde_json::from_str(&output.stdout).unwrap();
    let own = |name: &str| {
        &document["methods"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()["self"]
    };
    let (culprit, bystander) = (own("Truth.culprit"), own("Truth.bystander"));
    assert!(culprit["base"].as_f64() > Some(75.0) && culprit["new"].as_f64() < Some(10.0), "{culprit}");
    assert!(bystander["change"].as_f64() > Some(30.0) && bystander["significant"] == true, "{bystander}");
    assert!(document["disagreement"].as_f64() > Some(70.0) && document["pauses"]["count"].as_u64() > Some(0));
    assert!(std::fs::read_to_string(page).unwrap().contains("</html>"));
}

#[test]
fn compare_does_not_count_a_thread_that_is_blocked_in_a_read() {
    let jvm = Jdk::any().java("Regression").start();
    let text = jprof("compare -d 3 -i 2ms").arg(jvm.pid()).run().success().stdout;
    assert!(
        text.contains("Regression.spin") && text.contains("disagreement: ") && text.contains("pauses: "),
        "{text}"
    );
    assert!(!text.contains("FileInputStream"), "{text}");
}

/// A tmux server of the test's own, with one window.
struct Terminal {
    tmux: PathBuf,
    folder: tempfile::TempDir,
}

impl Terminal {
    /// Runs jprof with these arguments, and then shows its status and whether the terminal echoes again.
    fn run(arguments: &str) -> Option<Terminal> {
        let terminal = Terminal { tmux: tool("tmux")?, folder: scratch() };
        let script =
            format!("\"$0\" {arguments}; echo \"status $? $(stty -a | grep -ow -- '-*echo')\"; read line");
        let start = "-u -f /dev/null new-session -d -x 100 -y 24 sh -c";
        terminal.command(start).arg(script).arg(jprof_binary()).run().success();
        Some(terminal)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.tmux);
        command.arg("-S").arg(self.folder.path().join("socket")).args(arguments.split(' '));
        command
    }

    fn press(&self, keys: &str) {
        self.command(&format!("send-keys {keys}")).run().success();
    }

    fn wait_for(&self, present: &[&str], absent: &[&str]) {
        wait_until(&format!("the screen to show {present:?} and not {absent:?}"), || {
            let screen = self.command("capture-pane -p").run().success().stdout;
            present.iter().all(|text| screen.contains(text))
                && !absent.iter().any(|text| screen.contains(text))
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.command("kill-server").output();
    }
}

#[test]
fn top_follows_its_keys_and_gives_the_terminal_and_the_jvm_back() {
    let jvm = Jdk::any().java("Regression").start();
    let Some(terminal) = Terminal::run(&format!("top -i 2ms {}", jvm.pid())) else { return };
    terminal.wait_for(&["cpu: ", "Regression.spin", "q quit"], &[]);
    terminal.press("Enter");
    terminal.wait_for(&["CALLER", "Regression.validate", "Regression.java:"], &[]);
    terminal.press("Enter Right");
    terminal.wait_for(&["Regression.parse", "Regression.store"], &["CALLER"]);
    terminal.press("/ s t o r e Enter");
    terminal.wait_for(&["Regression.store", "/ filter: store"], &["Regression.parse"]);
    terminal.press("Escape");
    terminal.wait_for(&["Regression.parse"], &[]);
    terminal.press("Left Left Space");
    terminal.wait_for(&["[worker tid=", "PAUSED"], &["Regression.parse"]);
    terminal.command("resize-window -x 12 -y 3").run().success();
    terminal.wait_for(&[], &["[worker tid="]);
    terminal.command("resize-window -x 100 -y 24").run().success();
    terminal.press("q");
    terminal.wait_for(&["status 0 echo"], &["q quit"]);
    jprof("-d 100ms").arg(jvm.pid()).run().success();
}

#[test]
fn top_loses_no_key_that_follows_a_resize() {
    let jvm = Jdk::any().java("Regression").start();
    let Some(terminal) = Terminal::run(&format!("top {}", jvm.pid())) else { return };
    terminal.wait_for(&["q quit"], &[]);
    terminal.press("/");
    let mut typed = String::from("filter: ");
    for (width, key) in (80..).zip('a'..='z') {
        terminal.command(&format!("resize-window -x {width}")).run().success();
        terminal.press(&key.to_string());
        typed.push(key);
        terminal.wait_for(&[&typed], &[]);
    }
}

#[test]
fn top_says_when_the_jvm_dies() {
    let mut jvm = Jdk::any().java("Regression").start();
    let Some(terminal) = Terminal::run(&format!("top {}", jvm.pid())) else { return };
    terminal.wait_for(&["Regression.spin"], &[]);
    jvm.kill();
    terminal.wait_for(&["status 4 echo", "Regression.spin"], &["q quit"]);
}

#[test]
fn top_without_a_terminal_names_what_to_run() {
    let output = jprof("top 1").run().exits_with(1);
    assert!(
        output.stderr.contains("needs a terminal") && output.stderr.contains("--loop"),
        "{}",
        output.stderr
    );
}
