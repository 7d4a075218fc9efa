//! The `compile` backend: writes the expression as C, and runs an external compiler on it.
//!
//! ```text
//! 4 $0 +     unsigned t0 = 4u; unsigned t1 = variables[0]; unsigned t2 = t0 + t1; return t2;
//! ```

use super::MAX_VARIABLES;
use crate::tokens::{Operator, Token};
use anyhow::{Context, Result, ensure};
use std::process::{Command, Stdio};

/// Unsigned arithmetic wraps. Division is the one operation that C leaves undefined. `evaluate` is not inlined, so
/// that each evaluation is a call, as in the other backends.
const PRELUDE: &str = r#"
static unsigned divide(int a, int b) {
    if (b == 0) __builtin_trap();
    return b == -1 ? -(unsigned)a : (unsigned)(a / b);
}
__attribute__((export_name("variables_address"))) unsigned *variables_address(void) { return variables; }
int evaluate(unsigned count);
__attribute__((export_name("sum_evaluations"))) unsigned sum_evaluations(unsigned count, unsigned evaluation_count) {
    unsigned sum = 0;
    for (unsigned value = 0; value < evaluation_count; value++) {
        variables[0] = value;
        sum += evaluate(count);
    }
    return sum;
}
__attribute__((export_name("evaluate"), noinline)) int evaluate(unsigned count) {
"#;

fn generate_source(tokens: &[Token]) -> String {
    let (mut text, mut operand_stack) = (format!("unsigned variables[{MAX_VARIABLES}];{PRELUDE}"), Vec::new());
    for (token_index, token) in tokens.iter().enumerate() {
        let value = match *token {
            Token::Number(number) => format!("{}u", number as u32),
            Token::Variable(index) => format!("variables[{}]", index as usize % MAX_VARIABLES),
            Token::Operator(operator) => match (operand_stack.split_off(operand_stack.len() - 2), operator) {
                (operands, Operator::Divide) => format!("divide(t{}, t{})", operands[0], operands[1]),
                (operands, _) => format!("t{} {} t{}", operands[0], operator as u8 as char, operands[1]),
            },
        };
        text += &format!("    unsigned t{token_index} = {value};\n");
        operand_stack.push(token_index);
    }
    text + &format!("    return t{};\n}}\n", tokens.len() - 1)
}

pub fn build_module(tokens: &[Token], compiler: &str) -> Result<Vec<u8>> {
    let words = shlex::split(compiler).unwrap_or_default();
    let (program, arguments) = words.split_first().with_context(|| format!("`{compiler}` is not a command"))?;
    // The directory is removed on return, with any files that the compiler left in it.
    let directory = tempfile::tempdir().context("cannot create a temporary directory")?;
    let (input, output) = (directory.path().join("expression.c"), directory.path().join("expression.wasm"));
    std::fs::write(&input, generate_source(tokens))?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .args(["--target=wasm32", "-O2", "-nostdlib", "-Wl,--no-entry", "-o"])
        .args([&output, &input]);
    // `Command::output` reads both streams concurrently, so the compiler never blocks on a full pipe.
    let result = command.env("TMPDIR", directory.path()).stdin(Stdio::null()).output();
    let result = result.with_context(|| format!("cannot run `{compiler}`; name a compiler with --compiler"))?;
    let diagnostics = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
    ensure!(result.status.success(), "`{compiler}` failed ({}):\n{}", result.status, diagnostics.trim_end());
    let module = std::fs::read(output).ok().filter(|bytes| weaver::validate(bytes).is_ok());
    module.with_context(|| format!("`{compiler}` wrote no module\n{diagnostics}").trim_end().to_owned())
}
