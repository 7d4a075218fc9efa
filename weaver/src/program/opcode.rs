//! Instructions as small integers, with their text names and properties.
//!
//! Everything here derives from wasmparser's list of operators, so no opcode table is maintained by hand.

use std::sync::LazyLock;

macro_rules! define_opcodes {
    ($(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {
        /// An instruction without its immediates.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Opcode { $($op,)* }

        impl Opcode {
            pub const ALL: &[Opcode] = &[$(Opcode::$op,)*];
        }

        /// Each operator's visitor method and the names of its immediates.
        const OPERATORS: &[(&str, &[&str])] = &[$((stringify!($visit), &[$($(stringify!($arg)),*)?]),)*];
    };
}
wasmparser::for_each_operator!(define_opcodes);

struct Properties {
    name: String,
    has_memarg: bool,
    reads_memory: bool,
    writes_memory: bool,
    may_trap: bool,
}

static PROPERTIES: LazyLock<Vec<Properties>> =
    LazyLock::new(|| OPERATORS.iter().map(|(visit, args)| Properties::derive(visit, args)).collect());

impl Properties {
    fn derive(visit: &str, immediates: &[&str]) -> Properties {
        let name = to_text_name(&visit["visit_".len()..]);
        let has_memarg = immediates.contains(&"memarg");
        let contains_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let traps_on_operand = contains_any(&[".div_", ".rem_", ".trunc_f", "unreachable", "call", "throw"])
            || contains_any(&["ref.cast", "ref.as_non_null", "i31.get"]);
        let accesses_store = contains_any(&["memory.", "table.", "array.", "struct."]);
        Properties {
            has_memarg,
            reads_memory: has_memarg && contains_any(&["load", "rmw", "wait"]) || name == "memory.copy",
            writes_memory: has_memarg && contains_any(&["store", "rmw"])
                || contains_any(&["memory.copy", "memory.fill", "memory.init"]),
            may_trap: has_memarg || traps_on_operand || accesses_store,
            name,
        }
    }
}

/// Turns `i32_atomic_rmw8_add_u` into `i32.atomic.rmw8.add_u`.
fn to_text_name(method: &str) -> String {
    // The binary format splits a few instructions by their immediates; the text format does not.
    for merged in ["select", "ref_test", "ref_cast"] {
        if method != merged && method.trim_start_matches("typed_").starts_with(merged) {
            return to_text_name(merged);
        }
    }
    let is_namespace = |word: &str| {
        let is_type = word.starts_with(['i', 'f', 'v']) && word[1..].starts_with(char::is_numeric);
        let namespaces = "local global memory table data elem ref struct array any extern atomic";
        is_type || word.starts_with("rmw") || namespaces.split(' ').any(|namespace| namespace == word)
    };
    let mut name = String::new();
    let mut rest = method;
    while let Some((word, tail)) = rest.split_once('_').filter(|(word, _)| is_namespace(word)) {
        name.extend([word, "."]);
        rest = tail;
    }
    name + rest
}

impl Opcode {
    fn get_properties(self) -> &'static Properties {
        &PROPERTIES[self as usize]
    }

    pub fn name(self) -> &'static str {
        &self.get_properties().name
    }

    /// The names that wasmparser gives its immediates.
    pub(super) fn list_immediates(self) -> &'static [&'static str] {
        OPERATORS[self as usize].1
    }

    pub fn has_memarg(self) -> bool {
        self.get_properties().has_memarg
    }

    pub fn reads_memory(self) -> bool {
        self.get_properties().reads_memory
    }

    pub fn writes_memory(self) -> bool {
        self.get_properties().writes_memory
    }

    /// Whether execution can trap in this instruction, or in a function that it calls.
    pub fn may_trap(self) -> bool {
        self.get_properties().may_trap
    }

    pub fn is_call(self) -> bool {
        matches!(self, Opcode::Call | Opcode::CallIndirect | Opcode::CallRef) || self.is_tail_call()
    }

    pub fn is_tail_call(self) -> bool {
        matches!(self, Opcode::ReturnCall | Opcode::ReturnCallIndirect | Opcode::ReturnCallRef)
    }

    /// Branches to a label or falls through, by a condition.
    pub fn is_conditional_branch(self) -> bool {
        use Opcode::*;
        matches!(self, BrIf | BrOnNull | BrOnNonNull | BrOnCast | BrOnCastFail)
    }

    pub fn opens_block(self) -> bool {
        use Opcode::*;
        matches!(self, Block | Loop | If | Try | TryTable)
    }

    /// Ends or divides a block. A delimiter is not executed.
    pub fn is_delimiter(self) -> bool {
        use Opcode::*;
        matches!(self, Else | End | Catch | CatchAll | Delegate)
    }

    /// Control never reaches the next instruction from this one.
    pub fn never_falls_through(self) -> bool {
        use Opcode::*;
        matches!(self, Br | BrTable | Return | Unreachable | Throw | ThrowRef | Rethrow) || self.is_tail_call()
    }

    /// Transfers control within the function, so it has no "after" join point. A call is not a control instruction.
    #[inline(always)]
    pub fn is_control(self) -> bool {
        self.opens_block()
            || self.is_delimiter()
            || self.is_conditional_branch()
            || self.never_falls_through() && !self.is_call()
    }

    /// Ends a basic block.
    #[inline(always)]
    pub fn is_terminator(self) -> bool {
        self.is_control() || self.is_tail_call()
    }

    /// Transfers control, or names a function.
    #[inline(always)]
    pub fn is_significant(self) -> bool {
        self.is_control() || self.is_call() || self == Opcode::RefFunc
    }
}

/// The first two index immediates of an instruction. A `memarg` counts as its memory.
#[derive(Default)]
pub(super) struct Indices {
    pub values: [u32; 2],
    count: usize,
}

impl Indices {
    #[inline(always)]
    pub fn record<T: Immediate>(&mut self, immediate: &T) {
        if let (Some(index), true) = (immediate.index(), self.count < 2) {
            self.values[self.count] = index;
            self.count += 1;
        }
    }
}

/// An immediate of any type that wasmparser passes to a visitor.
pub(super) trait Immediate {
    #[inline(always)]
    fn index(&self) -> Option<u32> {
        None
    }

    fn memarg(&self) -> Option<wasmparser::MemArg> {
        None
    }
}

impl Immediate for u32 {
    #[inline(always)]
    fn index(&self) -> Option<u32> {
        Some(*self)
    }
}

impl Immediate for wasmparser::MemArg {
    #[inline(always)]
    fn index(&self) -> Option<u32> {
        Some(self.memory)
    }

    fn memarg(&self) -> Option<wasmparser::MemArg> {
        Some(*self)
    }
}

mod not_indices {
    use wasmparser::*;
    macro_rules! declare {
        ($($ty:ty),*) => { $(impl super::Immediate for $ty {})* };
    }
    declare!(u8, i32, i64, [u8; 16], Ieee32, Ieee64, V128, ValType, Vec<ValType>, RefType, HeapType);
    declare!(BlockType, BrTable<'_>, TryTable, ResumeTable, Ordering);
}
