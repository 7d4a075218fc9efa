//! Draws a progress bar on standard error during a slow job, if that stream is a terminal.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use weaver::Progress;

/// A job that finishes within this time shows no progress bar.
const INITIAL_DELAY: Duration = Duration::from_secs(1);
const REFRESH_INTERVAL: Duration = Duration::from_millis(100);

/// Runs `job`, which counts functions in `progress`. The argument of `job` is whether the bar can be visible.
pub fn show_progress<T>(label: &'static str, progress: &Progress, job: impl FnOnce(bool) -> T) -> T {
    if !io::stderr().is_terminal() {
        return job(false);
    }
    std::thread::scope(|scope| {
        // Dropping the sender at the end of this closure stops the thread.
        let (_sender, receiver) = mpsc::channel();
        scope.spawn(move || draw_until_disconnected(label, progress, &receiver));
        job(true)
    })
}

fn draw_until_disconnected(label: &'static str, progress: &Progress, receiver: &Receiver<()>) {
    let is_running_after = |timeout| receiver.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout);
    let style = ProgressStyle::with_template("{msg} [{wide_bar}] {human_pos}/{human_len} functions, {elapsed}");
    let bar = ProgressBar::hidden().with_message(label);
    bar.set_style(style.expect("the template is well formed").progress_chars("=> "));
    let mut timeout = INITIAL_DELAY;
    while is_running_after(timeout) {
        let (completed_count, total_count) = progress.get();
        bar.set_length(total_count as u64);
        if timeout == INITIAL_DELAY {
            bar.set_draw_target(ProgressDrawTarget::stderr());
            timeout = REFRESH_INTERVAL;
        }
        bar.set_position(completed_count as u64);
        bar.tick();
    }
    bar.finish_and_clear();
}
