//! The typed intermediate representation of advice and residues, with its types, name patterns and constant folder.
//!
//! The type checker builds it, the matcher specialises it for each shadow, and code generation lowers it.

mod expr;
mod fold;
mod op;
mod pattern;
mod table;
mod types;

pub use expr::Expr;
pub use op::{Access, Binary, Callee, FormatPart, Jp, Op, Unary};
pub use pattern::Pattern;
pub use table::Table;
pub use types::Type;

use crate::indices::define_index;

define_index! {
    /// An index among the states of all aspects, in the order of the aspects.
    StateId
}

define_index! {
    /// An index among the distinct `cflow` clauses.
    ClauseId
}

define_index! {
    /// An index among the sets of functions that patterns resolve to.
    FunctionSetId
}

define_index! {
    /// An index among the `[[function]]` entries of all aspects.
    DeclaredId
}

define_index! {
    /// An index among the libraries of all aspects.
    LibraryId
}
