//! A daemon that has lost a part would go on serving old names. It exits to be restarted, and the
//! kernel answers meanwhile.

use std::{future, panic, process};

use anyhow::{Error, anyhow};
use tokio::task::JoinSet;

/// Covers every thread and task, whoever started it.
pub fn exit_on_panic() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        print(panic);
        log::error!("stopping, since a part of the daemon has failed");
        process::exit(1);
    }));
}

/// The tasks that must run for as long as the daemon does.
#[derive(Default)]
pub struct Tasks(JoinSet<&'static str>);

impl Tasks {
    pub fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn(async move {
            task.await;
            name
        });
    }

    /// Returns when one has ended.
    pub async fn failure(&mut self) -> Error {
        match self.0.join_next().await {
            Some(Ok(name)) => anyhow!("the task for {name} has ended"),
            Some(Err(error)) => error.into(),
            None => future::pending().await,
        }
    }

    pub async fn stop(&mut self) {
        self.0.shutdown().await;
    }
}

#[cfg(test)]
mod tests {
    use std::{env, process::Command};

    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_is_a_failure() {
        let mut tasks = Tasks::default();
        tasks.spawn("metrics", future::pending());
        tasks.spawn("transfers", async {});
        assert_eq!(
            tasks.failure().await.to_string(),
            "the task for transfers has ended"
        );
    }

    /// The hook belongs to the process, so the test runs itself in another.
    #[tokio::test]
    async fn a_panic_in_a_task_that_nobody_awaits_ends_the_process() {
        const NAME: &str = "a_panic_in_a_task_that_nobody_awaits_ends_the_process";
        if env::var_os(NAME).is_some() {
            exit_on_panic();
            // Without the hook, this is all that comes of the panic.
            let _ = tokio::spawn(async { panic!("on purpose") }).await;
            return;
        }
        let mut test = Command::new(env::current_exe().unwrap());
        let output = test
            .args([NAME, "--nocapture"])
            .env(NAME, "")
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("on purpose"));
    }
}
