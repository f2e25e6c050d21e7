//! Runs the asynchronous part of a command, a hook or a shim.

use hcc_proto::{Failure, Result};

/// Runs `work` to its end on a new single-threaded runtime.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::io("cannot start the runtime", error))?;
    let outcome = runtime.block_on(work);
    // A read of stdin cannot be cancelled, and must not be waited for.
    runtime.shutdown_background();
    outcome
}
