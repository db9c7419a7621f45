//! Builds the command line of a JVM.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use super::{JDK_VERSIONS, Jdk, Jvm, Output, Run, agent_library, compile, jni_library, scratch};

/// A JVM that is yet to be started.
#[derive(Clone, Debug)]
#[must_use]
pub struct Java {
    jdk: Jdk,
    wrapper: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    flags: Vec<OsString>,
    jars: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
    /// The source under `jvm-tests/`, unless the jars hold the main class.
    program: Option<String>,
    /// `None` for `-jar`, where the manifest names it.
    main_class: Option<String>,
    arguments: Vec<OsString>,
    has_traffic: bool,
}

impl Java {
    pub(super) fn program(jdk: &Jdk, program_and_arguments: &str) -> Java {
        let mut words = program_and_arguments.split_whitespace();
        let program = words.next().expect("a program's name");
        let main_class = program.rsplit('/').next().unwrap();
        Java { program: Some(program.to_owned()), ..Java::main_class(jdk, main_class) }.args(words)
    }

    /// Prepares to run a class from the [`Java::jars`].
    pub fn main_class(jdk: &Jdk, name: &str) -> Java {
        Java::new(jdk, Some(name.to_owned()))
    }

    /// Prepares to run an executable jar or war with `-jar`.
    pub fn executable(jdk: &Jdk, archive: PathBuf) -> Java {
        Java::new(jdk, None).jars([archive])
    }

    fn new(jdk: &Jdk, main_class: Option<String>) -> Java {
        Java {
            jdk: jdk.clone(),
            wrapper: Vec::new(),
            environment: Vec::new(),
            flags: Vec::new(),
            jars: Vec::new(),
            libraries: Vec::new(),
            program: None,
            main_class,
            arguments: Vec::new(),
            has_traffic: false,
        }
    }

    /// Adds an option for the JVM.
    pub fn flag(self, flag: impl AsRef<OsStr>) -> Java {
        self.flags([flag])
    }

    /// Adds options for the JVM.
    pub fn flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Java {
        self.flags.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    /// Selects one of [`Jdk::collectors`].
    pub fn collector(self, flag: &str) -> Java {
        self.flags(["-XX:+UnlockExperimentalVMOptions", flag])
    }

    /// Has the JVM print each misuse of JNI on stdout.
    ///
    /// The second flag turns off its remark on jprof's fault handlers, which it prints in pieces amid the program's lines.
    pub fn checking_jni(self) -> Java {
        self.flags(["-Xcheck:jni", "-XX:+AllowUserSignalHandlers"])
    }

    /// Loads jprof's agent at start-up with these options.
    pub fn agent(self, options: &str) -> Java {
        self.flag(format!("-agentpath:{}={options}", agent_library().display()))
    }

    /// Adds an argument for the program.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Java {
        self.args([argument])
    }

    /// Adds arguments for the program.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Java {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Java {
        self.environment.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// Adds to the class path.
    pub fn jars(mut self, jars: impl IntoIterator<Item = PathBuf>) -> Java {
        self.jars.extend(jars);
        self
    }

    /// Builds `jvm-tests/native/NAME.c`, where `System.loadLibrary("NAME")` will find it.
    pub fn native(mut self, name: &str) -> Java {
        self.libraries.push(jni_library(name, &[]).parent().unwrap().to_owned());
        self
    }

    /// Starts the JVM through another command, such as `["prlimit", "--nofile=1024"]`.
    pub fn under(mut self, wrapper: impl IntoIterator<Item: AsRef<OsStr>>) -> Java {
        self.wrapper.extend(wrapper.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Takes the capabilities for perf events away from a JVM of root's.
    pub fn unprivileged(self) -> Java {
        let wrapper = ["setpriv", "--bounding-set=-perfmon,-sys_admin"];
        if rustix::process::geteuid().is_root() { self.under(wrapper) } else { self }
    }

    /// Makes [`Java::spawn`] start `jvm-tests/Traffic.java` first, and pass its port in `TRAFFIC_PORT`.
    ///
    /// It is no child of the JVM, which would gain a thread that waits for it.
    pub(super) fn with_traffic(self) -> Java {
        Java { has_traffic: true, ..self }
    }

    /// The directory of the program's compiled classes.
    pub fn classes(&self) -> PathBuf {
        compile::classes(&self.jdk, self.program.as_ref().expect("a program of jvm-tests/"), &self.jars)
    }

    /// Has a program in a folder compiled only once, by the oldest JDK, against the jars that it has so far.
    pub fn portable(mut self) -> Java {
        let oldest = JDK_VERSIONS.into_iter().find_map(Jdk::installed).unwrap();
        let classes = compile::classes(oldest, &self.program.take().unwrap(), &self.jars);
        self.jars.insert(0, classes);
        self
    }

    /// The whole command line, as `jprof run --` takes it.
    pub fn argv(&self) -> Vec<OsString> {
        let mut argv = self.wrapper.clone();
        argv.push(self.jdk.home.join("bin/java").into());
        argv.extend(self.flags.iter().cloned());
        if !self.libraries.is_empty() {
            let mut flag = OsString::from("-Djava.library.path=");
            flag.push(env::join_paths(&self.libraries).unwrap());
            argv.push(flag);
            argv.extend((self.jdk.version >= 24).then(|| "--enable-native-access=ALL-UNNAMED".into()));
        }
        let class_path = self.program.iter().map(|_| self.classes()).chain(self.jars.iter().cloned());
        let option = if self.main_class.is_some() { "-cp" } else { "-jar" };
        argv.extend([option.into(), env::join_paths(class_path).unwrap()]);
        argv.extend(self.main_class.iter().map(OsString::from).chain(self.arguments.iter().cloned()));
        argv
    }

    /// Starts the JVM in an empty directory of its own, and returns at once.
    pub fn spawn(&self) -> Jvm {
        let argv = self.argv();
        let directory = scratch();
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(&directory);
        command.env_remove("JAVA_TOOL_OPTIONS").env_remove("_JAVA_OPTIONS").envs(self.environment.clone());
        let traffic = self.has_traffic.then(|| {
            let mut traffic = self.jdk.java("Traffic").flag("-XX:TieredStopAtLevel=1").spawn();
            command.env("TRAFFIC_PORT", traffic.wait_for_line("PORT"));
            traffic
        });
        Jvm::new(command.start(), directory, traffic)
    }

    /// Starts the JVM and waits for it to print `READY`.
    pub fn start(&self) -> Jvm {
        let mut jvm = self.spawn();
        jvm.wait_for_line("READY");
        jvm
    }

    /// Runs the JVM to its end.
    pub fn run(&self) -> Output {
        self.spawn().finish()
    }
}
