//! `weave explain`: prints what a weave would do, without writing a module.

use super::weaving::{create_options, weave_in_memory};
use crate::args::ExplainArgs;
use crate::io::aspects::load_aspects;
use crate::io::failure::PathContext;
use crate::io::input::read_file;
use crate::io::output::{Output, print_text};
use anyhow::Result;

pub fn execute(ExplainArgs { input, function, dot, weaving }: &ExplainArgs) -> Result<()> {
    let wasm = read_file(input)?;
    let graph_output = dot.as_deref().map(Output::new).transpose()?;
    let (aspects, _) = load_aspects(&weaving.aspects, &weaving.settings)?;
    let options = create_options(weaving, input, &wasm, input)?;
    let explanation = weaver::explain(&wasm, &aspects, &options, function.as_deref()).with_path(input)?;
    if weaving.weave_report.is_some() {
        weave_in_memory(weaving, input, &wasm, false)?;
    }
    if let Some(graph_output) = graph_output {
        graph_output.write(|out| out.write_all(explanation.dot.as_bytes()))?.commit()?;
    }
    print_text(&(explanation.text + &explanation.code))
}
