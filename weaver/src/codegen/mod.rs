//! Turns the plan of one function into code. It decides nothing, and what is unchanged is copied as bytes.
//!
//! | directory | job |
//! | --- | --- |
//! | `builder/` | a function being written, and the object that holds it with its symbols |
//! | `storage/` | reads and writes of state, scopes and constant tables |
//! | `emitter/` | the state of the three directories below, which call each other |
//! | `expr/` | the expressions of advice |
//! | `join_point/` | the layers of a chain around their join point |
//! | `body/` | the program's own code, with advice and counters spliced in |
//! | `synthetic/` | the functions that all objects share |

mod body;
mod builder;
mod context;
mod emitter;
mod expr;
mod function;
mod join_point;
mod storage;
pub mod synthetic;

pub use builder::{CaseIdx, CodeBuilder, ConstantData, DispatchTable, DispatchTables, FunctionCode};
pub use builder::{FunctionObject, FunctionRef, Inlining, ObjectBuilder, OffsetMapping, SlotIdx};
pub use builder::{Symbol, SyntheticFunction, create_constant};
pub use context::Context;
pub use function::generate_function;
