//! The postfix calculator: four backends, each of which produces a module with the same interface.
//!
//! A module exports `memory`, `variables_address()`, `evaluate(count)` and `sum_evaluations(count, evaluation_count)`.
//! One that takes any expression also exports `text_address()` and `load(length)`.

mod compile;
mod generate;

use crate::error::{self, Error};
use crate::tokens::{self, Token};
use anyhow::{Context, Result, anyhow};
use wasmtime::{Engine, Linker, Memory, Module, Store, Trap, TypedFunc};

/// The capacity of the guests' variable array.
const MAX_VARIABLES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    /// Read each token's text on every evaluation
    Interpret,
    /// Parse once into a tree
    Tree,
    /// Write C, and run an external compiler
    Compile,
    /// Emit the module in memory
    Generate,
}

pub fn find_default_compiler() -> String {
    testkit::paths::find_tool("CLANG", "clang").display().to_string()
}

fn convert_error(error: Error) -> anyhow::Error {
    let mut text = Vec::new();
    error::describe(error, |part| text.extend(part));
    anyhow!("{}", String::from_utf8_lossy(&text))
}

fn parse_tokens(expression: &str) -> Result<Vec<Token>> {
    let mut parsed_tokens = Vec::new();
    tokens::parse(expression.as_bytes(), |token| parsed_tokens.push(token)).map_err(convert_error)?;
    Ok(parsed_tokens)
}

pub fn parse_values(words: &[String]) -> Result<Vec<i32>> {
    words
        .iter()
        .map(|word| {
            tokens::parse_number(word.as_bytes()).ok_or_else(|| convert_error(Error::BadValue(word.as_bytes())))
        })
        .collect()
}

impl Backend {
    pub const ALL: [Backend; 4] = [Backend::Interpret, Backend::Tree, Backend::Compile, Backend::Generate];

    /// Returns a module that evaluates `expression`. Only the `Compile` backend uses `compiler`.
    pub fn build_module(self, expression: &str, compiler: &str) -> Result<Vec<u8>> {
        let tokens = parse_tokens(expression)?;
        match self {
            Backend::Interpret => Ok(include_bytes!("../../calculator/interpret.wasm").to_vec()),
            Backend::Tree => Ok(include_bytes!("../../calculator/tree.wasm").to_vec()),
            Backend::Compile => compile::build_module(&tokens, compiler),
            Backend::Generate => Ok(generate::build_module(&tokens)),
        }
    }
}

/// An instance of a backend's module, with its expression loaded.
pub struct Calculator {
    store: Store<()>,
    memory: Memory,
    variables_address: usize,
    evaluate: TypedFunc<u32, i32>,
    sum_evaluations: TypedFunc<(u32, u32), i32>,
    /// The highest variable that the expression reads.
    max_variable_index: Option<u32>,
}

impl Calculator {
    pub fn new(engine: &Engine, module: &[u8], expression: &str) -> Result<Calculator> {
        let (mut store, mut linker, module) =
            (Store::new(engine, ()), Linker::new(engine), Module::new(engine, module)?);
        // The host checks every other error first, so a guest that writes an error message has divided by zero.
        linker.func_wrap("wasi_snapshot_preview1", "fd_write", |_: i32, _: i32, _: i32, _: i32| {
            Err::<i32, wasmtime::Error>(Trap::IntegerDivisionByZero.into())
        })?;
        linker.define_unknown_imports_as_traps(&module)?;
        let instance = linker.instantiate(&mut store, &module)?;
        let memory = instance.get_memory(&mut store, "memory").context("the module exports no memory")?;
        let address =
            |store: &mut Store<()>, name| instance.get_typed_func::<(), u32>(&mut *store, name)?.call(store, ());
        let variables = parse_tokens(expression)?
            .into_iter()
            .filter_map(|token| if let Token::Variable(index) = token { Some(index) } else { None });
        if let Ok(load) = instance.get_typed_func::<u32, ()>(&mut store, "load") {
            let text = address(&mut store, "text_address")?;
            memory.write(&mut store, text as usize, expression.as_bytes())?;
            load.call(&mut store, expression.len() as u32)?;
        }
        Ok(Calculator {
            variables_address: address(&mut store, "variables_address")? as usize,
            evaluate: instance.get_typed_func(&mut store, "evaluate")?,
            sum_evaluations: instance.get_typed_func(&mut store, "sum_evaluations")?,
            max_variable_index: variables.max(),
            memory,
            store,
        })
    }

    pub fn evaluate(&mut self, values: &[i32]) -> Result<i32> {
        self.store_values(values)?;
        self.evaluate.call(&mut self.store, values.len() as u32).map_err(convert_trap)
    }

    /// Evaluates the expression with each `$0` below `evaluation_count` in place of `values[0]`, and returns the
    /// wrapping sum. The loop runs inside the module.
    pub fn sum_evaluations(&mut self, values: &[i32], evaluation_count: u32) -> Result<i32> {
        self.store_values(values)?;
        self.sum_evaluations.call(&mut self.store, (values.len() as u32, evaluation_count)).map_err(convert_trap)
    }

    fn store_values(&mut self, values: &[i32]) -> Result<()> {
        if let Some(missing) =
            self.max_variable_index.filter(|&max_variable_index| max_variable_index as usize >= values.len())
        {
            return Err(convert_error(Error::MissingVariable(missing)));
        }
        if values.len() > MAX_VARIABLES {
            return Err(convert_error(Error::TooLong));
        }
        let slots = self.memory.data_mut(&mut self.store)[self.variables_address..].chunks_exact_mut(4);
        slots.zip(values).for_each(|(slot, value)| slot.copy_from_slice(&value.to_le_bytes()));
        Ok(())
    }
}

fn convert_trap(error: wasmtime::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Trap::IntegerDivisionByZero | Trap::UnreachableCodeReached) => convert_error(Error::DivisionByZero),
        _ => error.into(),
    }
}
