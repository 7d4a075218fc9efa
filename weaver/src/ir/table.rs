//! Constant lookup tables, which come from table parameters and from `function.import`.

use super::{Expr, Pattern, Type};
use crate::program::{FuncIdx, Program};

/// A constant map whose keys are patterns. A lookup returns the value of the first pattern that matches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table<V> {
    pub entries: Vec<(Pattern, V)>,
}

impl Table<Expr> {
    /// Looks up an item that has `names` and `index`. If no pattern matches, it returns the default value of `ty`.
    pub fn get(&self, names: &[impl AsRef<str>], index: Option<u32>, ty: &Type) -> Expr {
        let found = self.entries.iter().find(|(pattern, _)| pattern.matches(names, index));
        found.map_or_else(|| Expr::default_of(ty), |(_, value)| value.clone())
    }

    /// Looks up `function`, which may be a pseudo-function, by all its names.
    pub fn get_function(&self, program: &Program, function: FuncIdx, ty: &Type) -> Expr {
        match function.pseudo_name() {
            Some(name) => self.get(&[name], None, ty),
            None => self.get(&program.names().functions.all_names(function.0), Some(function.0), ty),
        }
    }
}
