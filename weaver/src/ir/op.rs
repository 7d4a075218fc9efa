//! The operations of expression nodes.
//!
//! `Literal` exists only during type checking, and `Bound` and `TypeError` only until matching ends. Code generation
//! never sees them.

use super::{ClauseId, DeclaredId, Expr, FunctionSetId, LibraryId, StateId, Table};
use crate::diagnostics::SourceError;
use crate::program::FuncIdx;
use format::abi::Spec;
use std::sync::Arc;

/// The operation of an [`Expr`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The bits of a scalar. For any other type, it is the default value.
    Const(u64),
    Text(Arc<str>),
    /// A number whose type is still being inferred, by its index among the type checker's literals.
    Literal(u32),

    Local(u32),
    /// Declares a local that is never assigned again.
    Let(u32),
    SetLocal(u32),
    /// The index of a name that the pointcut binds. Matching replaces it by one of the next three variants.
    Bound(u32),
    /// An operand of the join point, or a parameter of a `[[function]]`.
    Operand(u32),
    /// A result of the join point.
    Result(u32),
    /// A value that a `cflow` clause binds, by its index among the clause's bindings.
    CflowValue(ClauseId, u32),
    Jp(Jp),

    /// Whether control is inside the clause.
    InCflow(ClauseId),
    /// Whether the callee of this indirect call is in the set.
    CalleeIn(FunctionSetId),
    /// A test that did not type-check. It is reported only if the rest of the pointcut matches.
    TypeError(Arc<SourceError>),

    Unary(Unary),
    Binary(Binary),
    /// Short-circuit conjunction.
    All,
    /// Short-circuit disjunction.
    Any,
    Cast,
    /// The same bits, with another type.
    Reinterpret,
    Tuple,
    /// An element of a tuple.
    Part(u32),
    /// Looks up the argument in a constant table. The table's values have this node's type.
    Lookup(Arc<Table<Expr>>),

    Block,
    Drop,
    If,
    While,
    Break,
    Continue,
    Return,
    /// The body of a tracematch. A `return` inside it leaves only this node.
    Body,
    Unreachable,

    /// For operations on state, the arguments are the keys of a map, and then the value if there is one.
    Read(StateId),
    Write(StateId),
    Update(StateId, Binary),
    Contains(StateId),
    Remove(StateId),

    /// For formatting operations, the arguments fill the holes.
    Print(Arc<[FormatPart]>),
    Trap(Arc<[FormatPart]>),
    Format(Arc<[FormatPart]>),
    Clock,
    Random,
    Load(Access),
    Store(Access),
    MemorySize,
    /// `memory.str` with two arguments, `memory.cstr` with one.
    MemoryText,
    GetGlobal(u32),
    SetGlobal(u32),
    Call(Callee),

    /// The arguments replace the bindings with these indices. After matching, the indices are those of operands.
    Proceed(Arc<[u32]>),
    /// Queues a `Proceed`.
    Later(Arc<[u32]>),
    RunLater,
    /// Keeps all the variables of the advice with this ID while Asyncify has unwound its join point.
    SaveVariables(u32),
    RestoreVariables(u32),
    /// Runs the `exit()` join point, unless it has already run.
    Exit,
}

/// A function that advice calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    Program(FuncIdx),
    Declared(DeclaredId),
    /// A library, and the index of a function in it.
    Library(LibraryId, u32),
    /// A function of the support code. Its parameters and its result are `u64`.
    Support(&'static str),
}

/// The width of a load from or a store to the program's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub bytes: u8,
}

/// A field of `jp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Jp {
    Function,
    Index,
    Shadow,
    Stack,
    Depth,
    Offset,
    Line,
    Instr,
    /// `jp.way`
    Successor,
    Callee,
    /// If the flag is set, it is the destination of an instruction that reads one address and writes another.
    Address(bool),
    Size,
    Elements,
    /// The flag has the same meaning as in `Address`.
    Memory(bool),
    Local(u32),
    Args,
    Results,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Negate,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Min,
    Max,
}

impl Binary {
    const SYMBOLS: [(&str, Binary); 18] = {
        use Binary::*;
        [
            ("+", Add),
            ("-", Subtract),
            ("*", Multiply),
            ("/", Divide),
            ("%", Remainder),
            ("&", And),
            ("|", Or),
            ("^", Xor),
            ("<<", ShiftLeft),
            (">>", ShiftRight),
            ("==", Equal),
            ("!=", NotEqual),
            ("<", Less),
            ("<=", LessOrEqual),
            (">", Greater),
            (">=", GreaterOrEqual),
            ("min", Min),
            ("max", Max),
        ]
    };

    pub fn from_symbol(symbol: &str) -> Option<Binary> {
        Binary::SYMBOLS.iter().find(|(text, _)| *text == symbol).map(|&(_, operator)| operator)
    }

    pub fn symbol(self) -> &'static str {
        Binary::SYMBOLS.iter().find(|(_, operator)| *operator == self).expect("every operator is listed").0
    }

    pub fn is_comparison(self) -> bool {
        use Binary::*;
        matches!(self, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual)
    }
}

impl Op {
    /// Whether the operation has no side effects and cannot trap, so that it may be evaluated at any time.
    pub fn is_speculatable(&self) -> bool {
        matches!(
            self,
            Op::Const(_) | Op::Text(_) | Op::Local(_) | Op::Operand(_) | Op::Result(_) | Op::Jp(_) | Op::Cast
        ) || matches!(self, Op::Binary(operator) if !matches!(operator, Binary::Divide | Binary::Remainder))
    }

    /// The state that this operation accesses, ignoring its arguments.
    pub fn state(&self) -> Option<StateId> {
        match *self {
            Op::Read(id) | Op::Write(id) | Op::Update(id, _) | Op::Contains(id) | Op::Remove(id) => Some(id),
            _ => None,
        }
    }
}

/// A part of a format string.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FormatPart {
    Text(Arc<str>),
    /// Takes two arguments: the value, and then the minimum width.
    Hole(Spec),
}
