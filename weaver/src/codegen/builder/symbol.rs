//! What generated code may refer to before the linker has given it a number.

use crate::indices::define_index;
use crate::ir::{DeclaredId, Expr, FunctionSetId, LibraryId, Table, Type};
use crate::layout::GlobalIdx;
use crate::program::{FuncIdx, OutputFuncIdx, Signature};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::Arc;
use wasm_encoder::ValType;

define_index! {
    /// One of an object's counter slots: 64 bits of private memory, or a global if there is no such memory.
    SlotIdx
}
define_index! {
    /// One of the functions that an object puts into dispatch tables.
    CaseIdx
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Symbol {
    Function(FunctionRef),
    Type(Arc<Signature>),
    SlotAddress(SlotIdx),
    SlotGlobal(SlotIdx),
    /// A numbered global that carries a value of this type from one function to the next.
    Scratch(ValType, u32),
    /// The global that counts the suspended join points of a shadow, by its value, for the advice with this ID.
    SuspensionCount(u64, u32),
    /// The address of constant bytes in the private memory.
    Data(ConstantData),
    /// The ID of an interned string.
    Text(Arc<str>),
    /// The number of a trap's message.
    Message(Arc<str>),
    /// The ID of a case in its dispatch table.
    Case(CaseIdx),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum FunctionRef {
    Output(OutputFuncIdx),
    /// An index among the functions that this object adds.
    Added(u32),
    Synthetic(SyntheticFunction),
}

impl From<SyntheticFunction> for FunctionRef {
    fn from(function: SyntheticFunction) -> FunctionRef {
        FunctionRef::Synthetic(function)
    }
}

impl From<OutputFuncIdx> for FunctionRef {
    fn from(index: OutputFuncIdx) -> FunctionRef {
        FunctionRef::Output(index)
    }
}

/// A function of which the whole module has one. It is generated when it is first referred to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum SyntheticFunction {
    /// The shadow of the calls that advice makes to this function.
    AdviceCall(FuncIdx),
    /// The shadow of the instance's call to this import, as its start function or as an export.
    InstanceCall(FuncIdx),
    Start,
    Exit,
    /// `_start`, followed by `exit()`.
    Command(FuncIdx),
    /// Counts an entry around the host's call of a function of the program, or of an added function.
    Entry(FuncIdx),
    AddedEntry(OutputFuncIdx, Arc<Signature>),
    /// Records that the host has control during the call of an import.
    HostCall(OutputFuncIdx, Arc<Signature>),
    BeforeTrap,
    BeforeThrow,
    Declared(DeclaredId),
    /// What replaces a supplied import.
    StandIn(FuncIdx),
    /// What references to an import refer to, so that it can resolve a pending call.
    ImportStub(FuncIdx),
    /// One copy of `around` advice for all shadows with one signature.
    Around(Arc<SharedAdvice>),
    /// Takes a case's ID and then its arguments, and calls it.
    Dispatch(DispatchTable),
    /// Runs the advice that the pending indirect call deferred.
    ResolveCallee,
    /// Calls an intercepted function again, for a call of this type.
    Reinvoke(u32),
    RunLater,
    /// `clock()`, in a module whose clock is stopped while its start function runs.
    BufferedClock,
    Lookup(LookupTable),
    /// A function of the support code (`None`) or of a library.
    Linked(Option<LibraryId>, FuncIdx),
    /// Their `call_indirect` of one type, as a switch, so that they need no table.
    LinkedIndirect(Option<LibraryId>, u32),
    /// The address of the interned strings, and the start of the heap. Both are known last.
    KnownTexts,
    HeapStart,
    OutOfMemory,
    /// The path of the file that state is saved to, a word at a time.
    SavePath,
    /// An import from `program`: reads, writes or measures the program's memory.
    ProgramMemory(Arc<str>, Arc<Signature>),
    /// What a companion calls for this import of the support code.
    Callback(FuncIdx),
    /// The start function of a module whose companions have callbacks.
    BindCallbacks,
    /// The exports named `weave:*`.
    State,
    Reset,
    Unwound,
    Trapped,
    Scope,
    SetScope,
    Why,
    Id,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SharedAdvice {
    pub template: Arc<Expr>,
    /// That of what `proceed` runs.
    pub signature: Signature,
    pub is_closure: bool,
}

/// A set of functions of one type, each with an ID that starts at 1.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum DispatchTable {
    /// What `proceed` runs at each shadow of some shared advice.
    Proceed(Arc<SharedAdvice>),
    /// The same, as the contents of the private table.
    Closures,
    /// What `later` queued.
    Queued,
    /// The advice that each indirect call defers to its callee.
    Deferred,
    /// Advice that runs instead of a callee with these results.
    Interceptors(Vec<ValType>),
}

/// The members of each dispatch table, in the order of their IDs.
pub type DispatchTables = FxHashMap<DispatchTable, IndexSet<OutputFuncIdx, FxBuildHasher>>;

/// A constant function of an integer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum LookupTable {
    /// From a slot of a table that never changes to the function in it.
    Slots(u32),
    /// From a function to whether it is in a set.
    Member(FunctionSetId),
    /// From a function that can be intercepted to its rank among those.
    Rank,
    /// From the offset of a shadow, or its kind if it has none, to its function.
    Owners,
    /// A table parameter, with the types of its key and its value.
    Parameter(Arc<Table<Expr>>, Type, Type),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ConstantData {
    Text(Arc<str>),
    /// The name of every function.
    Names,
    /// As an array of 32-bit words.
    Lookup(LookupTable),
}

/// Where one value of state is.
#[derive(Clone, Copy, PartialEq)]
pub enum StorageLocation {
    Global(GlobalIdx),
    /// In the private memory, at this offset from the current stack's ID.
    Node(u32),
    /// In a counter slot: a global if there is a single memory.
    Slot(SlotIdx),
    /// In the private memory, at an offset from the address in the local with this index.
    Memory {
        base_local: u32,
        offset: u32,
    },
}
