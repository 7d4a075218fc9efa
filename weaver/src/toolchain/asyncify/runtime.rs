//! Asyncify's runtime: two globals, and five exported functions that read and write them.
//!
//! Emscripten minifies export names, so these functions are recognised by their code.

use crate::program::{FuncIdx, Program};
use wasm_encoder::ValType;
use wasmparser::{ExternalKind, Operator, OperatorsReader};

/// The functions of the runtime are shorter than this.
const MAX_RUNTIME_FUNCTION_BYTES: usize = 96;

/// The values of the state global.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Normal = 0,
    Unwinding = 1,
    Rewinding = 2,
}

impl State {
    pub const ALL: [State; 3] = [State::Normal, State::Unwinding, State::Rewinding];

    pub fn from_value(value: i32) -> Option<State> {
        State::ALL.into_iter().find(|&state| state as i32 == value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Runtime {
    /// Holds a [`State`].
    pub state_global: u32,
    /// Holds the address of the current task's descriptor, whose first field is the top of that task's buffer.
    pub data_global: u32,
    /// The memory that has the descriptor.
    pub memory: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RuntimeFunction {
    /// `asyncify_start_unwind`, `asyncify_start_rewind`, `asyncify_stop_unwind` or `asyncify_stop_rewind`.
    SetState(State),
    /// `asyncify_get_state`
    GetState,
}

/// Finds the globals that the exports `asyncify_start_unwind` and `asyncify_start_rewind` both set.
pub fn find_runtime(program: &Program) -> Option<Runtime> {
    let parse = |(_, code): (FuncIdx, Vec<Operator>)| parse_start_function(program, &code);
    let starts: Vec<_> = list_small_exports(program).filter_map(parse).collect();
    let mut unwinders = starts.iter().filter(|(state, _)| *state == State::Unwinding).map(|&(_, runtime)| runtime);
    unwinders.find(|&runtime| starts.contains(&(State::Rewinding, runtime)))
}

impl Runtime {
    pub fn list_functions(self, program: &Program) -> impl Iterator<Item = (FuncIdx, RuntimeFunction)> {
        list_small_exports(program)
            .filter_map(move |(function, code)| Some((function, self.classify_code(program, &code)?)))
    }

    fn classify_code(self, program: &Program, code: &[Operator]) -> Option<RuntimeFunction> {
        match *code {
            [Operator::GlobalGet { global_index }, Operator::End] if global_index == self.state_global => {
                Some(RuntimeFunction::GetState)
            }
            [Operator::I32Const { value: 0 }, Operator::GlobalSet { global_index }, ref bounds_check @ ..] => {
                let is_stop = global_index == self.state_global
                    && parse_bounds_check(program, bounds_check, self.data_global).is_some();
                is_stop.then_some(RuntimeFunction::SetState(State::Normal))
            }
            _ => match parse_start_function(program, code)? {
                (state, runtime) if runtime == self => Some(RuntimeFunction::SetState(state)),
                _ => None,
            },
        }
    }
}

/// The exported functions that only return a mutable global, as Emscripten's `emscripten_stack_get_current` does.
pub fn list_global_getters(program: &Program) -> impl Iterator<Item = FuncIdx> {
    list_small_exports(program).filter_map(|(function, code)| match code[..] {
        // The prefix is that of `asyncify-asserts`.
        [Operator::GlobalGet { global_index }, Operator::End]
        | [
            Operator::GlobalGet { .. },
            Operator::LocalSet { .. },
            Operator::GlobalGet { global_index },
            Operator::End,
        ] if program.is_global_mutable(global_index) => Some(function),
        _ => None,
    })
}

/// The exported functions that are short and call nothing, each with its instructions.
fn list_small_exports<'a>(program: &Program<'a>) -> impl Iterator<Item = (FuncIdx, Vec<Operator<'a>>)> {
    let exports = program.exports.iter().filter(|export| export.kind == ExternalKind::Func);
    let functions = exports.map(|export| FuncIdx(export.index)).filter(|&function| {
        program.defined().contains(&function.0)
            && program.body(function).len() <= MAX_RUNTIME_FUNCTION_BYTES
            && program.summary(function).calls.is_empty()
    });
    functions.filter_map(|function| {
        let reader = OperatorsReader::new(program.reader(program.code(function)));
        Some((function, reader.into_iter().collect::<Result<_, _>>().ok()?))
    })
}

/// Parses `state = CONSTANT; data = parameter;` and a bounds check.
fn parse_start_function(program: &Program, code: &[Operator]) -> Option<(State, Runtime)> {
    let [
        Operator::I32Const { value },
        Operator::GlobalSet { global_index: state_global },
        Operator::LocalGet { local_index: 0 },
        Operator::GlobalSet { global_index: data_global },
        ref bounds_check @ ..,
    ] = *code
    else {
        return None;
    };
    let memory = parse_bounds_check(program, bounds_check, data_global)?;
    Some((State::from_value(value)?, Runtime { state_global, data_global, memory }))
}

/// Parses `if data.top > data.end { unreachable }`, and returns the memory that it reads.
fn parse_bounds_check(program: &Program, code: &[Operator], data_global: u32) -> Option<u32> {
    use Operator::*;
    match *code {
        [
            GlobalGet { global_index },
            I32Load { memarg } | I64Load { memarg },
            GlobalGet { .. },
            I32Load { .. } | I64Load { .. },
            I32GtU | I64GtU,
            If { .. },
            Unreachable,
            End,
            End,
        ] if global_index == data_global => Some(memarg.memory),
        // `--traps-never-happen` removes the check. What is left could be any module's code, so the name must agree.
        [End] if program.export("asyncify_start_rewind", ExternalKind::Func).is_some() => {
            let get_address_type = |memory| if program.memory(memory).memory64 { ValType::I64 } else { ValType::I32 };
            program.main_memory().filter(|&memory| get_address_type(memory) == program.global(data_global).0)
        }
        _ => None,
    }
}
