//! A function being written, and the object that holds it. Nothing here knows of advice.

pub mod arithmetic;
mod code;
pub mod dispatch;
mod object;
mod symbol;

pub use code::{CodeBuilder, EXNREF, FunctionCode, Label, Local, create_constant};
pub use object::{FunctionObject, Inlining, ObjectBuilder, OffsetMapping};
pub use symbol::{CaseIdx, ConstantData, DispatchTable, DispatchTables, FunctionRef, LookupTable, SharedAdvice};
pub use symbol::{SlotIdx, StorageLocation, Symbol, SyntheticFunction};
