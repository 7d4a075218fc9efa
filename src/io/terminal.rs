//! Prints reports on standard output or error, with colour and truncation if the stream is a terminal.

use super::hints::create_style;
use super::output::write_stdout;
use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use report::Style;
use std::io::{self, BufWriter, Write};
use terminal_size::terminal_size_of;

const DEFAULT_MAX_ROWS: usize = 20;

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// Calls `write` with this stream, and with a style that matches its width and colour support.
    pub fn print_styled(
        self,
        max_rows: Option<usize>,
        write: impl FnOnce(&Style, &mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let (size, colour_choice) = match self {
            Stream::Stdout => (terminal_size_of(io::stdout()), AutoStream::choice(&io::stdout())),
            Stream::Stderr => (terminal_size_of(io::stderr()), AutoStream::choice(&io::stderr())),
        };
        let mut style = create_style(max_rows.or(Some(DEFAULT_MAX_ROWS)));
        style.width = size.map(|(width, _)| width.0.into());
        style.use_colour = colour_choice != ColorChoice::Never;
        match self {
            Stream::Stdout => write_stdout(|out| write(&style, out))?,
            // There is nowhere to report a write error on standard error.
            Stream::Stderr => _ = write(&style, &mut BufWriter::new(io::stderr())),
        }
        Ok(())
    }
}
