//! A thread that does nothing but serve sockets, so that no other work can delay it.

use std::{
    io,
    sync::{Mutex, mpsc},
    thread,
};

use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
    task::AbortHandle,
};

/// The thread ends when this is dropped.
pub struct Worker {
    runtime: Handle,
    _stop: oneshot::Sender<()>,
}

/// A task on a worker. Dropping this waits until the task has gone and its socket is closed.
pub struct Task {
    abort: AbortHandle,
    /// Never locked: the mutex only lets the owner be shared between threads.
    gone: Mutex<mpsc::Receiver<()>>,
}

impl Worker {
    pub fn start(name: String) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (started, start) = mpsc::channel();
        // The runtime is made and dropped on its own thread, since the caller is inside another.
        thread::Builder::new().name(name).spawn(move || {
            match Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    let _ = started.send(Ok(runtime.handle().clone()));
                    let _ = runtime.block_on(stopped);
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        let runtime = start.recv().map_err(io::Error::other)??;
        Ok(Self {
            runtime,
            _stop: stop,
        })
    }

    pub fn runtime(&self) -> Handle {
        self.runtime.clone()
    }

    /// Runs the future that `prepare` makes. Sockets that it registers belong to this worker.
    pub fn spawn<F>(&self, prepare: impl FnOnce() -> io::Result<F>) -> io::Result<Task>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let _runtime = self.runtime.enter();
        let (alive, gone) = mpsc::channel();
        let task = self.runtime.spawn(prepare()?);
        let abort = task.abort_handle();
        self.runtime.spawn(async move {
            let _ = task.await;
            drop(alive);
        });
        Ok(Task {
            abort,
            gone: gone.into(),
        })
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.abort.abort();
        if let Ok(gone) = self.gone.get_mut() {
            let _ = gone.recv();
        }
    }
}
