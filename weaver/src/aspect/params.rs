//! An aspect's parameters, and the limit on how much text they expand to.

use super::ast::Number;
use crate::diagnostics::{Ident, SourceResult, Span};
use crate::ir::Table;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The limit, for a whole file, on the text that substituting parameters and named pointcuts produces.
const MAX_EXPANDED_BYTES: usize = 8 << 20;
pub(super) const EXPANSION_LIMIT_MESSAGE: &str =
    "this aspect exceeds 8 MiB once its parameters and named pointcuts are expanded";
/// The cost of each expansion, and of each entry of a table that is used, in addition to its text.
pub(super) const OVERHEAD_BYTES: usize = 16;

/// The value of a parameter. Tables do not nest.
#[derive(Clone, Debug)]
pub enum ParamValue {
    Number(Number),
    Bool(bool),
    Str(String),
    Table(Table<ParamValue>),
}

/// The entries of `[params]`. Clones share the count of expanded bytes.
#[derive(Clone, Debug, Default)]
pub struct Params {
    pub values: Vec<(Ident, ParamValue)>,
    /// The names of the parameters that a [`Setting`](super::Setting) overrides.
    pub overridden: Vec<String>,
    /// The parameters that take one of a list of words, each with that list.
    pub(super) choices: Vec<(String, Vec<String>)>,
    expanded_bytes: Arc<AtomicUsize>,
}

impl ParamValue {
    /// The cost of one use of this value, for [`Params::charge_expansion`].
    pub(super) fn count_bytes(&self) -> usize {
        match self {
            ParamValue::Str(text) => text.len(),
            ParamValue::Table(table) => {
                table.entries.iter().map(|(key, value)| key.bytes() + value.count_bytes() + OVERHEAD_BYTES).sum()
            }
            _ => 0,
        }
    }
}

impl Params {
    pub fn get(&self, name: &str) -> Option<&ParamValue> {
        self.values.iter().find(|(ident, _)| ident.name == name).map(|(_, value)| value)
    }

    /// Counts `byte_count` bytes that are copied to `span`. Without a limit, a few lines could expand to any size.
    pub(super) fn charge_expansion(&self, byte_count: usize, span: Span) -> SourceResult<()> {
        if self.expanded_bytes.fetch_add(byte_count, Ordering::Relaxed).saturating_add(byte_count) <= MAX_EXPANDED_BYTES
        {
            return Ok(());
        }
        Err(span.error(EXPANSION_LIMIT_MESSAGE, "refer to large parameters and named pointcuts fewer times"))
    }
}
