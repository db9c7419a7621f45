//! A JVM in namespaces of its own, made with `unshare` and `setpriv`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::harness::{Jdk, Process, Run, skip, tool};

/// A prefix that runs a command as an unprivileged user.
pub const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

/// `Obedient spin`, with a root of its own that is read-only but for `/tmp`.
pub struct Container {
    /// What was started; its input and output are the JVM's.
    pub process: Process,
    /// The JVM's pid, as the host sees it.
    pub pid: String,
}

impl Container {
    /// `unshare` takes `namespaces`; `setup` is shell that runs in the new root, with the
    /// host's at `/old`; `wrapper` precedes `java`.
    ///
    /// `None` where tests may not make namespaces.
    #[track_caller]
    pub fn start(jdk: &Jdk, namespaces: &str, setup: &str, wrapper: &str) -> Option<Container> {
        tool("setpriv")?;
        if !Command::new("unshare")
            .args(["--mount", "--pid", "--net", "--fork", "true"])
            .run()
            .status
            .success()
        {
            return skip("this user may not make namespaces");
        }
        let script = format!(
            r#"set -e; umask 022; mkdir -p /dev/shm; mount -t tmpfs -o mode=755 root /dev/shm; cd /dev/shm
            mkdir jdk classes tmp proc dev old data mnt
            for shared in bin sbin lib lib64 usr etc; do
                if [ -L /$shared ]; then cp -P /$shared .; elif [ -d /$shared ]; then
                    mkdir $shared; mount --rbind /$shared $shared; mount -o remount,bind,ro $shared
                fi
            done
            mount --bind "$1" jdk; mount -o remount,bind,ro jdk; cp "$2"/*.class classes; chmod -R a+r classes
            # The programs of a JDK that has its own glibc name their loader by its whole path.
            if [ -d "$1/system" ]; then mkdir -p ".$1"; ln -s /jdk/system ".$1/system"; fi
            touch dev/null; mount --bind /dev/null dev/null
            mount -t proc proc proc; mount -t tmpfs -o mode=1777 tmp tmp
            pivot_root . old; cd /
            {setup}
            umount -l /old; mount -o remount,bind,ro /
            HOME=/ exec {wrapper} /jdk/bin/java -cp /classes Obedient spin"#
        );
        let mut command = Command::new("unshare");
        command.args(["--mount", "--fork", "--kill-child"]).args(namespaces.split_whitespace());
        command.args(["sh", "-c", &script, "sh"]).arg(&jdk.home).arg(jdk.java("Obedient").classes());
        let mut process = command.start();
        process.wait_for_line("READY");
        let pid = fs::read_to_string(format!("/proc/{0}/task/{0}/children", process.pid()))
            .unwrap()
            .trim()
            .to_owned();
        Some(Container { process, pid })
    }

    /// As [`Container::start`], but the JVM is the child of the container's first process.
    #[track_caller]
    pub fn start_as_child(jdk: &Jdk, namespaces: &str, wrapper: &str) -> Option<Container> {
        let mut container =
            Container::start(jdk, namespaces, "", &format!("sh -c '\"$@\"; true' sh {wrapper}"))?;
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", container.pid)).unwrap();
        container.pid = children.trim().to_owned();
        Some(container)
    }

    /// Hides a directory of the container under an empty one.
    pub fn cover(&self, directory: &str) {
        let mut command = Command::new("nsenter");
        command.args([
            "--mount", "--pid", "--target", &self.pid, "mount", "-n", "-t", "tmpfs", "empty", directory,
        ]);
        command.run().success();
    }

    /// A path in the container, for the host.
    pub fn path(&self, inner: &str) -> PathBuf {
        format!("/proc/{}/root{inner}", self.pid).into()
    }

    /// The names in a directory, sorted, without those that the JVM makes for itself.
    pub fn litter(&self, directory: &str) -> Vec<String> {
        let names = fs::read_dir(self.path(directory))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<String> =
            names.filter(|name| !name.starts_with(".java_pid") && !name.starts_with("hsperfdata")).collect();
        names.sort();
        names
    }
}
