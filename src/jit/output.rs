//! The output of `--print-compilation`, `--print-inlining` and `--log-compilation`.

use super::compilation::{Compilation, CompiledFunction, CraneliftInlining, inspect_compilation};
use crate::args::JitArgs;
use crate::io::failure::print_message;
use crate::io::output::Output;
use anyhow::Result;
use format::text::{escape_name, format_thousands, pluralize};
use serde_json::{Value as Json, json};
use weaver::report::Inlining;

pub struct JitOutput<'a> {
    args: &'a JitArgs,
    log_output: Option<Output>,
}

impl<'a> JitOutput<'a> {
    pub fn new(args: &'a JitArgs) -> Result<JitOutput<'a>> {
        Ok(JitOutput { args, log_output: args.log_compilation.as_deref().map(Output::new).transpose()? })
    }

    /// Whether the weaver must list its inlinings.
    pub fn needs_inlinings(&self) -> bool {
        self.args.print_inlining || self.log_output.is_some()
    }

    /// Writes the requested output. It comes from a separate compilation of `wasm`, which has no interrupt checks.
    pub fn write(self, wasm: &[u8], weaver_inlinings: &[Inlining]) -> Result<()> {
        let args = self.args;
        if !args.print_compilation && !self.needs_inlinings() {
            return Ok(());
        }
        let compilation = inspect_compilation(wasm, args.cranelift_inlining, args.function_pattern.as_deref())?;
        if args.print_compilation {
            print_functions(&compilation.functions);
        }
        if args.print_inlining {
            print_inlinings(weaver_inlinings, &compilation.inlinings, args.cranelift_inlining);
        }
        match self.log_output {
            Some(output) => output.write_json(&encode_log(&compilation, weaver_inlinings))?.commit(),
            None => Ok(()),
        }
    }
}

fn print_functions(functions: &[CompiledFunction]) {
    let print_row = |wasm_bytes: usize, native_bytes: usize, seconds: f64, label: String| {
        let [wasm_bytes, native_bytes] = [wasm_bytes, native_bytes].map(format_thousands);
        print_message(format_args!("{wasm_bytes:>11} {native_bytes:>13} {:>10.3}  {label}", seconds * 1e3))
    };
    print_message(" wasm bytes  native bytes         ms  function");
    for function in functions {
        print_row(function.wasm_bytes, function.native_bytes, function.seconds, escape_name(&function.name));
    }
    print_row(
        functions.iter().map(|function| function.wasm_bytes).sum(),
        functions.iter().map(|function| function.native_bytes).sum(),
        functions.iter().map(|function| function.seconds).sum(),
        format!("({})", pluralize(functions.len(), "function")),
    );
}

fn print_inlinings(weaver_inlinings: &[Inlining], cranelift_inlinings: &[CraneliftInlining], is_enabled: bool) {
    let describe = |callee, caller| format!("inlined `{}` into `{}`", escape_name(callee), escape_name(caller));
    for Inlining { callee, caller, offset, .. } in weaver_inlinings {
        print_message(format_args!("weaver     {} at {offset:#x}", describe(callee, caller)));
    }
    for CraneliftInlining { caller, callee } in cranelift_inlinings {
        print_message(format_args!("cranelift  {}", describe(callee, caller)));
    }
    if cranelift_inlinings.is_empty() {
        let note = if is_enabled { "inlined nothing" } else { "inlines nothing without --cranelift-inlining" };
        print_message(format_args!("cranelift  {note}"));
    }
}

fn encode_log(compilation: &Compilation, weaver_inlinings: &[Inlining]) -> Json {
    let mut inlinings = Vec::new();
    for Inlining { callee, caller, offset, .. } in weaver_inlinings {
        inlinings.push(json!({ "by": "weaver", "callee": callee, "caller": caller, "offset": offset }));
    }
    for CraneliftInlining { caller, callee } in &compilation.inlinings {
        inlinings.push(json!({ "by": "cranelift", "callee": callee, "caller": caller }));
    }
    json!({ "format": 1, "functions": compilation.functions, "inlinings": inlinings })
}
