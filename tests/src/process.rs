//! Running programs, to their end or in the background.

use std::{
    fmt,
    fs::File,
    os::unix::{fs::FileExt, process::CommandExt},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
};

use nix::{
    sys::{
        prctl,
        signal::{Signal, kill, killpg},
    },
    unistd::Pid,
};

use crate::eventually;

/// What a program printed, and how it ended.
#[derive(Debug, Clone)]
pub struct Finished {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Standard output, after asserting success.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.succeeded(), "{self}");
        self.stdout
    }

    /// Standard error, after asserting the exit status.
    #[track_caller]
    pub fn failure(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self}");
        self.stderr
    }

    /// Standard output as JSON, after asserting success.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        let text = self.success();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text}"))
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} ended with {:?}", self.command, self.code)?;
        write!(f, "{}{}", self.stdout, self.stderr)
    }
}

/// Ways to run a [`Command`].
pub trait Run {
    /// Runs it to its end.
    fn finish(&mut self) -> Finished;

    /// Starts it, with its output going to a log.
    fn background(&mut self) -> Process;
}

impl Run for Command {
    fn finish(&mut self) -> Finished {
        let output = die_with_thread(self)
            .output()
            .unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        Finished {
            command: format!("{self:?}"),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    fn background(&mut self) -> Process {
        Process::spawn(std::mem::replace(self, Command::new(self.get_program())))
    }
}

fn die_with_thread(command: &mut Command) -> &mut Command {
    // SAFETY: the closure makes one system call and does not allocate.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) }
}

/// A background program. It is killed on drop, and its log is shown if the test has failed.
pub struct Process {
    command: String,
    child: Child,
    log: File,
    /// The kernel kills the child when the thread that started it ends, which waits for this.
    _keeper: mpsc::Sender<()>,
}

impl Process {
    fn spawn(mut command: Command) -> Self {
        let description = format!("{command:?}");
        let log = tempfile::tempfile().expect("cannot make a log file");
        let output = || log.try_clone().expect("cannot share the log file");
        die_with_thread(&mut command)
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output())
            .process_group(0);
        let (keeper, released) = mpsc::channel();
        let (report, spawned) = mpsc::channel();
        thread::spawn(move || {
            let _ = report.send(command.spawn());
            let _ = released.recv();
        });
        let child = spawned.recv().expect("the keeper reports");
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot start {description}: {error}")),
            command: description,
            log,
            _keeper: keeper,
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        let length = self.log.metadata().expect("cannot size the log").len();
        let mut bytes = vec![0; length as usize];
        let read = self.log.read_exact_at(&mut bytes, 0);
        read.expect("cannot read the log");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), || {
            self.log().contains(text)
        });
    }

    /// Sends a signal. After SIGSTOP it returns once every thread has stopped.
    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).expect("cannot signal the process");
        if signal == Signal::SIGSTOP {
            eventually("the process stops", || self.is_stopped());
        }
    }

    fn is_stopped(&self) -> bool {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.pid()));
        threads.into_iter().flatten().flatten().all(|thread| {
            std::fs::read_to_string(thread.path().join("status"))
                .is_ok_and(|status| status.contains("State:\tT"))
        })
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("cannot wait for the process")
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process ends", || self.exit_status().is_some());
        self.exit_status().expect("it has ended")
    }

    /// Ends it with a signal, unless it has ended already.
    #[track_caller]
    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        if self.exit_status().is_none() {
            self.signal(signal);
            self.signal(Signal::SIGCONT);
        }
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once it has been reaped, its id may be another's.
        if let Ok(None) = self.child.try_wait() {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(100)..].join("\n");
            eprintln!("---- {}\n{tail}", self.command);
        }
    }
}
