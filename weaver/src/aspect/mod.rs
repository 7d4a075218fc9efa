//! Parses and type-checks aspect files.
//!
//! An [`Aspect`] is independent of any module. Its advice is type-checked here with the types of bound values unknown,
//! and the matcher checks it again for each distinct signature.
//!
//! `parse` builds the data types that the files of this directory define. `tracematch` lowers a tracematch to state
//! and advice, and `typecheck` converts syntax trees to the expressions of `ir`.

mod ast;
mod entries;
mod kinds;
mod params;
mod parse;
mod pointcut;
mod state;
pub mod tracematch;
pub mod typecheck;

pub use ast::{Header, Node};
pub use entries::{Advice, Function, Library, OpenModule, When};
pub use format::Kind;
pub use kinds::Kinds;
pub use params::ParamValue;
pub use parse::parse_pattern;
pub use pointcut::{Binding, Origin, Pointcut, Slot, Term};
pub use state::{Per, State};

use crate::diagnostics::Error;
use crate::diagnostics::Source;
use params::Params;
use std::sync::Arc;

/// A parsed aspect file.
pub struct Aspect {
    pub(crate) name: String,
    pub(crate) description: String,
    /// Whether the file has `guard = true`.
    pub(crate) is_guard: bool,
    pub(crate) source: Arc<Source>,
    pub(crate) params: Params,
    pub(crate) state: Vec<State>,
    pub(crate) advice: Vec<Advice>,
    pub(crate) functions: Vec<Function>,
    pub(crate) libraries: Vec<Library>,
    pub(crate) modules: Vec<OpenModule>,
}

/// A value that overrides the default of one parameter of one aspect.
#[derive(Clone, Debug)]
pub struct Setting {
    /// The aspect's name. Other aspects ignore the setting.
    pub aspect: String,
    /// The parameter's name.
    pub param: String,
    /// The text of a string, or any other value as TOML.
    pub value: String,
}

/// Takes the path of a library as an aspect gives it. Returns the library's bytes, or the reason that they are unavailable.
pub type LoadLibrary<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>, String>;

impl Aspect {
    /// The maximum size of an aspect file.
    pub const MAX_BYTES: usize = 4 << 20;

    /// Parses an aspect. `path` is shown in diagnostics, and its stem is the default name.
    pub fn parse(path: &str, text: &str) -> Result<Aspect, Error> {
        Aspect::parse_with(path, text, &[], &|_| Err("libraries need `Aspect::parse_with`".to_owned()))
    }

    /// Like [`Aspect::parse`], but `settings` override its parameters, and `load` supplies its `[libraries]`.
    pub fn parse_with(path: &str, text: &str, settings: &[Setting], load: LoadLibrary) -> Result<Aspect, Error> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let source = Arc::new(Source { path: path.to_owned(), text });
        let to_error = |errors: Vec<_>| Error::Aspect(errors.into_iter().map(|error| source.error(error)).collect());
        parse::parse_file(&source, settings, load).map_err(to_error)
    }

    /// Its name, which prefixes the names of its state in reports.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it must hold against any module: it has `guard = true`, or a `declare` error.
    pub fn is_guard(&self) -> bool {
        self.is_guard || self.advice.iter().any(|advice| advice.when == When::DeclareError)
    }

    /// Its one-line `description`.
    pub fn description(&self) -> &str {
        &self.description
    }
}
