//! Opens the libraries that the aspects name, and finds the features that they add to the module.

use crate::aspect::{self, Aspect};
use crate::diagnostics::Error;
use crate::ir::LibraryId;
use crate::matcher::ResolvedAspects;
use crate::program::Library;
use index_vec::IndexVec;
use std::collections::BTreeSet;

pub struct LinkedLibraries<'a> {
    pub libraries: IndexVec<LibraryId, Library<'a>>,
    /// What the libraries use and the program does not, by the names in `target_features`.
    pub features: BTreeSet<&'static str>,
}

impl<'a> LinkedLibraries<'a> {
    pub(super) fn open(aspects: &ResolvedAspects<'a>) -> Result<LinkedLibraries<'a>, Error> {
        let open_library = |&(aspect, library): &(&Aspect, &'a aspect::Library)| {
            let message = format!("cannot link the library `{}`", library.ident.name);
            let create_error = |cause: String| aspect.source.error(library.ident.span.error(&message, cause));
            Library::open(&library.bytes, aspects.program.main_memory().is_some())
                .map_err(|cause| create_error(cause.to_string()))
        };
        let libraries: IndexVec<_, _> = aspects.libraries.iter().map(open_library).collect::<Result<_, _>>()?;
        let features = libraries.iter().flat_map(|library| library.list_extra_features(aspects.program)).collect();
        Ok(LinkedLibraries { libraries, features })
    }
}
