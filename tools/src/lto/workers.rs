//! Runs jobs on threads of this process.

use crate::Error;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};

/// How many jobs run at a time.
pub(crate) enum Parallelism {
    Threads(NonZeroUsize),
    /// One, and one more for each token that make's jobserver gives.
    Jobserver(jobserver::Client),
}

impl Parallelism {
    /// The given number, or else make's jobserver, or else one for each core.
    ///
    /// This must come before any file is opened for long, which might get the number of a pipe that make has closed.
    pub(crate) fn new(jobs: Option<NonZeroUsize>) -> Self {
        // SAFETY: the descriptors are checked to be open pipes, and at this point those can only be inherited ones.
        let client = || unsafe { jobserver::Client::from_env_ext(true) }.client.ok().map(Self::Jobserver);
        let cores = || Self::Threads(std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN));
        jobs.map(Self::Threads).or_else(client).unwrap_or_else(cores)
    }

    /// Does `work` for each of `jobs`, starting them in order. After a failure no more are started.
    pub(super) fn run(&self, jobs: &[usize], work: impl Fn(usize) -> Result<(), Error> + Sync) -> Result<(), Error> {
        let (next, failures) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        // Threads that would have no job help with the functions of another's.
        let threads_each = if let Self::Threads(count) = self { count.get() / jobs.len().max(1) } else { 1 };
        let worker = || {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads_each.clamp(1, 64));
            let pool = pool.stack_size(crate::commands::tool::WORKER_STACK_BYTES).build();
            loop {
                let position = next.fetch_add(1, Ordering::Relaxed);
                let Some(&job) = jobs.get(position) else { break };
                let outcome = match &pool {
                    Ok(pool) => pool.install(|| work(job)),
                    Err(error) => Err(Error::input(format!("cannot start a thread: {error}"))),
                };
                if let Err(error) = outcome {
                    next.store(jobs.len(), Ordering::Relaxed);
                    failures.lock().unwrap_or_else(PoisonError::into_inner).push((position, error));
                }
            }
        };
        match self {
            Self::Threads(count) => std::thread::scope(|scope| {
                (1..count.get().min(jobs.len())).for_each(|_| drop(scope.spawn(worker)));
                worker();
            }),
            Self::Jobserver(client) => with_tokens(client, &worker, || next.load(Ordering::Relaxed) < jobs.len())?,
        }
        let failures = failures.into_inner().unwrap_or_else(PoisonError::into_inner);
        failures.into_iter().min_by_key(|failure| failure.0).map_or(Ok(()), |failure| Err(failure.1))
    }
}

/// Runs one `worker` on the token that every process has, and one on each that it can get while work is left.
fn with_tokens(
    client: &jobserver::Client,
    worker: &(impl Fn() + Sync),
    has_work: impl Fn() -> bool + Sync,
) -> Result<(), Error> {
    let (sender, tokens) = mpsc::channel();
    let helper = client.clone().into_helper_thread(move |token| drop(sender.send(token)));
    let helper =
        Mutex::new(Some(helper.map_err(|error| Error::input(format!("cannot join make's jobserver: {error}")))?));
    let lock = || helper.lock().unwrap_or_else(PoisonError::into_inner);
    let request = || lock().iter().for_each(jobserver::HelperThread::request_token);
    std::thread::scope(|scope| {
        let first = scope.spawn(worker);
        scope.spawn(|| {
            let outcome = first.join();
            // This closes the channel.
            drop(lock().take());
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        });
        request();
        for token in tokens.into_iter().flatten().filter(|_| has_work()) {
            scope.spawn(move || {
                worker();
                drop(token);
            });
            request();
        }
    });
    Ok(())
}
